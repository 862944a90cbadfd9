package dev.tenure.jms.wire;

import jakarta.jms.JMSException;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Consumer;
import java.util.function.LongFunction;
import java.util.stream.Collectors;

/** Something that happens once. It is kept, with its frames, until it is answered. */
public final class Operation {
    static final String TRANSACTION = "t";

    private static final int IDS_IN_A_FRAME = 500;
    private static final int SETTLEMENT_WEIGHT = 32;

    final int weight;
    final List<Delivery> settled;
    /** Changes the session when the operation is done. */
    Consumer<SessionState> effect = state -> {};

    long number;
    boolean isAnswered;
    Failure failure;

    private final boolean isUnseen;
    private LongFunction<List<byte[]>> encoding;
    private List<byte[]> frames;

    private Operation(int bytes, List<Delivery> settled, boolean isUnseen, LongFunction<List<byte[]>> encoding) {
        this.weight = bytes + SETTLEMENT_WEIGHT * settled.size();
        this.settled = settled;
        this.isUnseen = isUnseen;
        this.encoding = encoding;
    }

    /** Stores a message. */
    public static Operation send(Posting posting) throws JMSException {
        return new Operation(
                posting.checkedSize(),
                List.of(),
                false,
                number -> List.of(posting.frame("receipt", Long.toString(number))));
    }

    /** Settles those of {@code deliveries} that are not revoked. */
    public static Operation settle(Verdict verdict, List<Delivery> deliveries) {
        List<Delivery> held =
                deliveries.stream().filter(delivery -> !delivery.isRevoked).toList();
        return new Operation(0, held, verdict == Verdict.UNSEEN, number -> settlements(verdict, held, number));
    }

    /** Makes a temporary queue, which ends with the session. */
    public static Operation create(String queue) {
        return plain(SessionState.creation(queue)).then(state -> state.temporaries.add(queue));
    }

    /** Removes a temporary queue. */
    public static Operation delete(String queue) {
        return plain(FrameBuilder.send("/tenure/delete").header("tenure-queue", queue))
                .then(state -> state.temporaries.remove(queue));
    }

    /** Removes a durable subscription. */
    public static Operation deleteSubscription(String name) {
        return plain(FrameBuilder.send("/tenure/delete").header("tenure-name", name));
    }

    static Operation commit(List<byte[]> sends, int bytes, List<Delivery> acknowledged) {
        return new Operation(bytes, acknowledged, false, number -> {
            List<byte[]> frames = new ArrayList<>();
            frames.add(
                    new FrameBuilder("BEGIN").header("transaction", TRANSACTION).end());
            frames.addAll(sends);
            for (int from = 0; from < acknowledged.size(); from += IDS_IN_A_FRAME) {
                frames.add(settlement(Verdict.ACK, acknowledged, from)
                        .header("transaction", TRANSACTION)
                        .end());
            }
            frames.add(new FrameBuilder("COMMIT")
                    .header("transaction", TRANSACTION)
                    .header("receipt", number)
                    .end());
            return frames;
        });
    }

    static Operation plain(FrameBuilder frame) {
        return new Operation(
                0,
                List.of(),
                false,
                number -> List.of(frame.header("receipt", number).end()));
    }

    /** What it counts for in the send window. */
    public int weight() {
        return weight;
    }

    Operation then(Consumer<SessionState> change) {
        effect = change;
        return this;
    }

    void assign(long assigned) {
        number = assigned;
        frames = encoding.apply(assigned);
        encoding = null;
    }

    List<byte[]> frames() {
        return frames;
    }

    /** At an opening, gives up the deliveries that go back to their queues by not being claimed. */
    List<Delivery> disclaim() {
        if (!isUnseen) {
            return List.of();
        }
        frames = settlements(Verdict.UNSEEN, List.of(), number);
        return settled;
    }

    private static List<byte[]> settlements(Verdict verdict, List<Delivery> deliveries, long number) {
        List<byte[]> frames = new ArrayList<>();
        int from = 0;
        for (; from + IDS_IN_A_FRAME < deliveries.size(); from += IDS_IN_A_FRAME) {
            frames.add(settlement(verdict, deliveries, from).end());
        }
        frames.add(
                settlement(verdict, deliveries, from).header("receipt", number).end());
        return frames;
    }

    private static FrameBuilder settlement(Verdict verdict, List<Delivery> deliveries, int from) {
        List<Delivery> part = deliveries.subList(from, Math.min(deliveries.size(), from + IDS_IN_A_FRAME));
        return verdict.frame().header("id", part.stream().map(it -> it.ack).collect(Collectors.joining(" ")));
    }
}
