package dev.tenure.jms;

import jakarta.jms.Connection;
import jakarta.jms.ConnectionFactory;
import jakarta.jms.JMSContext;
import jakarta.jms.JMSException;
import jakarta.jms.QueueConnection;
import jakarta.jms.QueueConnectionFactory;
import jakarta.jms.TopicConnection;
import jakarta.jms.TopicConnectionFactory;
import jakarta.jms.XAConnection;
import jakarta.jms.XAConnectionFactory;
import jakarta.jms.XAJMSContext;

/**
 * The way in to Tenure's queues for a Jakarta Messaging program.
 *
 * <pre>{@code
 * ConnectionFactory factory = new TenureConnectionFactory("tenure://10.0.0.1:61613,10.0.0.2:61613");
 * }</pre>
 *
 * <p>When a node fails, calls block and then go on: sessions, consumers, unacknowledged messages and
 * open transactions are all kept. A factory is thread-safe, and holds nothing that needs closing.
 */
public final class TenureConnectionFactory
        implements ConnectionFactory, QueueConnectionFactory, TopicConnectionFactory, XAConnectionFactory {
    private final Settings settings;

    /**
     * Reads the URL, and does not yet connect.
     *
     * @param url {@code tenure://HOST:PORT,HOST:PORT?OPTION=VALUE&OPTION=VALUE}; docs/reference/jms.md lists the options
     * @throws IllegalArgumentException if it has a bad value or an unknown option
     */
    public TenureConnectionFactory(String url) {
        settings = Settings.parse(url);
    }

    @Override
    public Connection createConnection() throws JMSException {
        return TenureConnection.open(settings, settings.access(), Domain.ANY);
    }

    @Override
    public Connection createConnection(String user, String password) throws JMSException {
        return TenureConnection.open(settings, settings.access().as(user, password), Domain.ANY);
    }

    @Override
    public QueueConnection createQueueConnection() throws JMSException {
        return TenureConnection.open(settings, settings.access(), Domain.QUEUES);
    }

    @Override
    public QueueConnection createQueueConnection(String user, String password) throws JMSException {
        return TenureConnection.open(settings, settings.access().as(user, password), Domain.QUEUES);
    }

    @Override
    public TopicConnection createTopicConnection() throws JMSException {
        return TenureConnection.open(settings, settings.access(), Domain.TOPICS);
    }

    @Override
    public TopicConnection createTopicConnection(String user, String password) throws JMSException {
        return TenureConnection.open(settings, settings.access().as(user, password), Domain.TOPICS);
    }

    @Override
    public JMSContext createContext() {
        return createContext(JMSContext.AUTO_ACKNOWLEDGE);
    }

    @Override
    public JMSContext createContext(int mode) {
        return TenureContext.open(settings, settings.access(), mode);
    }

    @Override
    public JMSContext createContext(String user, String password) {
        return createContext(user, password, JMSContext.AUTO_ACKNOWLEDGE);
    }

    @Override
    public JMSContext createContext(String user, String password, int mode) {
        return TenureContext.open(settings, settings.access().as(user, password), mode);
    }

    @Override
    public XAConnection createXAConnection() throws JMSException {
        throw Errors.unsupported(
                "XA. Use a transacted session; to send within a database transaction, use tenure.enqueue");
    }

    @Override
    public XAConnection createXAConnection(String user, String password) throws JMSException {
        return createXAConnection();
    }

    @Override
    public XAJMSContext createXAContext() {
        return Errors.get(() -> (XAJMSContext) createXAConnection());
    }

    @Override
    public XAJMSContext createXAContext(String user, String password) {
        return createXAContext();
    }
}
