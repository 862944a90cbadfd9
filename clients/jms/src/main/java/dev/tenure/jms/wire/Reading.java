package dev.tenure.jms.wire;

/**
 * What a subscription reads, and how.
 *
 * @param selector may be null
 * @param name the name of a topic's subscription, or null
 */
public record Reading(
        String destination, String selector, String name, boolean durable, boolean shared, boolean browser) {

    /** Reads a topic through a subscription with a name. */
    public static Reading named(String topic, String selector, String name, boolean durable, boolean shared) {
        return new Reading(topic, selector, name, durable, shared, false);
    }

    /** Is shown a queue's messages, and holds none. */
    public static Reading browse(String queue, String selector) {
        return new Reading(queue, selector, null, false, false, true);
    }

    FrameBuilder frame(long id) {
        return new FrameBuilder("SUBSCRIBE")
                .header("id", id)
                .header("destination", destination)
                .header("selector", selector)
                .header("tenure-name", name)
                .flag("tenure-durable", durable)
                .flag("tenure-shared", shared)
                .flag("browser", browser);
    }
}
