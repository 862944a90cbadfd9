package dev.tenure.jms.wire;

import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Where a node listens. */
public record Address(String host, int port) {
    private static final int STOMP_PORT = 61613;
    private static final Pattern FORM = Pattern.compile("(?:\\[([0-9A-Za-z:.%]+)]|([\\w.-]+))(?::(\\d{1,5}))?");

    /** Reads {@code HOST}, {@code HOST:PORT} or {@code [IPV6]:PORT}. Returns null for anything else. */
    public static Address parse(String text) {
        Matcher parts = FORM.matcher(text == null ? "" : text.strip());
        if (!parts.matches()) {
            return null;
        }
        int port = parts.group(3) == null ? STOMP_PORT : Integer.parseInt(parts.group(3));
        return port < 1 || port > 65535 ? null : new Address(parts.group(parts.group(1) == null ? 2 : 1), port);
    }

    @Override
    public String toString() {
        return (host.contains(":") ? "[" + host + "]" : host) + ":" + port;
    }
}
