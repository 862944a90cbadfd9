package dev.tenure.jms.wire;

import jakarta.jms.JMSException;
import java.util.ArrayList;
import java.util.List;

/** The sends of an open transaction. No node hears of them before the commit, so no failure touches them. */
public final class Transaction {
    private static final int SENDS = 10_000;
    private static final int BYTES = 8 << 20;

    private final List<byte[]> sends = new ArrayList<>();
    private int bytes;

    /** An empty one. */
    public Transaction() {}

    /** Adds a send, or refuses it and stays as it was. */
    public void add(Posting posting) throws JMSException {
        int size = posting.checkedSize();
        if (sends.size() == SENDS || bytes + size > BYTES) {
            throw new Failure("too-large", "a transaction has at most 10,000 sends and 8 MiB").exception();
        }
        sends.add(posting.frame("transaction", Operation.TRANSACTION));
        bytes += size;
    }

    /** The operation that stores the sends and acknowledges {@code deliveries}, or does neither. */
    public Operation commit(List<Delivery> deliveries) {
        return Operation.commit(sends, bytes, deliveries);
    }
}
