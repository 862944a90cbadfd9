package dev.tenure.jms.wire;

import jakarta.jms.JMSException;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.function.Consumer;

/**
 * One session of the protocol, in one group, carried over as many connections as it takes.
 *
 * <p>Its monitor guards all that belongs to it. It calls its user without that monitor, so the user
 * may hold a monitor of its own while calling anything here that does not wait.
 */
public final class Channel {
    /** The provider's log. */
    public static final System.Logger LOG = System.getLogger("dev.tenure.jms");

    /** With nothing in doubt, a goodbye is worth no longer than the broker would wait for the session. */
    private static final int PARTING_MILLIS = 3000;

    private final SessionState state = new SessionState();
    private final String group;
    private final Carrier carrier;
    private final Thread thread;
    private final Consumer<JMSException> onFailure;
    private volatile Runnable onChange = () -> {};
    private long lastSubscription;

    private Channel(Servers servers, Access access, String group, Consumer<JMSException> onFailure) {
        this.group = group;
        this.onFailure = onFailure;
        carrier = new Carrier(this, state, servers, access);
        thread = new Thread(carrier, "tenure-jms-reader");
        thread.setDaemon(true);
    }

    /** Starts to connect. {@code onFailure} hears if the session ends without being closed. */
    public static Channel start(Servers servers, Access access, String group, Consumer<JMSException> onFailure) {
        Channel channel = new Channel(servers, access, group, onFailure);
        channel.thread.start();
        return channel;
    }

    /** Its group. */
    public String group() {
        return group;
    }

    /** Has {@code listener} run whenever a subscription may have something new to say. */
    public void onChange(Runnable listener) {
        onChange = listener;
    }

    /** Waits until a node has taken the session. */
    public synchronized void awaitOpen(Deadline deadline) throws JMSException {
        if (!deadline.await(this, () -> state.isOpen() || isOver())) {
            throw timedOut();
        }
        checkAlive();
    }

    /** Takes an operation at once. This is for those that free more than they hold. */
    public synchronized Operation submit(Operation operation) {
        state.submit(operation);
        notifyAll();
        return operation;
    }

    /** Waits until the send window has room. */
    public synchronized void awaitRoom(Deadline deadline) throws JMSException {
        if (!deadline.await(this, () -> hasRoom() || isOver())) {
            throw timedOut();
        }
        checkAlive();
    }

    /** Takes an operation when the send window has room for it. */
    public synchronized Operation submit(Operation operation, Deadline deadline) throws JMSException {
        awaitRoom(deadline);
        return submit(operation);
    }

    /** Waits for the answer. At the deadline the operation is taken back if it can be, and else is in doubt. */
    public synchronized void await(Operation operation, Deadline deadline) throws JMSException {
        if (!awaitQuietly(operation, deadline) && state.withdraw(operation)) {
            throw timedOut();
        }
        awaitKeeping(operation, Deadline.in(0));
    }

    /** As {@link #await}, for an operation that is better late than never. */
    public synchronized void awaitKeeping(Operation operation, Deadline deadline) throws JMSException {
        if (!awaitQuietly(operation, deadline)) {
            throw new JMSException("the operation may yet be carried out, but " + delay(), Failure.IN_DOUBT);
        } else if (operation.failure != null) {
            throw operation.failure.exception();
        }
    }

    /** Waits for the answer, whatever it is, and says whether it came. The operation goes on regardless. */
    synchronized boolean awaitQuietly(Operation operation, Deadline deadline) {
        return deadline.await(this, () -> operation.isAnswered);
    }

    /** Submits an operation and waits for its answer. */
    public synchronized void call(Operation operation, Deadline deadline) throws JMSException {
        await(submit(operation, deadline), deadline);
    }

    /** Starts a subscription that has at most {@code prefetch} messages waiting here. */
    public synchronized Subscription subscribe(Reading reading, int prefetch, Deadline deadline) throws JMSException {
        Subscription subscription = new Subscription(this, ++lastSubscription, reading, prefetch);
        try {
            Operation operation = Operation.plain(reading.frame(subscription.id));
            call(operation.then(session -> session.subscriptions.put(subscription.id, subscription)), deadline);
        } catch (JMSException e) {
            if (Failure.IN_DOUBT.equals(e.getErrorCode())) {
                subscription.close(Deadline.in(0));
            }
            throw e;
        }
        return subscription;
    }

    /**
     * Gives back deliveries that failed. With {@link Verdict#RETRY}, what was fetched behind them
     * goes back too, so that all come again in their first order.
     */
    public synchronized void giveBack(List<Delivery> failed, Verdict verdict, Deadline deadline) {
        Set<Subscription> rewound = new HashSet<>();
        Set<String> returned = new HashSet<>();
        for (Delivery delivery : verdict == Verdict.RETRY ? failed : List.<Delivery>of()) {
            rewound.add(delivery.subscription);
            delivery.subscription.isPaused = true;
            returned.add(delivery.messageId());
        }
        Operation last = submit(Operation.settle(verdict, failed));
        // A message that was on its way meanwhile has jumped the line. No credit is given, so this ends.
        List<Subscription> overtaken = new ArrayList<>(rewound);
        do {
            List<Delivery> unseen = new ArrayList<>();
            overtaken.forEach(subscription -> unseen.addAll(subscription.prefetch.drain()));
            unseen.forEach(delivery -> returned.add(delivery.messageId()));
            if (!unseen.isEmpty()) {
                last = submit(Operation.settle(Verdict.UNSEEN, unseen));
            }
            if (!awaitQuietly(last, deadline)) {
                break;
            }
            overtaken = rewound.stream()
                    .filter(it -> it.prefetch.peek() != null
                            && !returned.contains(it.prefetch.peek().messageId()))
                    .toList();
        } while (!overtaken.isEmpty());
        for (Subscription subscription : rewound) {
            subscription.isPaused = false;
            subscription.refill(false);
        }
    }

    /** Ends the session, which releases what it holds, and waits for its threads. */
    public void close(Deadline deadline) {
        synchronized (this) {
            state.close();
            notifyAll();
            if (!awaitAll(deadline)) {
                LOG.log(System.Logger.Level.WARNING, "closing with operations unanswered: {0}", delay());
            }
            deadline.within(PARTING_MILLIS).await(this, this::isOver);
            state.end(Failure.CLOSED);
            carrier.cut();
            notifyAll();
        }
        Threads.join(thread);
    }

    /** Throws if the session is over. */
    synchronized void checkAlive() throws JMSException {
        if (isOver()) {
            throw state.ending().exception();
        }
    }

    synchronized boolean awaitAll(Deadline deadline) {
        return deadline.await(this, state::isSettled);
    }

    synchronized boolean hasRoom() {
        return state.hasRoom();
    }

    synchronized boolean isOver() {
        return state.ending() != null;
    }

    JMSException timedOut() {
        return new JMSException("nothing was done: " + delay(), Failure.TIMED_OUT);
    }

    void wake() {
        synchronized (this) {
            notifyAll();
        }
        onChange.run();
    }

    /** The carrier's last act. {@code otherwise} is the cause if there is none yet. */
    void finish(Failure otherwise) {
        Failure ending;
        synchronized (this) {
            state.end(otherwise);
            ending = state.ending();
        }
        wake();
        if (ending != Failure.CLOSED) {
            onFailure.accept(ending.exception());
        }
    }

    private String delay() {
        if (Thread.currentThread().isInterrupted()) {
            return "the thread was interrupted";
        }
        return state.isOpen()
                ? "the broker did not answer in time; a queue may be full, or the store down"
                : "no node was reached in time (" + carrier.trouble() + ")";
    }
}
