package dev.tenure.jms;

import dev.tenure.jms.wire.Posting;
import jakarta.jms.Destination;
import jakarta.jms.IllegalStateException;
import jakarta.jms.InvalidDestinationException;
import jakarta.jms.JMSException;
import jakarta.jms.Queue;
import jakarta.jms.TemporaryQueue;
import jakarta.jms.TemporaryTopic;
import jakarta.jms.Topic;
import java.io.Serializable;
import java.util.regex.Pattern;

/** A destination. Its name alone says which group it is in. */
abstract class Place implements Destination, Serializable {
    static final String DEFAULT_GROUP = "default";
    static final String TEMPORARY_QUEUE = "/remote-temp-queue/";
    static final String TEMPORARY_TOPIC = "jms.temporary.";

    private static final long serialVersionUID = 1;
    private static final String QUEUE = "/queue/";
    private static final String TOPIC = "/topic/";
    private static final Pattern NAME =
            Pattern.compile("(?!\\p{IsWhite_Space})[^*>,@\\p{Cc}]+(?<!\\p{IsWhite_Space})(@[\\w-]{1,64})?");

    /** As the protocol writes it. */
    final String address;

    final String group;
    /** The connection that made a temporary destination, if it is known here. */
    transient TenureConnection maker;

    private Place(String prefix, String name) throws JMSException {
        if (name == null || !NAME.matcher(name).matches()) {
            throw new InvalidDestinationException(
                    "'" + name + "' is not NAME or NAME@GROUP. A name is printable, and has"
                            + " no '*', '>' or ',': wildcards and lists of destinations are not supported");
        }
        int at = name.indexOf('@');
        String bare = at < 0 ? name : name.substring(0, at);
        if (Posting.checkedLength(bare) - (bare.endsWith(".dead") ? ".dead".length() : 0) > Posting.NAME_BYTES) {
            throw new InvalidDestinationException("a destination's name is at most 255 bytes");
        } else if (bare.contains("?consumer.")) {
            throw new InvalidDestinationException("ActiveMQ's destination options are not supported: " + name);
        }
        group = at < 0 ? DEFAULT_GROUP : name.substring(at + 1);
        address = prefix + (group.equals(DEFAULT_GROUP) ? bare : name);
    }

    static QueuePlace queue(String name) throws JMSException {
        boolean isTemporary = name != null && name.startsWith(TEMPORARY_QUEUE);
        return isTemporary
                ? new TemporaryQueuePlace(name.substring(TEMPORARY_QUEUE.length()))
                : new QueuePlace(QUEUE, name);
    }

    static TopicPlace topic(String name) throws JMSException {
        return name != null && name.startsWith(TEMPORARY_TOPIC) ? new TemporaryTopicPlace(name) : new TopicPlace(name);
    }

    /** Takes another provider's queue or topic by its name. */
    static Place of(Destination destination) throws JMSException {
        if (destination instanceof Place place) {
            return place;
        } else if (destination instanceof Queue queue) {
            return queue(queue.getQueueName());
        } else if (destination instanceof Topic topic) {
            return topic(topic.getTopicName());
        }
        throw new InvalidDestinationException("a destination is a queue or a topic, not " + destination);
    }

    /** What a {@code reply-to} header names, or null if that is no destination. */
    static Place parse(String address) {
        try {
            if (address.startsWith(TOPIC)) {
                return topic(address.substring(TOPIC.length()));
            }
            return queue(address.startsWith(QUEUE) ? address.substring(QUEUE.length()) : address);
        } catch (JMSException e) {
            return null;
        }
    }

    boolean isTemporary() {
        return this instanceof TemporaryQueue || this instanceof TemporaryTopic;
    }

    void deleteTemporary() throws JMSException {
        if (maker == null) {
            throw new IllegalStateException(
                    "a temporary destination is deleted through the object that its session made");
        }
        maker.temporaries.delete(this);
    }

    @Override
    public boolean equals(Object other) {
        return other instanceof Place place && address.equals(place.address);
    }

    @Override
    public int hashCode() {
        return address.hashCode();
    }

    @Override
    public String toString() {
        return address;
    }

    static class QueuePlace extends Place implements Queue {
        private static final long serialVersionUID = 1;

        private QueuePlace(String prefix, String name) throws JMSException {
            super(prefix, name);
        }

        @Override
        public String getQueueName() {
            return isTemporary() ? address : address.substring(QUEUE.length());
        }
    }

    static class TopicPlace extends Place implements Topic {
        private static final long serialVersionUID = 1;

        private TopicPlace(String name) throws JMSException {
            super(TOPIC, name);
        }

        @Override
        public String getTopicName() {
            return address.substring(TOPIC.length());
        }
    }

    static final class TemporaryQueuePlace extends QueuePlace implements TemporaryQueue {
        private static final long serialVersionUID = 1;

        TemporaryQueuePlace(String name) throws JMSException {
            super(TEMPORARY_QUEUE, name);
        }

        @Override
        public void delete() throws JMSException {
            deleteTemporary();
        }
    }

    static final class TemporaryTopicPlace extends TopicPlace implements TemporaryTopic {
        private static final long serialVersionUID = 1;

        TemporaryTopicPlace(String name) throws JMSException {
            super(name);
        }

        @Override
        public void delete() throws JMSException {
            deleteTemporary();
        }
    }
}
