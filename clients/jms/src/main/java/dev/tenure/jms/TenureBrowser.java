package dev.tenure.jms;

import dev.tenure.jms.wire.Deadline;
import dev.tenure.jms.wire.Delivery;
import dev.tenure.jms.wire.Reading;
import dev.tenure.jms.wire.Subscription;
import jakarta.jms.IllegalStateException;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.Queue;
import jakarta.jms.QueueBrowser;
import java.util.Enumeration;
import java.util.List;
import java.util.NoSuchElementException;
import java.util.concurrent.CopyOnWriteArrayList;

/** A browser. Each enumeration is a subscription of its own, which holds no message. */
final class TenureBrowser implements QueueBrowser {
    private final TenureSession session;
    private final Place queue;
    private final String selector;
    private final List<Subscription> subscriptions = new CopyOnWriteArrayList<>();
    private volatile boolean isClosed;

    TenureBrowser(TenureSession session, Place queue, String selector) throws JMSException {
        this.session = session;
        this.queue = queue;
        this.selector = selector;
        if (selector != null) {
            // Only the broker can say whether it is valid.
            subscribe().close(session.settings.deadline());
        }
    }

    @Override
    public Queue getQueue() throws JMSException {
        checkOpen();
        return (Queue) queue;
    }

    @Override
    public String getMessageSelector() throws JMSException {
        checkOpen();
        return selector;
    }

    @Override
    public Enumeration<Message> getEnumeration() throws JMSException {
        checkOpen();
        Subscription subscription = subscribe();
        subscriptions.add(subscription);
        return new Messages(subscription);
    }

    @Override
    public void close() {
        isClosed = true;
        Deadline deadline = session.settings.deadline();
        subscriptions.forEach(subscription -> subscription.close(deadline));
        subscriptions.clear();
    }

    private Subscription subscribe() throws JMSException {
        return session.subscribe(queue, Reading.browse(queue.address, selector));
    }

    private void checkOpen() throws IllegalStateException {
        session.checkOpen();
        Errors.checkState(!isClosed, "the browser is closed");
    }

    private final class Messages implements Enumeration<Message> {
        private final Subscription subscription;
        private Delivery next;

        Messages(Subscription subscription) {
            this.subscription = subscription;
        }

        @Override
        public boolean hasMoreElements() {
            if (next == null && !isClosed) {
                next = Errors.get(() -> subscription.browse(session.settings.deadline()));
            }
            if (next == null) {
                subscriptions.remove(subscription);
            }
            return next != null;
        }

        @Override
        public Message nextElement() {
            if (!hasMoreElements()) {
                throw new NoSuchElementException("the browser has seen every message");
            }
            TenureMessage message = Codec.decode(next, queue, session.settings.allowedClasses());
            message.seal(null);
            next = null;
            return message;
        }
    }
}
