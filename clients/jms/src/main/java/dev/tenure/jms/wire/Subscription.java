package dev.tenure.jms.wire;

import jakarta.jms.JMSException;
import java.util.List;

/** A consumer or a browser. Its channel's monitor guards it. */
public final class Subscription {
    private static final int CAUGHT_UP_MILLIS = 100;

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
    private Deadline caughtUpUntil = Deadline.in(0);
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

    /**
     * Waits for what the broker has to deliver now, so that "no message" is not just "not yet here".
     * That costs writes to the store, so a program that asks in a loop is mostly answered from here.
     */
    public void catchUp(Deadline deadline) {
        synchronized (channel) {
            isFlowing = true;
            refill(prefetch.peek() == null);
            if (prefetch.peek() == null && caughtUpUntil.hasPassed() && channel.hasRoom()) {
                // What the credit sets off may follow the answer to an operation that came along with it.
                for (int round = 0; round < 2 && prefetch.peek() == null; round++) {
                    Operation echo = channel.submit(Operation.settle(Verdict.ACK, List.of()));
                    deadline.await(channel, () -> echo.isAnswered || prefetch.peek() != null);
                }
                caughtUpUntil = Deadline.in(prefetch.peek() == null ? CAUGHT_UP_MILLIS : 0);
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
            caughtUpUntil = Deadline.in(0);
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
