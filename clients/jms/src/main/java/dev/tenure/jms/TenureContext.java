package dev.tenure.jms;

import dev.tenure.jms.wire.Access;
import jakarta.jms.BytesMessage;
import jakarta.jms.ConnectionMetaData;
import jakarta.jms.Destination;
import jakarta.jms.ExceptionListener;
import jakarta.jms.IllegalStateException;
import jakarta.jms.JMSConsumer;
import jakarta.jms.JMSContext;
import jakarta.jms.JMSException;
import jakarta.jms.JMSProducer;
import jakarta.jms.MapMessage;
import jakarta.jms.Message;
import jakarta.jms.ObjectMessage;
import jakarta.jms.Queue;
import jakarta.jms.QueueBrowser;
import jakarta.jms.StreamMessage;
import jakarta.jms.TemporaryQueue;
import jakarta.jms.TemporaryTopic;
import jakarta.jms.TextMessage;
import jakarta.jms.Topic;
import java.io.Serializable;
import java.util.concurrent.atomic.AtomicInteger;

/** The simplified API: a session, and a share in a connection. */
final class TenureContext implements JMSContext {
    private final TenureConnection connection;
    /** How many open contexts have the connection. */
    private final AtomicInteger sharers;

    private final int mode;
    /** Made on first use, so that a client id can be set before. */
    private TenureSession session;

    private boolean autoStart = true;
    private volatile boolean isClosed;

    private TenureContext(TenureConnection connection, AtomicInteger sharers, int mode) {
        this.connection = connection;
        this.sharers = sharers;
        this.mode = mode;
        sharers.incrementAndGet();
    }

    static JMSContext open(Settings settings, Access access, int mode) {
        return Errors.get(() -> {
            int checked = TenureSession.checkedMode(mode);
            return new TenureContext(TenureConnection.open(settings, access, Domain.ANY), new AtomicInteger(), checked);
        });
    }

    @Override
    public JMSContext createContext(int otherMode) {
        return Errors.get(() -> new TenureContext(connection(), sharers, TenureSession.checkedMode(otherMode)));
    }

    @Override
    public JMSProducer createProducer() {
        return Errors.get(() -> new SimpleProducer(session().createProducer(null)));
    }

    @Override
    public void close() {
        Errors.run(() -> {
            TenureSession own;
            synchronized (this) {
                own = session;
            }
            if (own != null) {
                own.close();
            }
            if (leave()) {
                connection.close();
            }
        });
    }

    @Override
    public String getClientID() {
        return Errors.get(() -> connection().getClientID());
    }

    @Override
    public void setClientID(String id) {
        Errors.run(() -> connection().setClientID(id));
    }

    @Override
    public ConnectionMetaData getMetaData() {
        return Errors.get(() -> connection().getMetaData());
    }

    @Override
    public ExceptionListener getExceptionListener() {
        return Errors.get(() -> connection().getExceptionListener());
    }

    @Override
    public void setExceptionListener(ExceptionListener listener) {
        Errors.run(() -> connection().setExceptionListener(listener));
    }

    @Override
    public void start() {
        Errors.run(() -> connection().start());
    }

    @Override
    public void stop() {
        Errors.run(() -> connection().stop());
    }

    @Override
    public void setAutoStart(boolean value) {
        Errors.run(this::connection);
        autoStart = value;
    }

    @Override
    public boolean getAutoStart() {
        Errors.run(this::connection);
        return autoStart;
    }

    @Override
    public boolean getTransacted() {
        return getSessionMode() == SESSION_TRANSACTED;
    }

    @Override
    public int getSessionMode() {
        Errors.run(this::connection);
        return mode;
    }

    @Override
    public BytesMessage createBytesMessage() {
        return Errors.get(() -> session().createBytesMessage());
    }

    @Override
    public MapMessage createMapMessage() {
        return Errors.get(() -> session().createMapMessage());
    }

    @Override
    public Message createMessage() {
        return Errors.get(() -> session().createMessage());
    }

    @Override
    public ObjectMessage createObjectMessage() {
        return Errors.get(() -> session().createObjectMessage());
    }

    @Override
    public ObjectMessage createObjectMessage(Serializable object) {
        return Errors.get(() -> session().createObjectMessage(object));
    }

    @Override
    public StreamMessage createStreamMessage() {
        return Errors.get(() -> session().createStreamMessage());
    }

    @Override
    public TextMessage createTextMessage() {
        return Errors.get(() -> session().createTextMessage());
    }

    @Override
    public TextMessage createTextMessage(String text) {
        return Errors.get(() -> session().createTextMessage(text));
    }

    @Override
    public void commit() {
        Errors.run(() -> session().commit());
    }

    @Override
    public void rollback() {
        Errors.run(() -> session().rollback());
    }

    @Override
    public void recover() {
        Errors.run(() -> session().recover());
    }

    @Override
    public void acknowledge() {
        Errors.run(() -> session().acknowledge());
    }

    @Override
    public Queue createQueue(String name) {
        return Errors.get(() -> session().createQueue(name));
    }

    @Override
    public Topic createTopic(String name) {
        return Errors.get(() -> session().createTopic(name));
    }

    @Override
    public TemporaryQueue createTemporaryQueue() {
        return Errors.get(() -> session().createTemporaryQueue());
    }

    @Override
    public TemporaryTopic createTemporaryTopic() {
        return Errors.get(() -> session().createTemporaryTopic());
    }

    @Override
    public QueueBrowser createBrowser(Queue queue) {
        return Errors.get(() -> session().createBrowser(queue));
    }

    @Override
    public QueueBrowser createBrowser(Queue queue, String selector) {
        return Errors.get(() -> session().createBrowser(queue, selector));
    }

    @Override
    public void unsubscribe(String name) {
        Errors.run(() -> session().unsubscribe(name));
    }

    @Override
    public JMSConsumer createConsumer(Destination destination, String selector, boolean noLocal) {
        return consumer(() -> session().createConsumer(destination, selector, noLocal));
    }

    @Override
    public JMSConsumer createDurableConsumer(Topic topic, String name, String selector, boolean noLocal) {
        return consumer(() -> session().createDurableConsumer(topic, name, selector, noLocal));
    }

    @Override
    public JMSConsumer createSharedDurableConsumer(Topic topic, String name, String selector) {
        return consumer(() -> session().createSharedDurableConsumer(topic, name, selector));
    }

    @Override
    public JMSConsumer createSharedConsumer(Topic topic, String name, String selector) {
        return consumer(() -> session().createSharedConsumer(topic, name, selector));
    }

    @Override
    public JMSConsumer createConsumer(Destination destination) {
        return createConsumer(destination, null, false);
    }

    @Override
    public JMSConsumer createConsumer(Destination destination, String selector) {
        return createConsumer(destination, selector, false);
    }

    @Override
    public JMSConsumer createDurableConsumer(Topic topic, String name) {
        return createDurableConsumer(topic, name, null, false);
    }

    @Override
    public JMSConsumer createSharedDurableConsumer(Topic topic, String name) {
        return createSharedDurableConsumer(topic, name, null);
    }

    @Override
    public JMSConsumer createSharedConsumer(Topic topic, String name) {
        return createSharedConsumer(topic, name, null);
    }

    /** Whether this was the last context to have the connection. */
    private synchronized boolean leave() {
        boolean wasOpen = !isClosed;
        isClosed = true;
        return wasOpen && sharers.decrementAndGet() == 0;
    }

    private JMSConsumer consumer(Errors.Call<TenureConsumer> creation) {
        JMSConsumer consumer = new SimpleConsumer(Errors.get(creation));
        if (autoStart) {
            start();
        }
        return consumer;
    }

    private TenureConnection connection() throws IllegalStateException {
        Errors.checkState(!isClosed, "the context is closed");
        return connection;
    }

    private synchronized TenureSession session() throws JMSException {
        TenureConnection open = connection();
        if (session == null) {
            session = open.session(mode, Domain.ANY);
        }
        return session;
    }
}
