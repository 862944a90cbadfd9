package dev.tenure.jms.wire;

import java.io.BufferedOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.net.InetSocketAddress;
import java.net.ProtocolException;
import java.net.Socket;
import java.util.List;
import javax.net.ssl.SSLParameters;
import javax.net.ssl.SSLSocket;

/** One connection to one node. One thread reads, one writes, and any may close it. */
final class Link implements AutoCloseable {
    private static final int CONNECT_MILLIS = 2000;
    private static final int OPEN_MILLIS = 5000;
    private static final int MISSED_HEART_BEATS = 3;

    private final Socket socket = new Socket();
    private final FrameReader reader = new FrameReader(this::read);
    private final Runnable beforeReading;
    private InputStream input;
    private OutputStream output;
    private Deadline deadline;
    private long silenceMillis = Long.MAX_VALUE;
    private long heartBeatMillis = Long.MAX_VALUE;

    /** {@code beforeReading} runs whenever all that has arrived is handled, so that a batch is one wake-up. */
    Link(Runnable beforeReading) {
        this.beforeReading = beforeReading;
    }

    /** Returns the node's CONNECTED or ERROR. */
    Frame connect(Address address, String group, Access access) throws IOException {
        InetSocketAddress resolved = new InetSocketAddress(address.host(), address.port());
        socket.setTcpNoDelay(true);
        socket.connect(resolved, CONNECT_MILLIS);
        socket.setSoTimeout(CONNECT_MILLIS);
        Socket stream = access.tls() == null ? socket : secure(address, access);
        input = stream.getInputStream();
        output = new BufferedOutputStream(stream.getOutputStream(), 64 << 10);
        write(List.of(new FrameBuilder("CONNECT")
                .header("accept-version", "1.2")
                .header("host", address.host())
                .header("heart-beat", access.heartBeat() + "," + access.heartBeat())
                .header("tenure-protocol", 1)
                .header("tenure-group", group)
                .header("login", access.user())
                .header("passcode", access.password())
                .end()));
        deadline = Deadline.in(CONNECT_MILLIS);
        Frame answer = next();
        if (!answer.command().equals("ERROR")) {
            if (!answer.command().equals("CONNECTED") || answer.header("tenure-protocol") == null) {
                throw new ProtocolException("the server is not a node of Tenure");
            }
            agree(answer.header("heart-beat"), access.heartBeat());
        }
        deadline = Deadline.in(OPEN_MILLIS);
        return answer;
    }

    /** From now on, only silence is a failure. */
    void opened() {
        deadline = Deadline.never();
    }

    long heartBeatMillis() {
        return heartBeatMillis;
    }

    Frame next() throws IOException {
        Frame frame;
        do {
            frame = reader.next();
        } while (frame == null);
        return frame;
    }

    /** Writes {@code frames}, or a heart-beat if there are none. */
    void write(List<byte[]> frames) throws IOException {
        if (frames.isEmpty()) {
            output.write('\n');
        }
        for (byte[] frame : frames) {
            output.write(frame);
        }
        output.flush();
    }

    boolean isClosed() {
        return socket.isClosed();
    }

    /** Closes the socket under TLS, whose own closing would wait for a frozen node. */
    @Override
    public void close() {
        try {
            socket.close();
        } catch (IOException e) {
            Channel.LOG.log(System.Logger.Level.DEBUG, "closing a socket failed", e);
        }
    }

    private Socket secure(Address address, Access access) throws IOException {
        SSLSocket secured = (SSLSocket) access.tls().createSocket(socket, address.host(), address.port(), true);
        SSLParameters parameters = secured.getSSLParameters();
        parameters.setEndpointIdentificationAlgorithm("HTTPS");
        secured.setSSLParameters(parameters);
        secured.startHandshake();
        return secured;
    }

    private void agree(String offer, int own) throws ProtocolException {
        String[] intervals = (offer == null ? "0,0" : offer).split(",");
        if (intervals.length != 2) {
            throw new ProtocolException("the node's heart-beat header is not two numbers");
        }
        long theirs = Math.min(Integer.MAX_VALUE, Frame.parse(intervals[0]));
        long wanted = Frame.parse(intervals[1]);
        if (theirs > 0) {
            silenceMillis = MISSED_HEART_BEATS * Math.max(own, theirs);
        }
        if (wanted > 0) {
            heartBeatMillis = Math.max(own, wanted);
        }
    }

    private int read(byte[] into, int offset, int length) throws IOException {
        beforeReading.run();
        socket.setSoTimeout((int) Math.min(silenceMillis, deadline.socketTimeout()));
        return input.read(into, offset, length);
    }
}
