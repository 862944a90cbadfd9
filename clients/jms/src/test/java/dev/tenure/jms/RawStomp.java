package dev.tenure.jms;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertEquals;

import jakarta.jms.JMSException;
import jakarta.jms.Queue;
import java.io.BufferedInputStream;
import java.io.ByteArrayOutputStream;
import java.io.EOFException;
import java.io.IOException;
import java.io.InputStream;
import java.net.Socket;
import java.util.HashMap;
import java.util.Map;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** A stock STOMP client that shares no code with the provider. Headers are taken and given as they are on the wire. */
final class RawStomp implements AutoCloseable {
    record Reply(String command, Map<String, String> headers, byte[] body) {}

    private final Socket socket;
    private final InputStream in;
    private final Reply connected;

    RawStomp(String address, String... headers) throws IOException {
        socket = dial(address);
        socket.setSoTimeout(60_000);
        in = new BufferedInputStream(socket.getInputStream());
        write("CONNECT\naccept-version:1.2\nhost:test", new byte[0], headers);
        connected = read();
        assertEquals("CONNECTED", connected.command(), connected.toString());
    }

    static Socket dial(String address) throws IOException {
        return new Socket(Nodes.host(address), Integer.parseInt(address.substring(address.indexOf(':') + 1)));
    }

    /** What a node tells a resuming client of the cluster. */
    static Map<String, String> greeting(String address) throws IOException {
        try (RawStomp client = new RawStomp(address, "tenure-protocol:1", "tenure-group:default")) {
            return client.connected.headers();
        }
    }

    void send(Queue queue, byte[] body, String... headers) throws IOException, JMSException {
        write("SEND\nreceipt:sent\ndestination:/queue/" + queue.getQueueName(), body, headers);
        Reply reply = read();
        assertEquals("RECEIPT", reply.command(), reply.toString());
    }

    void subscribe(Queue queue, String... headers) throws IOException, JMSException {
        write("SUBSCRIBE\nid:0\ndestination:/queue/" + queue.getQueueName(), new byte[0], headers);
    }

    Reply read() throws IOException {
        String command = new String(until('\n'), UTF_8);
        Map<String, String> headers = new HashMap<>();
        for (byte[] line = until('\n'); line.length > 0; line = until('\n')) {
            String[] pair = new String(line, UTF_8).split(":", 2);
            headers.putIfAbsent(pair[0], pair[1]);
        }
        byte[] sized = in.readNBytes(Integer.parseInt(headers.getOrDefault("content-length", "0")));
        byte[] rest = until(0);
        return new Reply(command, headers, sized.length > 0 ? sized : rest);
    }

    @Override
    public void close() throws IOException {
        socket.close();
    }

    private void write(String start, byte[] body, String... headers) throws IOException {
        ByteArrayOutputStream frame = new ByteArrayOutputStream();
        frame.writeBytes(
                (Stream.of(headers).map(header -> "\n" + header).collect(Collectors.joining("", start, "\n\n")))
                        .getBytes(UTF_8));
        frame.writeBytes(body);
        frame.write(0);
        frame.writeTo(socket.getOutputStream());
    }

    private byte[] until(int delimiter) throws IOException {
        ByteArrayOutputStream bytes = new ByteArrayOutputStream();
        for (int next = in.read(); next != delimiter; next = in.read()) {
            if (next < 0) {
                throw new EOFException();
            }
            bytes.write(next);
        }
        return bytes.toByteArray();
    }
}
