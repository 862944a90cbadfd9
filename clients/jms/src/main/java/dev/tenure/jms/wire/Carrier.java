package dev.tenure.jms.wire;

import static java.lang.System.Logger.Level.DEBUG;
import static java.lang.System.Logger.Level.INFO;

import java.io.IOException;
import java.security.cert.CertificateException;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Set;

/** The thread that dials for a channel and reads its links, each of which has a second thread that writes. */
final class Carrier implements Runnable {
    private static final long FIRST_PAUSE_MILLIS = 10;
    private static final long LONGEST_PAUSE_MILLIS = 1000;

    private enum Result {
        WAS_OPEN,
        FAILED,
        UNTRUSTED
    }

    private final Channel channel;
    private final SessionState state;
    private final Servers servers;
    private final Access access;
    private final Address firstChoice;
    /** The channel's monitor guards these two. */
    private Link link;

    private String trouble = "no node has answered yet";

    Carrier(Channel channel, SessionState state, Servers servers, Access access) {
        this.channel = channel;
        this.state = state;
        this.servers = servers;
        this.access = access;
        firstChoice = servers.choose();
    }

    /** What last went wrong. */
    String trouble() {
        return trouble;
    }

    /** Breaks off whatever is being waited for, once the session is over. */
    void cut() {
        if (link != null) {
            link.close();
        }
    }

    @Override
    public void run() {
        try {
            carry();
        } finally {
            channel.finish(new Failure("failed", "the thread that reads from the node has failed"));
        }
    }

    private void carry() {
        Set<Address> tried = new HashSet<>();
        Address failed = null;
        boolean areAllUntrusted = true;
        long pause = FIRST_PAUSE_MILLIS;
        for (Address next = firstChoice; !channel.isOver(); ) {
            Result result = use(next);
            areAllUntrusted &= result == Result.UNTRUSTED;
            if (result == Result.WAS_OPEN) {
                failed = next;
                tried.clear();
                pause = FIRST_PAUSE_MILLIS;
            } else {
                tried.add(next);
            }
            List<Address> order = servers.inOrder(channel.group(), failed);
            if (tried.containsAll(order)) {
                synchronized (channel) {
                    if (areAllUntrusted) {
                        state.end(new Failure("certificate", trouble));
                    }
                    Deadline.in(pause).await(channel, channel::isOver);
                }
                tried.clear();
                pause = Math.min(LONGEST_PAUSE_MILLIS, 2 * pause);
            }
            order.removeAll(tried);
            next = order.get(0);
        }
    }

    private Result use(Address address) {
        Link current = new Link(channel::wake);
        Thread writer = new Thread(() -> write(current), "tenure-jms-writer");
        writer.setDaemon(true);
        boolean wasOpen = false;
        try (current) {
            synchronized (channel) {
                if (channel.isOver()) {
                    return Result.FAILED;
                }
                link = current;
            }
            for (Frame frame = current.connect(address, channel.group(), access); ; frame = current.next()) {
                synchronized (channel) {
                    handle(frame, writer);
                    if (channel.isOver()) {
                        return Result.FAILED;
                    } else if (!wasOpen && state.isOpen()) {
                        wasOpen = true;
                        current.opened();
                    }
                }
            }
        } catch (IOException e) {
            synchronized (channel) {
                trouble = address + ": " + e;
                state.handleDisconnected();
            }
            if (!channel.isOver()) {
                Channel.LOG.log(wasOpen ? INFO : DEBUG, "trying another node after {0}: {1}", address, e);
            }
            Result failure = e.getCause() instanceof CertificateException ? Result.UNTRUSTED : Result.FAILED;
            return wasOpen ? Result.WAS_OPEN : failure;
        } finally {
            channel.wake();
            Threads.join(writer);
        }
    }

    private void handle(Frame frame, Thread writer) throws IOException {
        if (frame.command().equals("ERROR")) {
            Failure failure = Failure.of(frame, "tenure-code");
            if (failure == null || "true".equals(frame.header("tenure-retry"))) {
                throw new IOException(frame.header("message"));
            }
            state.end(failure);
        } else if (writer.getState() == Thread.State.NEW) {
            servers.learn(channel.group(), frame);
            state.handleConnected();
            writer.start();
        } else if ("servers".equals(frame.header("tenure-notice"))) {
            servers.learn(channel.group(), frame);
        } else {
            state.handle(frame);
        }
    }

    private void write(Link current) {
        List<byte[]> frames = new ArrayList<>();
        try {
            while (!current.isClosed()) {
                synchronized (channel) {
                    Deadline.in(current.heartBeatMillis())
                            .await(channel, () -> current.isClosed() || state.poll(frames));
                }
                current.write(frames);
                frames.clear();
            }
        } catch (IOException e) {
            // The reader meets the same failure, after whatever the node said last.
            Channel.LOG.log(DEBUG, "writing to a node failed", e);
        }
    }
}
