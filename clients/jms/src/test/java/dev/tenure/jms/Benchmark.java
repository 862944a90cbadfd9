package dev.tenure.jms;

import static jakarta.jms.Session.SESSION_TRANSACTED;

import jakarta.jms.BytesMessage;
import jakarta.jms.Connection;
import jakarta.jms.ConnectionFactory;
import jakarta.jms.JMSException;
import jakarta.jms.MessageConsumer;
import jakarta.jms.MessageProducer;
import jakarta.jms.Queue;
import jakarta.jms.Session;
import java.lang.management.ManagementFactory;
import java.util.Random;

/**
 * The program behind {@code cargo xtask bench jms}. It knows only the API, so both providers run the same code.
 *
 * <p>{@code client FACTORY URL MESSAGES} prints messages a second sent and received, and the live heap in bytes
 * halfway through receiving. {@code activemq URI} runs that broker until it is killed.
 */
final class Benchmark {
    private static final int TRANSACTION = 100;
    private static final byte[] BODY = new byte[256];

    private Benchmark() {}

    public static void main(String[] arguments) throws Exception {
        if (arguments[0].equals("activemq")) {
            Class.forName("org.apache.activemq.broker.BrokerFactory")
                    .getMethod("createBroker", String.class, boolean.class)
                    .invoke(null, arguments[1], true);
            Thread.currentThread().join();
        }
        new Random(1).nextBytes(BODY);
        Object factory =
                Class.forName(arguments[1]).getConstructor(String.class).newInstance(arguments[2]);
        int messages = Integer.parseInt(arguments[3]);
        try (Connection connection = ((ConnectionFactory) factory).createConnection()) {
            connection.start();
            Session session = connection.createSession(SESSION_TRANSACTED);
            // The first round is for the compilers, of the client and of a broker in Java.
            round(session, session.createQueue("warm-up"), messages / 2);
            System.out.println(round(session, session.createQueue("measured"), messages));
        }
    }

    private static String round(Session session, Queue queue, int messages) throws JMSException {
        long start = System.nanoTime();
        MessageProducer producer = session.createProducer(queue);
        for (int number = 1; number <= messages; number++) {
            BytesMessage message = session.createBytesMessage();
            message.writeInt(number);
            message.writeBytes(BODY, Integer.BYTES, BODY.length - Integer.BYTES);
            producer.send(message);
            commitIfDue(session, number, messages);
        }
        long sending = System.nanoTime() - start;

        long heap = 0;
        start = System.nanoTime();
        try (MessageConsumer consumer = session.createConsumer(queue)) {
            for (int number = 1; number <= messages; number++) {
                if (!(consumer.receive(60_000) instanceof BytesMessage message) || message.readInt() != number) {
                    throw new JMSException("message " + number + " is missing, or out of order");
                }
                commitIfDue(session, number, messages);
                if (number == messages / 2) {
                    long paused = System.nanoTime();
                    System.gc();
                    heap = ManagementFactory.getMemoryMXBean()
                            .getHeapMemoryUsage()
                            .getUsed();
                    start += System.nanoTime() - paused;
                }
            }
        }
        return messages * 1e9 / sending + " " + messages * 1e9 / (System.nanoTime() - start) + " " + heap;
    }

    private static void commitIfDue(Session session, int number, int messages) throws JMSException {
        if (number % TRANSACTION == 0 || number == messages) {
            session.commit();
        }
    }
}
