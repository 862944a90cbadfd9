package dev.tenure.jms.wire;

import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNotNull;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;

import dev.tenure.jms.Loopback;
import java.io.IOException;
import java.net.ServerSocket;
import java.net.Socket;
import java.net.SocketTimeoutException;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;

/** One of a script's three servers. It does nothing that a line does not tell it to. */
final class ScriptedServer {
    static final int PATIENCE_MILLIS = 30_000;
    static final int MOMENT_MILLIS = 100;

    private final ServerSocket listener = new ServerSocket(0, 50, Loopback.ownHost());
    private final BlockingQueue<Socket> waiting = new LinkedBlockingQueue<>();
    private Socket socket;
    private FrameReader reader;
    private boolean hasCredit;
    private boolean hasHeartBeat;
    private boolean isStopped;
    private boolean isOver;

    ScriptedServer() throws IOException {
        new Thread(this::listen, "scripted-server").start();
    }

    String address() {
        return listener.getInetAddress().getHostAddress() + ":" + listener.getLocalPort();
    }

    /** Takes the next connection, and returns its first frame. */
    Frame accept() throws Exception {
        cut();
        socket = waiting.poll(PATIENCE_MILLIS, TimeUnit.MILLISECONDS);
        assertNotNull(socket, "not dialled");
        socket.setSoTimeout(PATIENCE_MILLIS);
        socket.setTcpNoDelay(true);
        reader = new FrameReader(socket.getInputStream()::read);
        hasCredit = false;
        hasHeartBeat = false;
        return next();
    }

    Frame next() throws IOException {
        Frame frame = read();
        return frame == null ? next() : frame;
    }

    void awaitCredit() throws IOException {
        while (!hasCredit) {
            assertNull(read());
        }
    }

    void awaitHeartBeat() throws IOException {
        while (!hasHeartBeat) {
            assertNull(read());
        }
    }

    void expectNothing() throws IOException {
        socket.setSoTimeout(MOMENT_MILLIS);
        assertThrows(SocketTimeoutException.class, this::next);
        socket.setSoTimeout(PATIENCE_MILLIS);
    }

    void awaitEnd() {
        IOException end = assertThrows(IOException.class, () -> {
            while (true) {
                read();
            }
        });
        assertFalse(end instanceof SocketTimeoutException, "the client has stayed");
    }

    void expectNoConnection() throws InterruptedException {
        assertNull(waiting.poll(MOMENT_MILLIS, TimeUnit.MILLISECONDS), "dialled");
    }

    void send(byte[] frame) throws IOException {
        socket.getOutputStream().write(frame);
    }

    /** Reads what the client has sent first, or the kernel's reset could take the last frame from it. */
    void cut() throws IOException {
        if (socket != null && !socket.isClosed()) {
            socket.getInputStream().skipNBytes(socket.getInputStream().available());
            socket.close();
        }
    }

    synchronized void stop() throws IOException {
        isStopped = true;
        cut();
        for (Socket next = waiting.poll(); next != null; next = waiting.poll()) {
            next.close();
        }
    }

    /** From now on ends the session of whoever connects, so that the client has nothing to wait for. */
    synchronized void finish() throws IOException {
        isOver = true;
        stop();
    }

    void close() throws IOException {
        listener.close();
    }

    /** A frame, or null for credit or a heart-beat. */
    private Frame read() throws IOException {
        Frame frame = reader.next();
        if (frame == null) {
            hasHeartBeat = true;
        } else if ("/tenure/credit".equals(frame.header("destination"))) {
            hasCredit |= frame.number("tenure-messages") > 0;
            return null;
        }
        return frame;
    }

    private void listen() {
        while (!listener.isClosed()) {
            try {
                admit(listener.accept());
            } catch (IOException e) {
                // The script is over, or the client has left this connection.
            }
        }
    }

    private synchronized void admit(Socket next) throws IOException {
        if (!isStopped) {
            waiting.add(next);
            return;
        }
        try (next) {
            if (isOver) {
                new FrameReader(next.getInputStream()::read).next();
                next.getOutputStream()
                        .write(new FrameBuilder("ERROR")
                                .header("tenure-code", "superseded")
                                .end());
            }
        }
    }
}
