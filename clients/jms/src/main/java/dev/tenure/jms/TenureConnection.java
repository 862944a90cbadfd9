package dev.tenure.jms;

import static java.lang.System.Logger.Level.WARNING;

import dev.tenure.jms.wire.Access;
import dev.tenure.jms.wire.Channel;
import dev.tenure.jms.wire.Deadline;
import dev.tenure.jms.wire.Posting;
import dev.tenure.jms.wire.Reading;
import jakarta.jms.Connection;
import jakarta.jms.ConnectionConsumer;
import jakarta.jms.ConnectionMetaData;
import jakarta.jms.Destination;
import jakarta.jms.ExceptionListener;
import jakarta.jms.IllegalStateException;
import jakarta.jms.InvalidClientIDException;
import jakarta.jms.InvalidDestinationException;
import jakarta.jms.JMSException;
import jakarta.jms.JMSSecurityException;
import jakarta.jms.Queue;
import jakarta.jms.QueueConnection;
import jakarta.jms.QueueSession;
import jakarta.jms.ServerSessionPool;
import jakarta.jms.Session;
import jakarta.jms.Topic;
import jakarta.jms.TopicConnection;
import jakarta.jms.TopicSession;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.UUID;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.atomic.AtomicLong;

/** A connection, which is a set of sessions with one identity. The sockets belong to their channels. */
final class TenureConnection implements Connection, QueueConnection, TopicConnection {
    /** A client id is held as a subscription to this topic, which the broker lets only one consumer have. */
    private static final String CLIENT_IDS = "/topic/jms.client-ids";

    final Settings settings;
    final Temporaries temporaries = new Temporaries(this);
    /** The group of each durable subscription that has been read here, for {@code unsubscribe}. */
    final Map<String, String> durableGroups = new ConcurrentHashMap<>();

    private final Access access;
    private final Domain domain;
    private final String id = UUID.randomUUID().toString();
    private final AtomicLong messages = new AtomicLong();
    private final List<TenureSession> sessions = new CopyOnWriteArrayList<>();
    private volatile String clientId;
    private volatile ExceptionListener exceptionListener;
    private volatile boolean isStarted;
    private volatile boolean isUsed;
    private volatile boolean isClosed;
    /** The channel that proved the credentials, until somebody has a use for it. */
    private Channel spare;

    private Channel own;
    private boolean hasFailed;

    private TenureConnection(Settings settings, Access access, Domain domain) {
        this.settings = settings;
        this.access = access;
        this.domain = domain;
    }

    static TenureConnection open(Settings settings, Access access, Domain domain) throws JMSException {
        if (!access.isWritable()) {
            throw new JMSSecurityException("a user name or a password has no line break or NUL", "credentials");
        }
        TenureConnection connection = new TenureConnection(settings, access, domain);
        try {
            connection.spare = connection.newChannel(Place.DEFAULT_GROUP);
            connection.spare.awaitOpen(settings.deadline());
            if (settings.clientId() != null) {
                connection.setClientID(settings.clientId());
            }
            return connection;
        } catch (JMSException e) {
            connection.release(Deadline.in(e instanceof InvalidClientIDException ? settings.timeout() : 0));
            throw e;
        }
    }

    synchronized Channel newChannel(String group) {
        if (spare == null || !spare.group().equals(group)) {
            return Channel.start(settings.servers(), access, group, this::report);
        }
        Channel taken = spare;
        spare = null;
        return taken;
    }

    /** The channel for what outlasts a session. */
    synchronized Channel ownChannel() throws JMSException {
        checkOpen();
        if (own == null) {
            own = newChannel(Place.DEFAULT_GROUP);
        }
        return own;
    }

    String nextMessageId() {
        return "ID:" + id + "-" + messages.incrementAndGet();
    }

    /** Whose messages {@code noLocal} leaves out. */
    String origin() {
        return clientId == null ? id : clientId;
    }

    /** The broker's name for a subscription. A STOMP client with the same {@code client-id} gets the same. */
    String subscriptionName(String name) throws JMSException {
        String whole = clientId == null ? name : clientId + "." + name;
        if (!isName(name) || !isName(whole)) {
            throw new InvalidDestinationException(
                    "a subscription's name is printable, and 1 to 255 bytes with the client id");
        }
        return whole;
    }

    boolean hasClientId() {
        return clientId != null;
    }

    boolean isStarted() {
        return isStarted;
    }

    boolean hasConsumerOf(Place place) {
        return sessions.stream().anyMatch(session -> session.inbox.hasConsumerOf(place));
    }

    void forget(TenureSession session) {
        sessions.remove(session);
    }

    synchronized TenureSession session(int mode, Domain sessionDomain) throws JMSException {
        use();
        TenureSession session = new TenureSession(this, TenureSession.checkedMode(mode), sessionDomain);
        sessions.add(session);
        return session;
    }

    @Override
    public Session createSession() throws JMSException {
        return createSession(Session.AUTO_ACKNOWLEDGE);
    }

    @Override
    public Session createSession(int mode) throws JMSException {
        return session(mode, domain);
    }

    @Override
    public Session createSession(boolean transacted, int mode) throws JMSException {
        return session(mode(transacted, mode), domain);
    }

    @Override
    public QueueSession createQueueSession(boolean transacted, int mode) throws JMSException {
        return session(mode(transacted, mode), Domain.QUEUES);
    }

    @Override
    public TopicSession createTopicSession(boolean transacted, int mode) throws JMSException {
        return session(mode(transacted, mode), Domain.TOPICS);
    }

    @Override
    public String getClientID() throws JMSException {
        checkOpen();
        return clientId;
    }

    @Override
    public void setClientID(String wanted) throws JMSException {
        checkOpen();
        Errors.checkState(
                clientId == null && !isUsed,
                "a client id is set once, before anything else is done with the connection");
        if (!isName(wanted)) {
            throw new InvalidClientIDException("a client id is printable, and 1 to 255 bytes");
        }
        try {
            ownChannel().subscribe(Reading.named(CLIENT_IDS, "FALSE", wanted, false, false), 0, settings.deadline());
        } catch (JMSSecurityException e) {
            // The id needs no right. Its durable subscriptions still have one consumer at a time.
            Channel.LOG.log(
                    WARNING,
                    "cannot check that the client id {0} is unique without the right to receive from {1}",
                    wanted,
                    CLIENT_IDS);
        } catch (JMSException e) {
            boolean isTaken = "in-use".equals(e.getErrorCode());
            throw isTaken
                    ? new InvalidClientIDException("another connection has the client id " + wanted, e.getErrorCode())
                    : e;
        }
        clientId = wanted;
    }

    @Override
    public ConnectionMetaData getMetaData() throws JMSException {
        checkOpen();
        return new MetaData();
    }

    @Override
    public ExceptionListener getExceptionListener() throws JMSException {
        checkOpen();
        return exceptionListener;
    }

    @Override
    public void setExceptionListener(ExceptionListener listener) throws JMSException {
        checkOpen();
        exceptionListener = listener;
    }

    @Override
    public void start() throws JMSException {
        use();
        isStarted = true;
        sessions.forEach(session -> session.inbox.start());
    }

    @Override
    public void stop() throws JMSException {
        use();
        for (TenureSession session : sessions) {
            Errors.checkState(!session.inbox.isListenerThread(), "a message listener must not stop its own connection");
        }
        isStarted = false;
        sessions.forEach(session -> session.inbox.awaitIdle());
    }

    @Override
    public void close() throws JMSException {
        checkMayClose();
        // Listeners that are still running have the whole connection at their service.
        isStarted = false;
        sessions.forEach(session -> session.inbox.awaitIdle());
        sessions.forEach(session -> session.outbox.awaitCompletions());
        release(settings.deadline().patient());
    }

    @Override
    public ConnectionConsumer createConnectionConsumer(
            Destination from, String selector, ServerSessionPool pool, int most) throws JMSException {
        throw noConnectionConsumers();
    }

    @Override
    public ConnectionConsumer createConnectionConsumer(Queue from, String selector, ServerSessionPool pool, int most)
            throws JMSException {
        throw noConnectionConsumers();
    }

    @Override
    public ConnectionConsumer createConnectionConsumer(Topic from, String selector, ServerSessionPool pool, int most)
            throws JMSException {
        throw noConnectionConsumers();
    }

    @Override
    public ConnectionConsumer createSharedConnectionConsumer(
            Topic from, String name, String selector, ServerSessionPool pool, int most) throws JMSException {
        throw noConnectionConsumers();
    }

    @Override
    public ConnectionConsumer createDurableConnectionConsumer(
            Topic from, String name, String selector, ServerSessionPool pool, int most) throws JMSException {
        throw noConnectionConsumers();
    }

    @Override
    public ConnectionConsumer createSharedDurableConnectionConsumer(
            Topic from, String name, String selector, ServerSessionPool pool, int most) throws JMSException {
        throw noConnectionConsumers();
    }

    void checkMayClose() throws IllegalStateException {
        for (TenureSession session : sessions) {
            session.checkMayClose();
        }
    }

    private void release(Deadline deadline) {
        List<Channel> channels;
        synchronized (this) {
            isClosed = true;
            channels = Arrays.asList(spare, own);
        }
        sessions.forEach(session -> session.release(deadline));
        channels.stream().filter(Objects::nonNull).forEach(channel -> channel.close(deadline));
        temporaries.forget();
    }

    /** Tells of the first failure, on a thread of its own: the listener is likely to close the connection. */
    synchronized void report(JMSException failure) {
        ExceptionListener listener = exceptionListener;
        if (listener != null && !hasFailed && !isClosed) {
            hasFailed = true;
            new Thread(() -> listener.onException(failure), "tenure-jms-failure").start();
        }
    }

    private void use() throws IllegalStateException {
        checkOpen();
        isUsed = true;
    }

    private void checkOpen() throws IllegalStateException {
        Errors.checkState(!isClosed, "the connection is closed");
    }

    private static int mode(boolean transacted, int mode) throws JMSException {
        if (!transacted && mode == Session.SESSION_TRANSACTED) {
            throw new JMSException("a session that is not transacted needs an acknowledge mode");
        }
        return transacted ? Session.SESSION_TRANSACTED : mode;
    }

    private static boolean isName(String text) throws JMSException {
        return text != null
                && !text.isEmpty()
                && text.chars().noneMatch(Character::isISOControl)
                && Posting.checkedLength(text) <= Posting.NAME_BYTES;
    }

    private static JMSException noConnectionConsumers() {
        return Errors.unsupported("connection consumers, which are for application servers");
    }
}
