package dev.tenure.jms;

import dev.tenure.jms.wire.Channel;
import dev.tenure.jms.wire.Deadline;
import dev.tenure.jms.wire.Operation;
import dev.tenure.jms.wire.Reading;
import dev.tenure.jms.wire.Subscription;
import jakarta.jms.BytesMessage;
import jakarta.jms.Destination;
import jakarta.jms.IllegalStateException;
import jakarta.jms.InvalidDestinationException;
import jakarta.jms.JMSException;
import jakarta.jms.MapMessage;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.MessageListener;
import jakarta.jms.ObjectMessage;
import jakarta.jms.Queue;
import jakarta.jms.QueueBrowser;
import jakarta.jms.QueueReceiver;
import jakarta.jms.QueueSender;
import jakarta.jms.QueueSession;
import jakarta.jms.Session;
import jakarta.jms.StreamMessage;
import jakarta.jms.TemporaryQueue;
import jakarta.jms.TemporaryTopic;
import jakarta.jms.TextMessage;
import jakarta.jms.Topic;
import jakarta.jms.TopicPublisher;
import jakarta.jms.TopicSession;
import jakarta.jms.TopicSubscriber;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.Map;

/** A session. It has one channel for each group that it uses, so a wait in one session holds up no other. */
final class TenureSession implements Session, QueueSession, TopicSession {
    final TenureConnection connection;
    final Settings settings;
    final int mode;
    final Inbox inbox;
    final Outbox outbox;

    private final Domain domain;
    private final Map<String, Channel> channels = new HashMap<>();
    /** Held while closing, so that a second caller returns no sooner than the first. */
    private final Object closing = new Object();

    private volatile boolean isClosed;

    TenureSession(TenureConnection connection, int mode, Domain domain) {
        this.connection = connection;
        this.mode = mode;
        this.domain = domain;
        settings = connection.settings;
        inbox = new Inbox(this, connection);
        outbox = new Outbox(this, settings);
    }

    static int checkedMode(int mode) throws JMSException {
        if (mode < SESSION_TRANSACTED || mode > DUPS_OK_ACKNOWLEDGE) {
            throw new JMSException(mode + " is not a session mode");
        }
        return mode;
    }

    boolean isTransacted() {
        return mode == SESSION_TRANSACTED;
    }

    boolean isAutomatic() {
        return mode == AUTO_ACKNOWLEDGE || mode == DUPS_OK_ACKNOWLEDGE;
    }

    synchronized Channel channel(String group) throws JMSException {
        checkOpen();
        return channels.computeIfAbsent(group, unused -> {
            Channel channel = connection.newChannel(group);
            channel.onChange(inbox::wake);
            return channel;
        });
    }

    Subscription subscribe(Place place, Reading reading) throws JMSException {
        connection.temporaries.checkReadable(place);
        return channel(place.group).subscribe(reading, settings.prefetch(), settings.deadline());
    }

    void acknowledge() throws JMSException {
        checkOpen();
        if (mode == CLIENT_ACKNOWLEDGE) {
            inbox.acknowledge();
        }
    }

    void checkOpen() throws IllegalStateException {
        Errors.checkState(!isClosed, "the session is closed");
    }

    void checkMayClose() throws IllegalStateException {
        Errors.checkState(!inbox.isListenerThread(), "a message listener must not close its own session or connection");
        outbox.checkNotCompleting();
    }

    /** What the program has seen and not settled goes back, marked as redelivered, when the channels end. */
    void release(Deadline deadline) {
        synchronized (closing) {
            synchronized (this) {
                isClosed = true;
            }
            inbox.stop();
            inbox.close(deadline);
            outbox.close();
            channels.values().forEach(channel -> channel.close(deadline));
            connection.forget(this);
        }
    }

    @Override
    public void close() throws JMSException {
        checkMayClose();
        inbox.stop();
        outbox.awaitCompletions();
        release(settings.deadline().patient());
    }

    @Override
    public void commit() throws JMSException {
        prepareToEndTransaction();
        outbox.commit(inbox.takeUnsettled());
    }

    @Override
    public void rollback() throws JMSException {
        prepareToEndTransaction();
        outbox.discard();
        inbox.giveBack(inbox.takeUnsettled(), settings.deadline());
    }

    @Override
    public void recover() throws JMSException {
        checkOpen();
        Errors.checkState(!isTransacted(), "a transacted session is rolled back, not recovered");
        inbox.giveBack(inbox.takeUnsettled(), settings.deadline());
    }

    @Override
    public boolean getTransacted() throws JMSException {
        checkOpen();
        return isTransacted();
    }

    @Override
    public int getAcknowledgeMode() throws JMSException {
        checkOpen();
        return mode;
    }

    @Override
    public Message createMessage() throws JMSException {
        checkOpen();
        return new TenureMessage();
    }

    @Override
    public BytesMessage createBytesMessage() throws JMSException {
        checkOpen();
        return new TenureBytesMessage();
    }

    @Override
    public MapMessage createMapMessage() throws JMSException {
        checkOpen();
        return new TenureMapMessage();
    }

    @Override
    public StreamMessage createStreamMessage() throws JMSException {
        checkOpen();
        return new TenureStreamMessage(new ArrayList<>());
    }

    @Override
    public ObjectMessage createObjectMessage(Serializable object) throws JMSException {
        checkOpen();
        return TenureObjectMessage.of(object);
    }

    @Override
    public TextMessage createTextMessage(String text) throws JMSException {
        checkOpen();
        return new TenureTextMessage(text);
    }

    @Override
    public MessageListener getMessageListener() throws JMSException {
        checkOpen();
        return null;
    }

    @Override
    public void setMessageListener(MessageListener listener) throws JMSException {
        checkOpen();
        throw Errors.unsupported("a session's own listener, which is for application servers; set it on a consumer");
    }

    @Override
    public void run() {
        Errors.run(() -> setMessageListener(null));
    }

    @Override
    public ObjectMessage createObjectMessage() throws JMSException {
        return createObjectMessage(null);
    }

    @Override
    public TextMessage createTextMessage() throws JMSException {
        return createTextMessage(null);
    }

    @Override
    public Queue createQueue(String name) throws JMSException {
        check(Domain.QUEUES);
        return Place.queue(name);
    }

    @Override
    public TemporaryQueue createTemporaryQueue() throws JMSException {
        check(Domain.QUEUES);
        return connection.temporaries.createQueue();
    }

    @Override
    public Topic createTopic(String name) throws JMSException {
        check(Domain.TOPICS);
        return Place.topic(name);
    }

    @Override
    public TemporaryTopic createTemporaryTopic() throws JMSException {
        check(Domain.TOPICS);
        return connection.temporaries.createTopic();
    }

    @Override
    public TenureProducer createProducer(Destination destination) throws JMSException {
        checkOpen();
        return new TenureProducer(this, destination == null ? null : Place.of(destination));
    }

    @Override
    public QueueSender createSender(Queue queue) throws JMSException {
        return createProducer(queue);
    }

    @Override
    public TopicPublisher createPublisher(Topic topic) throws JMSException {
        return createProducer(topic);
    }

    @Override
    public TenureConsumer createConsumer(Destination destination, String selector, boolean noLocal)
            throws JMSException {
        checkOpen();
        Place place = Place.of(destination);
        return consume(place, selector, noLocal && place instanceof Topic, null, false, false);
    }

    @Override
    public MessageConsumer createConsumer(Destination destination) throws JMSException {
        return createConsumer(destination, null, false);
    }

    @Override
    public MessageConsumer createConsumer(Destination destination, String selector) throws JMSException {
        return createConsumer(destination, selector, false);
    }

    @Override
    public QueueReceiver createReceiver(Queue queue) throws JMSException {
        return createConsumer(queue, null, false);
    }

    @Override
    public QueueReceiver createReceiver(Queue queue, String selector) throws JMSException {
        return createConsumer(queue, selector, false);
    }

    @Override
    public TopicSubscriber createSubscriber(Topic topic) throws JMSException {
        return createConsumer(topic, null, false);
    }

    @Override
    public TopicSubscriber createSubscriber(Topic topic, String selector, boolean noLocal) throws JMSException {
        return createConsumer(topic, selector, noLocal);
    }

    @Override
    public TopicSubscriber createDurableSubscriber(Topic topic, String name) throws JMSException {
        return createDurableConsumer(topic, name, null, false);
    }

    @Override
    public TopicSubscriber createDurableSubscriber(Topic topic, String name, String selector, boolean noLocal)
            throws JMSException {
        return createDurableConsumer(topic, name, selector, noLocal);
    }

    @Override
    public MessageConsumer createDurableConsumer(Topic topic, String name) throws JMSException {
        return createDurableConsumer(topic, name, null, false);
    }

    @Override
    public MessageConsumer createSharedConsumer(Topic topic, String name) throws JMSException {
        return createSharedConsumer(topic, name, null);
    }

    @Override
    public MessageConsumer createSharedDurableConsumer(Topic topic, String name) throws JMSException {
        return createSharedDurableConsumer(topic, name, null);
    }

    @Override
    public TenureConsumer createSharedConsumer(Topic topic, String name, String selector) throws JMSException {
        return consumeNamed(topic, selector, false, name, false, true);
    }

    @Override
    public TenureConsumer createSharedDurableConsumer(Topic topic, String name, String selector) throws JMSException {
        return consumeNamed(topic, selector, false, name, true, true);
    }

    @Override
    public QueueBrowser createBrowser(Queue queue) throws JMSException {
        return createBrowser(queue, null);
    }

    @Override
    public TenureConsumer createDurableConsumer(Topic topic, String name, String selector, boolean noLocal)
            throws JMSException {
        Errors.checkState(connection.hasClientId(), "an unshared durable subscription needs a client id");
        return consumeNamed(topic, selector, noLocal, name, true, false);
    }

    @Override
    public QueueBrowser createBrowser(Queue queue, String selector) throws JMSException {
        check(Domain.QUEUES);
        return new TenureBrowser(this, Place.of(queue), Selectors.checked(selector));
    }

    @Override
    public void unsubscribe(String name) throws JMSException {
        check(Domain.TOPICS);
        String whole = connection.subscriptionName(name);
        String group = connection.durableGroups.getOrDefault(whole, Place.DEFAULT_GROUP);
        channel(group).call(Operation.deleteSubscription(whole), settings.deadline());
        connection.durableGroups.remove(whole);
    }

    private TenureConsumer consumeNamed(
            Topic topic, String selector, boolean noLocal, String name, boolean durable, boolean shared)
            throws JMSException {
        check(Domain.TOPICS);
        Place place = Place.of(topic);
        if (durable && place.isTemporary()) {
            throw new InvalidDestinationException("a temporary topic has no durable subscriptions");
        }
        String whole = connection.subscriptionName(name);
        TenureConsumer consumer = consume(place, selector, noLocal, whole, durable, shared);
        if (durable) {
            connection.durableGroups.put(whole, place.group);
        }
        return consumer;
    }

    private TenureConsumer consume(
            Place place, String selector, boolean noLocal, String name, boolean durable, boolean shared)
            throws JMSException {
        String own = Selectors.checked(selector);
        String whole = noLocal ? Selectors.without(connection.origin(), own) : own;
        Subscription subscription = subscribe(place, new Reading(place.address, whole, name, durable, shared, false));
        TenureConsumer consumer = new TenureConsumer(this, place, subscription, own, noLocal);
        inbox.add(consumer);
        return consumer;
    }

    private void prepareToEndTransaction() throws JMSException {
        checkOpen();
        Errors.checkState(isTransacted(), "the session is not transacted");
        outbox.checkNotCompleting();
        outbox.awaitCompletions();
    }

    private void check(Domain needed) throws IllegalStateException {
        checkOpen();
        domain.require(needed);
    }
}
