package dev.tenure.jms.wire;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.EOFException;
import java.io.IOException;
import java.net.ProtocolException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/** Reads frames, in bounded memory whatever the other side sends. */
final class FrameReader {
    static final String ESCAPED = ":\n\r\\";
    static final String ESCAPES = "cnr\\";

    private static final int HEAD_BYTES = 256 << 10;
    private static final int BODY_BYTES = 8 << 20;

    /** As {@link java.io.InputStream#read(byte[], int, int)}. */
    interface Source {
        int read(byte[] into, int offset, int length) throws IOException;
    }

    private final Source source;
    private byte[] buffer = new byte[32 << 10];
    private int start;
    private int end;
    /** How much more the current head, or body, may have. */
    private int allowance;

    FrameReader(Source source) {
        this.source = source;
    }

    static boolean hasEscapes(String command) {
        return !command.startsWith("CONNECT");
    }

    /** The next frame, or null for a heart-beat. */
    Frame next() throws IOException {
        allowance = HEAD_BYTES;
        String command = line();
        if (command.isEmpty()) {
            return null;
        }
        List<Frame.Header> headers = new ArrayList<>();
        String length = null;
        for (String line = line(); !line.isEmpty(); line = line()) {
            Frame.Header header = header(line, hasEscapes(command));
            headers.add(header);
            if (length == null && header.name().equals("content-length")) {
                length = header.value();
            }
        }
        allowance = BODY_BYTES;
        return new Frame(command, headers, body(length == null ? lengthBefore(0) : Frame.parse(length)));
    }

    private static Frame.Header header(String line, boolean escapes) throws ProtocolException {
        int colon = line.indexOf(':');
        if (colon < 0) {
            throw new ProtocolException("a header has no colon");
        }
        String name = line.substring(0, colon);
        String value = line.substring(colon + 1);
        return escapes ? new Frame.Header(unescape(name), unescape(value)) : new Frame.Header(name, value);
    }

    private static String unescape(String text) throws ProtocolException {
        int at = text.indexOf('\\');
        if (at < 0) {
            return text;
        }
        StringBuilder plain = new StringBuilder(text.length());
        int from = 0;
        for (; at >= 0; at = text.indexOf('\\', from)) {
            int escape = at + 1 < text.length() ? ESCAPES.indexOf(text.charAt(at + 1)) : -1;
            if (escape < 0) {
                throw new ProtocolException("a header has an unknown escape");
            }
            plain.append(text, from, at).append(ESCAPED.charAt(escape));
            from = at + 2;
        }
        return plain.append(text, from, text.length()).toString();
    }

    private String line() throws IOException {
        int length = lengthBefore('\n');
        boolean hasReturn = length > 0 && buffer[start + length - 1] == '\r';
        String line = new String(buffer, start, hasReturn ? length - 1 : length, UTF_8);
        start += length + 1;
        allowance -= length + 1;
        return line;
    }

    private int lengthBefore(int delimiter) throws IOException {
        for (int length = 0; length < allowance; length++) {
            if (start + length == end) {
                fill();
            }
            if (buffer[start + length] == delimiter) {
                return length;
            }
        }
        throw new ProtocolException("a frame is too long");
    }

    private byte[] body(long length) throws IOException {
        if (length > BODY_BYTES) {
            throw new ProtocolException("a frame's body is too long");
        }
        byte[] body = new byte[(int) length];
        for (int copied = 0; copied < body.length || start == end; ) {
            if (start == end) {
                fill();
            }
            int piece = Math.min(body.length - copied, end - start);
            System.arraycopy(buffer, start, body, copied, piece);
            start += piece;
            copied += piece;
        }
        if (buffer[start++] != 0) {
            throw new ProtocolException("a frame is longer than it says");
        }
        return body;
    }

    private void fill() throws IOException {
        System.arraycopy(buffer, start, buffer, 0, end - start);
        end -= start;
        start = 0;
        if (end == buffer.length) {
            buffer = Arrays.copyOf(buffer, 2 * end);
        }
        int count = source.read(buffer, end, buffer.length - end);
        if (count < 0) {
            throw new EOFException("the node closed the connection");
        }
        end += count;
    }
}
