package dev.tenure.jms;

import static java.lang.System.Logger.Level.WARNING;

import dev.tenure.jms.wire.Channel;
import dev.tenure.jms.wire.Deadline;
import dev.tenure.jms.wire.Delivery;
import dev.tenure.jms.wire.Operation;
import dev.tenure.jms.wire.Threads;
import dev.tenure.jms.wire.Verdict;
import jakarta.jms.JMSException;
import jakarta.jms.MessageFormatException;
import jakarta.jms.MessageListener;
import jakarta.jms.Session;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/**
 * The receiving half of a session: its consumers, the thread for their listeners, and what the
 * program has seen and not settled. Its monitor is never held while the program or a node is waited for.
 */
final class Inbox {
    private static final int CATCH_UP_MILLIS = 1000;

    private record Turn(TenureConsumer consumer, MessageListener listener, Delivery delivery) {}

    private final TenureSession session;
    private final TenureConnection connection;
    private final List<TenureConsumer> consumers = new ArrayList<>();
    /** The threads that are handing a message to the program. */
    private final Map<Thread, TenureConsumer> working = new HashMap<>();

    private List<Delivery> unsettled = new ArrayList<>();
    private volatile Thread listenerThread;
    private int nextListener;
    private boolean isClosed;

    Inbox(TenureSession session, TenureConnection connection) {
        this.session = session;
        this.connection = connection;
    }

    synchronized void wake() {
        notifyAll();
    }

    synchronized void add(TenureConsumer consumer) {
        consumers.add(consumer);
        start();
    }

    /** A stopped connection fetches nothing, so that it keeps nothing from others. */
    synchronized void start() {
        if (connection.isStarted()) {
            consumers.forEach(consumer -> consumer.subscription.flow());
            notifyAll();
        }
    }

    synchronized boolean hasConsumerOf(Place place) {
        return consumers.stream().anyMatch(consumer -> consumer.place.equals(place));
    }

    boolean isListenerThread() {
        return listenerThread == Thread.currentThread();
    }

    synchronized void listen(TenureConsumer consumer, MessageListener listener) {
        consumer.listener = listener;
        if (listener != null && listenerThread == null && !isClosed) {
            listenerThread = new Thread(this::dispatch, "tenure-jms-listener");
            // A program whose main method has set a listener and returned is still at work.
            listenerThread.setDaemon(false);
            listenerThread.start();
        }
        notifyAll();
    }

    /** Asks the broker before {@code receiveNoWait} says that there is nothing. */
    void catchUp(TenureConsumer consumer) {
        if (connection.isStarted()) {
            consumer.subscription.catchUp(connection.settings.deadline().within(CATCH_UP_MILLIS));
        }
    }

    /** What {@code extraction} makes of the next message, or null at the deadline or once the consumer is closed. */
    <T> T receive(TenureConsumer consumer, Deadline deadline, TenureConsumer.Extraction<T> extraction)
            throws JMSException {
        Delivery delivery = take(consumer, deadline);
        if (delivery == null) {
            return null;
        }
        try {
            T result = extraction.from(consumer.open(delivery));
            acknowledgeAutomatically();
            return result;
        } catch (MessageFormatException e) {
            if (session.isAutomatic()) {
                takeUnsettled().forEach(consumer.subscription::putBack);
            }
            throw e;
        } finally {
            rest();
        }
    }

    synchronized List<Delivery> takeUnsettled() {
        List<Delivery> taken = unsettled;
        unsettled = new ArrayList<>();
        return taken;
    }

    /** Acknowledges all that the program has seen. */
    void acknowledge() throws JMSException {
        Deadline deadline = connection.settings.deadline();
        Map<Channel, Operation> acknowledgements = new HashMap<>();
        byChannel(takeUnsettled())
                .forEach((channel, deliveries) ->
                        acknowledgements.put(channel, channel.submit(Operation.settle(Verdict.ACK, deliveries))));
        for (Map.Entry<Channel, Operation> entry : acknowledgements.entrySet()) {
            if (session.mode == Session.DUPS_OK_ACKNOWLEDGE) {
                entry.getKey().awaitRoom(deadline);
            } else {
                entry.getKey().awaitKeeping(entry.getValue(), deadline);
            }
        }
    }

    void giveBack(List<Delivery> failed, Deadline deadline) {
        byChannel(failed)
                .forEach((channel, deliveries) ->
                        channel.giveBack(deliveries, connection.settings.redelivery(), deadline));
        wake();
    }

    /** Waits until no other thread is handing a message to the program. */
    synchronized void awaitIdle() {
        Deadline.never()
                .patient()
                .await(this, () -> working.keySet().stream().allMatch(Thread.currentThread()::equals));
    }

    void close(TenureConsumer consumer, Deadline deadline) {
        synchronized (this) {
            consumer.isClosed = true;
            notifyAll();
            Thread self = Thread.currentThread();
            Deadline.never()
                    .patient()
                    .await(this, () -> working.get(self) == consumer || !working.containsValue(consumer));
            consumers.remove(consumer);
        }
        consumer.subscription.close(deadline);
    }

    /** Hands the program nothing more, and waits for what it is being handed. */
    void stop() {
        synchronized (this) {
            isClosed = true;
            notifyAll();
            awaitIdle();
        }
        Threads.join(listenerThread);
    }

    void close(Deadline deadline) {
        List<TenureConsumer> open;
        synchronized (this) {
            open = List.copyOf(consumers);
        }
        open.forEach(consumer -> close(consumer, deadline));
    }

    private synchronized Delivery take(TenureConsumer consumer, Deadline deadline) throws JMSException {
        while (!isClosed && !consumer.isClosed) {
            Delivery delivery = poll(consumer);
            if (delivery != null) {
                return delivery;
            } else if (!deadline.pause(this)) {
                if (Thread.currentThread().isInterrupted()) {
                    throw new JMSException("the thread was interrupted", "interrupted");
                }
                break;
            }
        }
        return null;
    }

    private Delivery poll(TenureConsumer consumer) throws JMSException {
        Delivery delivery = connection.isStarted() ? consumer.subscription.poll() : null;
        if (delivery != null) {
            unsettled.add(delivery);
            working.put(Thread.currentThread(), consumer);
        }
        return delivery;
    }

    private synchronized void rest() {
        working.remove(Thread.currentThread());
        notifyAll();
    }

    /** The program has the message by now. If this fails it comes again, marked as redelivered. */
    private void acknowledgeAutomatically() {
        try {
            if (session.isAutomatic()) {
                acknowledge();
            }
        } catch (JMSException e) {
            Channel.LOG.log(WARNING, "an acknowledgement is not confirmed: {0}", e.getMessage());
        }
    }

    private void dispatch() {
        for (Turn turn = nextTurn(); turn != null; turn = nextTurn()) {
            try {
                turn.listener().onMessage(turn.consumer().open(turn.delivery()));
                acknowledgeAutomatically();
            } catch (Throwable e) {
                Channel.LOG.log(WARNING, "a message listener failed", e);
                if (session.isAutomatic()) {
                    giveBack(takeUnsettled(), connection.settings.deadline());
                }
            } finally {
                rest();
            }
        }
    }

    private synchronized Turn nextTurn() {
        while (!isClosed) {
            // An interrupt that a listener has left behind is not for this thread.
            Thread.interrupted();
            for (int tried = 0; tried < consumers.size(); tried++) {
                nextListener = (nextListener + 1) % consumers.size();
                Turn turn = turnOf(consumers.get(nextListener));
                if (turn != null) {
                    return turn;
                }
            }
            Deadline.never().pause(this);
        }
        return null;
    }

    private Turn turnOf(TenureConsumer consumer) {
        try {
            Delivery delivery =
                    consumer.listener == null || consumer.isClosed || consumer.hasFailed ? null : poll(consumer);
            return delivery == null ? null : new Turn(consumer, consumer.listener, delivery);
        } catch (JMSException e) {
            consumer.hasFailed = true;
            Channel.LOG.log(WARNING, "the listener of {0} gets no more messages: {1}", consumer.place, e.getMessage());
            connection.report(e);
            return null;
        }
    }

    private static Map<Channel, List<Delivery>> byChannel(List<Delivery> deliveries) {
        Map<Channel, List<Delivery>> groups = new HashMap<>();
        deliveries.forEach(delivery -> groups.computeIfAbsent(delivery.channel(), channel -> new ArrayList<>())
                .add(delivery));
        return groups;
    }
}
