package dev.tenure.jms.wire;

import java.net.ProtocolException;
import java.util.List;

/** A STOMP frame. */
public record Frame(String command, List<Header> headers, byte[] body) {
    /** A name and its value, without escapes. */
    public record Header(String name, String value) {}

    /** The first header called {@code name}, or null. */
    public String header(String name) {
        for (Header header : headers) {
            if (header.name().equals(name)) {
                return header.value();
            }
        }
        return null;
    }

    String required(String name) throws ProtocolException {
        String value = header(name);
        if (value == null) {
            throw new ProtocolException("a " + command + " frame has no " + name);
        }
        return value;
    }

    long number(String name) throws ProtocolException {
        return parse(required(name));
    }

    long number(String name, long otherwise) throws ProtocolException {
        return header(name) == null ? otherwise : number(name);
    }

    /** Reads a number of the protocol. One that is too large for Java means "never" or "no limit". */
    static long parse(String text) throws ProtocolException {
        try {
            long number = Long.parseUnsignedLong(text);
            return number < 0 ? Long.MAX_VALUE : number;
        } catch (NumberFormatException e) {
            throw new ProtocolException("a frame has " + text + " in place of a number");
        }
    }
}
