package dev.tenure.jms.wire;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.Arrays;

/** Writes one frame. */
final class FrameBuilder {
    private final StringBuilder head = new StringBuilder(256);
    private final boolean escapes;

    FrameBuilder(String command) {
        head.append(command).append('\n');
        escapes = FrameReader.hasEscapes(command);
    }

    static FrameBuilder send(String destination) {
        return new FrameBuilder("SEND").header("destination", destination);
    }

    /** Adds a header, unless {@code value} is null. */
    FrameBuilder header(String name, String value) {
        if (value != null) {
            append(name).append(':');
            append(value).append('\n');
        }
        return this;
    }

    FrameBuilder header(String name, long value) {
        head.append(name).append(':').append(value).append('\n');
        return this;
    }

    FrameBuilder flag(String name, boolean isSet) {
        return header(name, isSet ? "true" : null);
    }

    byte[] end() {
        return (head + "\n\0").getBytes(UTF_8);
    }

    byte[] end(byte[] body) {
        return header("content-length", body.length).endWithText(body);
    }

    /** Ends it with a body that has no NUL. */
    byte[] endWithText(byte[] body) {
        byte[] start = head.append('\n').toString().getBytes(UTF_8);
        byte[] frame = Arrays.copyOf(start, start.length + body.length + 1);
        System.arraycopy(body, 0, frame, start.length, body.length);
        return frame;
    }

    private StringBuilder append(String text) {
        int from = 0;
        for (int at = 0; escapes && at < text.length(); at++) {
            int escape = FrameReader.ESCAPED.indexOf(text.charAt(at));
            if (escape >= 0) {
                head.append(text, from, at).append('\\').append(FrameReader.ESCAPES.charAt(escape));
                from = at + 1;
            }
        }
        return from == 0 ? head.append(text) : head.append(text, from, text.length());
    }
}
