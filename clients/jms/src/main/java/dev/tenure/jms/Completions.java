package dev.tenure.jms;

import static java.lang.System.Logger.Level.WARNING;

import dev.tenure.jms.wire.Channel;
import dev.tenure.jms.wire.Deadline;
import dev.tenure.jms.wire.Failure;
import dev.tenure.jms.wire.Threads;
import jakarta.jms.CompletionListener;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import java.util.ArrayDeque;

/** Tells the listeners of a session's asynchronous sends, in order, on one thread. It holds a bounded number. */
final class Completions {
    private static final int MOST_SENDS = 8192;
    private static final int MOST_BYTES = 2 << 20;

    /** {@code outcome} waits for the send, and throws if it has failed. */
    private record Send(Errors.Action outcome, int bytes, Message message, CompletionListener listener) {}

    private final ArrayDeque<Send> sends = new ArrayDeque<>();
    private long bytes;
    private boolean isClosed;
    private volatile Thread thread;

    boolean isOwnThread() {
        return thread == Thread.currentThread();
    }

    /** A listener that sends is never made to wait for itself. */
    synchronized void awaitRoom(Deadline deadline) throws JMSException {
        if (!isOwnThread() && !deadline.await(this, () -> sends.size() < MOST_SENDS && bytes < MOST_BYTES)) {
            throw new JMSException("nothing was sent: earlier sends have not completed in time", Failure.TIMED_OUT);
        }
    }

    synchronized void add(Errors.Action outcome, int size, Message message, CompletionListener listener) {
        sends.add(new Send(outcome, size, message, listener));
        bytes += size;
        if (thread == null) {
            thread = new Thread(this::run, "tenure-jms-completions");
            thread.setDaemon(true);
            thread.start();
        }
        notifyAll();
    }

    /** Each send has a deadline of its own, so this needs none. */
    synchronized void awaitAll() {
        Deadline.never().patient().await(this, sends::isEmpty);
    }

    void close() {
        synchronized (this) {
            isClosed = true;
            notifyAll();
        }
        Threads.join(thread);
    }

    private void run() {
        for (Send send = next(); send != null; send = next()) {
            try {
                complete(send);
            } catch (RuntimeException | Error e) {
                Channel.LOG.log(WARNING, "a completion listener failed", e);
            }
            synchronized (this) {
                bytes -= sends.remove().bytes();
                notifyAll();
            }
        }
    }

    private synchronized Send next() {
        Deadline.never().patient().await(this, () -> isClosed || !sends.isEmpty());
        if (sends.isEmpty()) {
            thread = null;
        }
        return sends.peek();
    }

    private static void complete(Send send) {
        try {
            send.outcome().run();
        } catch (JMSException e) {
            send.listener().onException(send.message(), e);
            return;
        }
        send.listener().onCompletion(send.message());
    }
}
