package dev.tenure.jms.wire;

import jakarta.jms.JMSException;
import java.util.List;

/** A consumer or a browser. Its channel's monitor guards it. */
public final class Subscription {
    final Channel channel;
    final long id;
    final Reading reading;
    final Prefetch prefetch;
    boolean isEnded;
    Failure failure;
    /** The last message that a browser was shown. */
    String after;
    /** Set while deliveries are being put back in order. */
    boolean isPaused;

    private boolean isFlowing;
    private boolean hasNewCredit;
    private Operation unsubscription;

    Subscription(Channel channel, long id, Reading reading, int prefetchLimit) {
        this.channel = channel;
        this.id = id;
        this.reading = reading;
        prefetch = new Prefetch(prefetchLimit);
    }

    /** Lets the broker start to deliver, as the first {@link #poll} also does. */
    public void flow() {
        synchronized (channel) {
            isFlowing = true;
            refill(false);
        }
    }

    /** The next delivery, or null if none has come. Throws once the subscription or its session has failed. */
    public Delivery poll() throws JMSException {
        synchronized (channel) {
            channel.checkAlive();
            if (isPaused || unsubscription != null) {
                return null;
            }
            Delivery delivery = prefetch.take();
            for (; delivery != null && !reading.browser() && delivery.hasExpiredHere(); delivery = prefetch.take()) {
                channel.submit(Operation.settle(Verdict.UNSEEN, List.of(delivery)));
            }
            if (delivery == null && failure != null) {
                throw failure.exception();
            }
            isFlowing = true;
            refill(delivery == null);
            return delivery;
        }
    }

    /** A browser's next message, or null once it has seen all. */
    public Delivery browse(Deadline deadline) throws JMSException {
        synchronized (channel) {
            Delivery delivery = poll();
            if (delivery != null) {
                return delivery;
            }
            if (!deadline.await(channel, () -> prefetch.peek() != null || isEnded || channel.isOver())) {
                throw channel.timedOut();
            }
            return poll();
        }
    }

    /** Undoes the {@link #poll} that returned {@code delivery}. */
    public void putBack(Delivery delivery) {
        synchronized (channel) {
            if (!delivery.isRevoked) {
                prefetch.putBack(delivery);
            }
        }
    }

    /** Gives the broker the time to use new credit, so that "no message" is not just "not yet asked". */
    public void catchUp(Deadline deadline) {
        synchronized (channel) {
            isFlowing = true;
            refill(prefetch.peek() == null);
            if (hasNewCredit) {
                hasNewCredit = false;
                // What the credit sets off may follow the answer to an operation that came along with it.
                for (int round = 0; round < 2 && prefetch.peek() == null; round++) {
                    Operation echo = channel.submit(Operation.settle(Verdict.ACK, List.of()));
                    deadline.await(channel, () -> echo.isAnswered || prefetch.peek() != null);
                }
            }
        }
    }

    /** Stops it, and gives back what the program has not seen. What it has seen stays with the session. */
    public void close(Deadline deadline) {
        synchronized (channel) {
            if (unsubscription == null && isEnded) {
                giveBack();
            } else if (unsubscription == null) {
                Operation operation = Operation.plain(new FrameBuilder("UNSUBSCRIBE").header("id", id));
                unsubscription = channel.submit(operation.then(state -> {
                    state.end(this, null);
                    giveBack();
                }));
            }
            if (unsubscription != null && channel.awaitQuietly(unsubscription, deadline)) {
                channel.awaitAll(deadline);
            }
        }
    }

    void refill(boolean isWanted) {
        if (isFlowing && !isPaused && !isEnded && unsubscription == null && prefetch.refill(isWanted)) {
            hasNewCredit = true;
            channel.notifyAll();
        }
    }

    private void giveBack() {
        List<Delivery> unseen = prefetch.drain();
        if (!unseen.isEmpty() && !reading.browser()) {
            channel.submit(Operation.settle(Verdict.UNSEEN, unseen));
        }
    }
}
