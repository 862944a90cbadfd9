package dev.tenure.jms.wire;

import static jakarta.jms.Session.CLIENT_ACKNOWLEDGE;
import static jakarta.jms.Session.SESSION_TRANSACTED;
import static org.junit.jupiter.api.Assertions.fail;

import dev.tenure.jms.TenureConnectionFactory;
import jakarta.jms.Connection;
import jakarta.jms.ConnectionFactory;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.Queue;
import jakarta.jms.Session;
import java.util.List;

/** A script's calls, made through the public API. */
final class ScriptedProgram {
    private final ConnectionFactory factory;
    private final int mode;
    private volatile Connection connection;
    private Session session;
    private MessageConsumer consumer;
    private Message last;

    ScriptedProgram(String url, boolean isTransacted) {
        factory = new TenureConnectionFactory(url);
        mode = isTransacted ? SESSION_TRANSACTED : CLIENT_ACKNOWLEDGE;
    }

    /** Returns what a {@code returns} line has after its first word. */
    String call(List<String> words) throws JMSException {
        if (connection == null) {
            connection = factory.createConnection();
            session = connection.createSession(mode);
            connection.start();
        }
        switch (words.get(0)) {
            case "send", "stage" ->
                session.createProducer(queue(words.get(1))).send(session.createTextMessage(words.get(2)));
            case "consume" -> consumer = session.createConsumer(queue(words.get(1)));
            case "ack" -> last.acknowledge();
            case "commit" -> session.commit();
            case "close" -> close();
            case "receive" -> {
                last = consumer.receive();
                return last.getBody(String.class) + " " + last.getIntProperty("JMSXDeliveryCount");
            }
            default -> fail("no such call");
        }
        return "";
    }

    void close() throws JMSException {
        if (connection != null) {
            connection.close();
        }
    }

    private Queue queue(String address) throws JMSException {
        return session.createQueue(address.substring("/queue/".length()));
    }
}
