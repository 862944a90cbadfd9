package dev.tenure.jms.wire;

import javax.net.ssl.SSLSocketFactory;

/**
 * How to connect to any node.
 *
 * @param user may be null, and so may {@code password}
 * @param tls null for plain TCP
 * @param heartBeat in milliseconds
 */
public record Access(String user, String password, SSLSocketFactory tls, int heartBeat) {
    /** The same, as another user. */
    public Access as(String otherUser, String otherPassword) {
        return new Access(otherUser, otherPassword, tls, heartBeat);
    }

    /** Whether the credentials fit in a CONNECT frame, which has no escapes. */
    public boolean isWritable() {
        return (user + password).chars().noneMatch(it -> it == 0 || it == '\n' || it == '\r');
    }

    @Override
    public String toString() {
        return "Access[user=" + user + "]";
    }
}
