package dev.tenure.jms;

import dev.tenure.jms.wire.Deadline;
import dev.tenure.jms.wire.Delivery;
import dev.tenure.jms.wire.Subscription;
import jakarta.jms.IllegalStateException;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.MessageListener;
import jakarta.jms.Queue;
import jakarta.jms.QueueReceiver;
import jakarta.jms.Topic;
import jakarta.jms.TopicSubscriber;

/** A consumer of any kind. Its session's inbox guards what changes. */
final class TenureConsumer implements MessageConsumer, QueueReceiver, TopicSubscriber {
    /** What a receive returns of a message. */
    interface Extraction<T> {
        T from(Message message) throws JMSException;
    }

    final Place place;
    final Subscription subscription;
    volatile MessageListener listener;
    volatile boolean isClosed;
    boolean hasFailed;

    private final TenureSession session;
    private final String selector;
    private final boolean noLocal;

    TenureConsumer(TenureSession session, Place place, Subscription subscription, String selector, boolean noLocal) {
        this.session = session;
        this.place = place;
        this.subscription = subscription;
        this.selector = selector;
        this.noLocal = noLocal;
    }

    Message open(Delivery delivery) {
        TenureMessage message = Codec.decode(delivery, place, session.settings.allowedClasses());
        message.seal(session);
        return message;
    }

    /** A {@code timeout} of 0 is none. */
    <T> T receive(long timeout, Extraction<T> extraction) throws JMSException {
        checkOpen();
        Errors.checkState(listener == null, "a consumer with a listener cannot also receive");
        if (timeout < 0) {
            session.inbox.catchUp(this);
        }
        return session.inbox.receive(
                this, timeout == 0 ? Deadline.never() : Deadline.in(Math.max(0, timeout)), extraction);
    }

    @Override
    public Message receive() throws JMSException {
        return receive(0);
    }

    @Override
    public Message receive(long timeout) throws JMSException {
        return receive(timeout, message -> message);
    }

    @Override
    public Message receiveNoWait() throws JMSException {
        return receive(-1);
    }

    @Override
    public String getMessageSelector() throws JMSException {
        checkOpen();
        return selector;
    }

    @Override
    public MessageListener getMessageListener() throws JMSException {
        checkOpen();
        return listener;
    }

    @Override
    public Queue getQueue() throws JMSException {
        checkOpen();
        return (Queue) place;
    }

    @Override
    public Topic getTopic() throws JMSException {
        checkOpen();
        return (Topic) place;
    }

    @Override
    public boolean getNoLocal() throws JMSException {
        checkOpen();
        return noLocal;
    }

    @Override
    public void setMessageListener(MessageListener value) throws JMSException {
        checkOpen();
        session.inbox.listen(this, value);
    }

    @Override
    public void close() {
        session.inbox.close(this, session.settings.deadline().patient());
    }

    private void checkOpen() throws IllegalStateException {
        Errors.checkState(!isClosed, "the consumer is closed");
    }
}
