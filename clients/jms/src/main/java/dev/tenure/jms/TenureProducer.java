package dev.tenure.jms;

import jakarta.jms.CompletionListener;
import jakarta.jms.DeliveryMode;
import jakarta.jms.Destination;
import jakarta.jms.IllegalStateException;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageFormatException;
import jakarta.jms.MessageProducer;
import jakarta.jms.Queue;
import jakarta.jms.QueueSender;
import jakarta.jms.Topic;
import jakarta.jms.TopicPublisher;
import java.util.List;

/** A producer, with or without a destination of its own. */
final class TenureProducer implements MessageProducer, QueueSender, TopicPublisher {
    private final TenureSession session;
    private final Place place;
    private boolean disableMessageId;
    private boolean disableTimestamp;
    private int deliveryMode = Message.DEFAULT_DELIVERY_MODE;
    private int priority = Message.DEFAULT_PRIORITY;
    private long timeToLive = Message.DEFAULT_TIME_TO_LIVE;
    private long deliveryDelay = Message.DEFAULT_DELIVERY_DELAY;
    private volatile boolean isClosed;

    TenureProducer(TenureSession session, Place place) {
        this.session = session;
        this.place = place;
    }

    @Override
    public void setDisableMessageID(boolean value) throws JMSException {
        checkOpen();
        disableMessageId = value;
    }

    @Override
    public boolean getDisableMessageID() throws JMSException {
        checkOpen();
        return disableMessageId;
    }

    @Override
    public void setDisableMessageTimestamp(boolean value) throws JMSException {
        checkOpen();
        disableTimestamp = value;
    }

    @Override
    public boolean getDisableMessageTimestamp() throws JMSException {
        checkOpen();
        return disableTimestamp;
    }

    @Override
    public void setDeliveryMode(int value) throws JMSException {
        checkOpen();
        deliveryMode = checkedMode(value);
    }

    @Override
    public int getDeliveryMode() throws JMSException {
        checkOpen();
        return deliveryMode;
    }

    @Override
    public void setPriority(int value) throws JMSException {
        checkOpen();
        priority = checkedPriority(value);
    }

    @Override
    public int getPriority() throws JMSException {
        checkOpen();
        return priority;
    }

    @Override
    public void setTimeToLive(long value) throws JMSException {
        checkOpen();
        timeToLive = checkedTime(value);
    }

    @Override
    public long getTimeToLive() throws JMSException {
        checkOpen();
        return timeToLive;
    }

    @Override
    public void setDeliveryDelay(long value) throws JMSException {
        checkOpen();
        deliveryDelay = checkedTime(value);
    }

    @Override
    public long getDeliveryDelay() throws JMSException {
        checkOpen();
        return deliveryDelay;
    }

    @Override
    public Destination getDestination() throws JMSException {
        checkOpen();
        return place;
    }

    @Override
    public Queue getQueue() throws JMSException {
        return (Queue) getDestination();
    }

    @Override
    public Topic getTopic() throws JMSException {
        return (Topic) getDestination();
    }

    @Override
    public void close() throws JMSException {
        session.outbox.checkNotCompleting();
        session.outbox.awaitCompletions();
        isClosed = true;
    }

    @Override
    public void send(Message message) throws JMSException {
        post(own(), message, deliveryMode, priority, timeToLive, null);
    }

    @Override
    public void send(Message message, int mode, int urgency, long life) throws JMSException {
        post(own(), message, mode, urgency, life, null);
    }

    @Override
    public void send(Message message, CompletionListener listener) throws JMSException {
        post(own(), message, deliveryMode, priority, timeToLive, required(listener));
    }

    @Override
    public void send(Message message, int mode, int urgency, long life, CompletionListener listener)
            throws JMSException {
        post(own(), message, mode, urgency, life, required(listener));
    }

    @Override
    public void send(Destination to, Message message) throws JMSException {
        post(given(to), message, deliveryMode, priority, timeToLive, null);
    }

    @Override
    public void send(Destination to, Message message, int mode, int urgency, long life) throws JMSException {
        post(given(to), message, mode, urgency, life, null);
    }

    @Override
    public void send(Destination to, Message message, CompletionListener listener) throws JMSException {
        post(given(to), message, deliveryMode, priority, timeToLive, required(listener));
    }

    @Override
    public void send(Destination to, Message message, int mode, int urgency, long life, CompletionListener listener)
            throws JMSException {
        post(given(to), message, mode, urgency, life, required(listener));
    }

    @Override
    public void send(Queue to, Message message) throws JMSException {
        post(given(to), message, deliveryMode, priority, timeToLive, null);
    }

    @Override
    public void send(Queue to, Message message, int mode, int urgency, long life) throws JMSException {
        post(given(to), message, mode, urgency, life, null);
    }

    @Override
    public void publish(Message message) throws JMSException {
        post(own(), message, deliveryMode, priority, timeToLive, null);
    }

    @Override
    public void publish(Message message, int mode, int urgency, long life) throws JMSException {
        post(own(), message, mode, urgency, life, null);
    }

    @Override
    public void publish(Topic to, Message message) throws JMSException {
        post(given(to), message, deliveryMode, priority, timeToLive, null);
    }

    @Override
    public void publish(Topic to, Message message, int mode, int urgency, long life) throws JMSException {
        post(given(to), message, mode, urgency, life, null);
    }

    private void post(Place to, Message message, int mode, int urgency, long life, CompletionListener listener)
            throws JMSException {
        TenureConnection connection = session.connection;
        connection.temporaries.checkWritable(to);
        TenureMessage own = ForeignMessages.adopt(message);
        boolean isScheduled = own.propertyExists(PropertyHeaders.DELAY) && deliveryDelay == 0;
        long delay = isScheduled ? scheduledDelay(own) : deliveryDelay;
        long now = System.currentTimeMillis();
        String id = disableMessageId ? null : connection.nextMessageId();
        for (Message stamped : own == message ? List.of(message) : List.of(own, message)) {
            stamped.setJMSDestination(to);
            stamped.setJMSDeliveryMode(checkedMode(mode));
            stamped.setJMSPriority(checkedPriority(urgency));
            stamped.setJMSExpiration(checkedTime(life) == 0 ? 0 : after(now, life));
            stamped.setJMSDeliveryTime(after(now, delay));
            stamped.setJMSTimestamp(disableTimestamp ? 0 : now);
            stamped.setJMSMessageID(id);
        }
        session.outbox.send(to, Codec.encode(own, to, delay, connection.origin()), message, listener);
    }

    private Place own() throws JMSException {
        checkOpen();
        if (place == null) {
            throw new UnsupportedOperationException("this producer has no destination, so each send names one");
        }
        return place;
    }

    private Place given(Destination destination) throws JMSException {
        checkOpen();
        if (place != null) {
            throw new UnsupportedOperationException("this producer sends only to " + place);
        }
        return Place.of(destination);
    }

    private void checkOpen() throws IllegalStateException {
        session.checkOpen();
        Errors.checkState(!isClosed, "the producer is closed");
    }

    private static CompletionListener required(CompletionListener listener) {
        if (listener == null) {
            throw new IllegalArgumentException("the completion listener is null");
        }
        return listener;
    }

    private static long scheduledDelay(Message message) throws JMSException {
        try {
            return checkedTime(message.getLongProperty(PropertyHeaders.DELAY));
        } catch (NumberFormatException e) {
            throw Errors.causedBy(
                    new MessageFormatException(PropertyHeaders.DELAY + " is a number of milliseconds"), e);
        }
    }

    private static long after(long now, long millis) {
        return now + Math.min(millis, Long.MAX_VALUE - now);
    }

    private static int checkedMode(int mode) throws JMSException {
        if (mode != DeliveryMode.PERSISTENT && mode != DeliveryMode.NON_PERSISTENT) {
            throw new JMSException(mode + " is not a delivery mode");
        }
        return mode;
    }

    private static int checkedPriority(int value) throws JMSException {
        if (value < 0 || value > 9) {
            throw new JMSException("a priority is from 0 to 9, not " + value);
        }
        return value;
    }

    private static long checkedTime(long millis) throws JMSException {
        if (millis < 0) {
            throw new JMSException("a time to live or a delay is not negative");
        }
        return millis;
    }
}
