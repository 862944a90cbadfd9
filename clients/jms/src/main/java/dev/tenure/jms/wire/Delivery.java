package dev.tenure.jms.wire;

import java.net.ProtocolException;

/** One delivery of a message. Two may have one {@code ack}, so each is equal only to itself. */
public final class Delivery {
    final Subscription subscription;
    final String ack;
    final long size;
    volatile boolean isRevoked;

    private final Frame frame;
    private final String messageId;
    private final int count;
    private final int priority;
    private final long expires;
    private final long storedAt;
    private final long arrivedAt = System.currentTimeMillis();

    Delivery(Subscription subscription, Frame frame) throws ProtocolException {
        this.subscription = subscription;
        this.frame = frame;
        ack = frame.required("ack");
        size = frame.number("tenure-size");
        messageId = frame.required("message-id");
        count = (int) Math.min(Integer.MAX_VALUE, frame.number("JMSXDeliveryCount"));
        priority = (int) frame.number("priority", 4);
        expires = frame.number("expires", 0);
        storedAt = frame.number("timestamp", 0);
    }

    /** Its headers and body. */
    public Frame frame() {
        return frame;
    }

    /** The broker's id of the message. */
    public String messageId() {
        return messageId;
    }

    /** Which delivery of the message this is, from 1. */
    public int count() {
        return count;
    }

    /** From 0 to 9. */
    public int priority() {
        return priority;
    }

    /** Milliseconds since 1970, or 0. */
    public long expires() {
        return expires;
    }

    /** When it reached the broker, in milliseconds since 1970. */
    public long storedAt() {
        return storedAt;
    }

    /** Whether the broker has taken it back. */
    public boolean isRevoked() {
        return isRevoked;
    }

    /** The channel on which it is settled. */
    public Channel channel() {
        return subscription.channel;
    }

    /** One that seemed expired on arrival has not: the broker's clock decides. */
    boolean hasExpiredHere() {
        return expires > arrivedAt && expires <= System.currentTimeMillis();
    }
}
