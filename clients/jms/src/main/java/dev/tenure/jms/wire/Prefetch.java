package dev.tenure.jms.wire;

import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.List;

/**
 * The deliveries that the program has not yet taken, and the credit that bounds them.
 *
 * <p>The window starts small and grows with each message taken. So a consumer that is made for one
 * message, as Spring's template makes them, keeps next to nothing from the others.
 */
final class Prefetch {
    private static final int FIRST_WINDOW = 2;
    private static final int BYTES = 4 << 20;

    private final ArrayDeque<Delivery> waiting = new ArrayDeque<>();
    private final int limit;
    private int window;
    private long waitingBytes;
    /** The credit that is unused, and how much of it this link has not been told. */
    private long messages;

    private long bytes;
    private long untoldMessages;
    private long untoldBytes;

    Prefetch(int limit) {
        this.limit = limit;
        window = Math.min(limit, FIRST_WINDOW);
    }

    void add(Delivery delivery) {
        waiting.add(delivery);
        waitingBytes += delivery.size;
        messages--;
        bytes -= delivery.size;
    }

    void putBack(Delivery delivery) {
        waiting.addFirst(delivery);
        waitingBytes += delivery.size;
    }

    Delivery peek() {
        return waiting.peek();
    }

    Delivery take() {
        Delivery delivery = waiting.poll();
        if (delivery != null) {
            waitingBytes -= delivery.size;
            window = Math.min(limit, window + 1);
        }
        return delivery;
    }

    List<Delivery> drain() {
        List<Delivery> all = new ArrayList<>(waiting);
        waiting.clear();
        waitingBytes = 0;
        return all;
    }

    void dropRevoked() {
        waiting.removeIf(Delivery::isRevoked);
        waitingBytes = waiting.stream().mapToLong(delivery -> delivery.size).sum();
    }

    /** Gives credit once half of the window is used, and says whether it did. */
    boolean refill(boolean isWanted) {
        int size = isWanted ? Math.max(1, window) : window;
        long moreMessages = Math.max(0, size - messages - waiting.size());
        long moreBytes = Math.max(0, BYTES - bytes - waitingBytes);
        if (2 * moreMessages < Math.max(1, size) && 2 * moreBytes < BYTES) {
            return false;
        }
        messages += moreMessages;
        bytes += moreBytes;
        untoldMessages += moreMessages;
        untoldBytes += moreBytes;
        return true;
    }

    /** A new link knows of no credit. */
    void forgetTold() {
        untoldMessages = messages;
        untoldBytes = bytes;
    }

    /** The frame that tells the link of more credit, or null. A debt stays, to be paid from later credit. */
    byte[] tell(long id) {
        long toldMessages = Math.max(0, untoldMessages);
        long toldBytes = Math.max(0, untoldBytes);
        if (toldMessages == 0 && toldBytes == 0) {
            return null;
        }
        untoldMessages -= toldMessages;
        untoldBytes -= toldBytes;
        return FrameBuilder.send("/tenure/credit")
                .header("id", id)
                .header("tenure-messages", toldMessages)
                .header("tenure-bytes", toldBytes)
                .end();
    }
}
