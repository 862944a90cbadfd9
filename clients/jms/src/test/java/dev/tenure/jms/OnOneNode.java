package dev.tenure.jms;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotNull;

import jakarta.jms.Connection;
import jakarta.jms.Destination;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.Queue;
import jakarta.jms.Session;
import jakarta.jms.Topic;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.Callable;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.io.TempDir;

/** Tests with a node for their class, and a started connection, a queue and a topic of their own. */
abstract class OnOneNode {
    static final long PATIENCE = 30_000;

    static Nodes nodes;

    Connection connection;
    Session session;
    Queue queue;
    Topic topic;

    private final List<Connection> connections = new ArrayList<>();

    @BeforeAll
    static void startNode(@TempDir Path folder) throws Exception {
        String config = "[queues.default]\ndelivery_limit = 3\nbackoff = '10ms'\n[queues.small]\nmax_messages = 5\n";
        nodes = new Nodes(folder, 1, config).startAll();
    }

    @AfterAll
    static void stopNode() throws Exception {
        nodes.stop();
    }

    @BeforeEach
    void connect() throws JMSException {
        connection = connect("");
        session = connection.createSession();
        queue = session.createQueue(UUID.randomUUID().toString());
        topic = session.createTopic(UUID.randomUUID().toString());
    }

    @AfterEach
    void disconnect() throws JMSException {
        for (Connection open : connections) {
            open.close();
        }
    }

    Connection connect(String options) throws JMSException {
        Connection made = nodes.factory(options).createConnection();
        connections.add(made);
        made.start();
        return made;
    }

    void send(Destination to, String... texts) throws JMSException {
        send(session, to, texts);
    }

    static void send(Session from, Destination to, String... texts) throws JMSException {
        for (String text : texts) {
            from.createProducer(to).send(from.createTextMessage(text));
        }
    }

    static String[] numbers(int count) {
        return IntStream.range(0, count).mapToObj(Integer::toString).toArray(String[]::new);
    }

    static Message next(MessageConsumer consumer) throws JMSException {
        Message message = consumer.receive(PATIENCE);
        assertNotNull(message, "no message came");
        return message;
    }

    static <T> T next(BlockingQueue<T> events) throws InterruptedException {
        T event = events.poll(PATIENCE, TimeUnit.MILLISECONDS);
        assertNotNull(event, "nothing happened");
        return event;
    }

    /** Its text, and after a # the delivery count if it is redelivered. */
    static String describe(Message message) {
        return Errors.get(() -> message.getBody(String.class)
                + (message.getJMSRedelivered() ? "#" + message.getIntProperty("JMSXDeliveryCount") : ""));
    }

    /** Returns the last of them. */
    static Message expect(MessageConsumer consumer, String... described) throws JMSException {
        Message message = null;
        for (String expected : described) {
            message = next(consumer);
            assertEquals(expected, describe(message));
        }
        return message;
    }

    /** Takes from the queue, which has just these: a message that is sent now comes right after them. */
    void expectOnly(String... described) throws JMSException {
        send(queue, "end");
        try (MessageConsumer consumer = session.createConsumer(queue)) {
            expect(consumer, described);
            expect(consumer, "end");
        }
    }

    Message roundTrip(Message message) throws JMSException {
        session.createProducer(queue).send(message);
        try (MessageConsumer consumer = session.createConsumer(queue)) {
            return next(consumer);
        }
    }

    static <T> Future<T> inBackground(Callable<T> work) {
        FutureTask<T> task = new FutureTask<>(work);
        new Thread(task).start();
        return task;
    }
}
