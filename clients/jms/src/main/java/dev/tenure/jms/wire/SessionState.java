package dev.tenure.jms.wire;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.net.ProtocolException;
import java.security.SecureRandom;
import java.util.ArrayDeque;
import java.util.HexFormat;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;

/**
 * The client's half of the protocol, without I/O, threads or clocks. It numbers operations,
 * remembers what is unanswered and what it holds, and says all that again over each new link.
 */
final class SessionState {
    private static final int WINDOW_OPERATIONS = 8192;
    private static final int WINDOW_BYTES = 2 << 20;
    private static final SecureRandom RANDOM = new SecureRandom();

    private enum Phase {
        DOWN,
        FRESH,
        OPENING,
        OPEN,
        CLOSING,
        OVER
    }

    /** Those that are confirmed and have not ended. */
    final Map<Long, Subscription> subscriptions = new LinkedHashMap<>();

    final Set<String> temporaries = new LinkedHashSet<>();

    private final String id;
    private final Map<String, Delivery> held = new LinkedHashMap<>();
    /** The unanswered operations that this link has had, and those that it has not. */
    private final ArrayDeque<Operation> told = new ArrayDeque<>();

    private final ArrayDeque<Operation> untold = new ArrayDeque<>();
    private long toldBytes;
    private long pendingBytes;
    private long attempt;
    private long heard;
    private long sent;
    private Phase phase = Phase.DOWN;
    private boolean isParting;
    private Failure ending;

    SessionState() {
        byte[] bits = new byte[16];
        RANDOM.nextBytes(bits);
        id = HexFormat.of().formatHex(bits);
    }

    static FrameBuilder creation(String queue) {
        return FrameBuilder.send("/tenure/create").header("tenure-queue", queue);
    }

    boolean isOpen() {
        return phase == Phase.OPEN || phase == Phase.CLOSING;
    }

    boolean isSettled() {
        return told.isEmpty() && untold.isEmpty();
    }

    boolean hasRoom() {
        return told.size() + untold.size() < WINDOW_OPERATIONS && pendingBytes < WINDOW_BYTES;
    }

    /** Why the session is over, or null. */
    Failure ending() {
        return ending;
    }

    void submit(Operation operation) {
        if (ending != null) {
            answer(operation, ending);
            return;
        }
        operation.assign(heard + told.size() + untold.size() + 1);
        untold.add(operation);
        pendingBytes += operation.weight;
    }

    /** Takes back an operation, if no node can have seen it and its number would leave no gap. */
    boolean withdraw(Operation operation) {
        if (operation.number <= sent || untold.peekLast() != operation) {
            return false;
        }
        pendingBytes -= untold.removeLast().weight;
        return true;
    }

    /** Ends the session once its operations are answered. */
    void close() {
        isParting = true;
    }

    void handleConnected() {
        if (ending == null) {
            phase = Phase.FRESH;
        }
    }

    void handleDisconnected() {
        if (phase == Phase.CLOSING) {
            end(Failure.CLOSED);
        } else if (ending == null) {
            phase = Phase.DOWN;
        }
    }

    void handle(Frame frame) throws ProtocolException {
        if (ending != null) {
            return;
        }
        if (frame.command().equals("RECEIPT")) {
            if (frame.required("receipt-id").equals("close")) {
                end(Failure.CLOSED);
            } else {
                confirm(frame.number("receipt-id"), Failure.of(frame, "tenure-refusal"));
            }
        } else if (frame.command().equals("MESSAGE")) {
            if (frame.required("subscription").equals("tenure")) {
                notice(frame);
            } else {
                receive(frame);
            }
        }
    }

    /** Adds to {@code frames} whatever the link should now be sent, and says whether there is any. */
    boolean poll(List<byte[]> frames) {
        if (phase == Phase.FRESH) {
            open(frames);
        } else if (phase == Phase.OPEN) {
            for (Subscription subscription : subscriptions.values()) {
                byte[] credit = subscription.prefetch.tell(subscription.id);
                if (credit != null) {
                    frames.add(credit);
                }
            }
            while (!untold.isEmpty() && told.size() < WINDOW_OPERATIONS && toldBytes < WINDOW_BYTES) {
                Operation operation = untold.remove();
                told.add(operation);
                toldBytes += operation.weight;
                sent = Math.max(sent, operation.number);
                frames.addAll(operation.frames());
            }
            // The broker forgets a closed session, and could then answer nothing that was in doubt.
            if (isParting && isSettled()) {
                phase = Phase.CLOSING;
                frames.add(new FrameBuilder("DISCONNECT")
                        .header("receipt", "close")
                        .end());
            }
        }
        return !frames.isEmpty();
    }

    void end(Subscription subscription, Failure cause) {
        subscriptions.remove(subscription.id);
        subscription.isEnded = true;
        subscription.failure = cause;
    }

    void end(Failure cause) {
        if (ending != null) {
            return;
        }
        ending = cause;
        phase = Phase.OVER;
        Failure doubt =
                new Failure(Failure.IN_DOUBT, "the operation may or may not have been carried out: " + cause.text());
        told.forEach(operation -> answer(operation, doubt));
        untold.forEach(operation -> answer(operation, operation.number <= sent ? doubt : cause));
        told.clear();
        untold.clear();
        held.clear();
    }

    private void open(List<byte[]> frames) {
        while (!told.isEmpty()) {
            untold.addFirst(told.removeLast());
        }
        toldBytes = 0;
        untold.forEach(operation -> release(operation.disclaim()));
        for (Subscription subscription : subscriptions.values()) {
            subscription.prefetch.forgetTold();
            frames.add(subscription
                    .reading
                    .frame(subscription.id)
                    .header("tenure-after", subscription.after)
                    .end());
        }
        temporaries.forEach(queue -> frames.add(creation(queue).end()));
        StringBuilder claims = new StringBuilder();
        held.values()
                .forEach(it -> claims.append(it.subscription.id)
                        .append(' ')
                        .append(it.ack)
                        .append('\n'));
        frames.add(FrameBuilder.send("/tenure/open")
                .header("tenure-session", id)
                .header("tenure-attempt", ++attempt)
                .header("tenure-heard", heard)
                .header("tenure-sent", sent)
                .end(claims.toString().getBytes(UTF_8)));
        phase = Phase.OPENING;
    }

    private void confirm(long number, Failure refusal) {
        if (number > heard + told.size()) {
            end(new Failure("violation", "the node answered an operation that it was not sent"));
            return;
        }
        while (heard < number) {
            Operation operation = told.remove();
            heard++;
            toldBytes -= operation.weight;
            pendingBytes -= operation.weight;
            release(operation.settled);
            answer(operation, heard == number ? refusal : null);
            if (operation.failure == null) {
                operation.effect.accept(this);
            }
        }
    }

    private static void answer(Operation operation, Failure failure) {
        operation.isAnswered = true;
        operation.failure = failure;
    }

    private void release(List<Delivery> deliveries) {
        deliveries.forEach(delivery -> held.remove(delivery.ack, delivery));
    }

    private void notice(Frame frame) throws ProtocolException {
        String kind = frame.required("tenure-notice");
        if (kind.equals("opened")) {
            new String(frame.body(), UTF_8)
                    .lines()
                    .map(held::remove)
                    .filter(it -> it != null)
                    .forEach(delivery -> delivery.isRevoked = true);
            for (Subscription subscription : subscriptions.values()) {
                subscription.prefetch.dropRevoked();
                subscription.refill(false);
            }
            if (phase == Phase.OPENING) {
                phase = Phase.OPEN;
            }
        } else if (kind.equals("ended")) {
            Subscription subscription = subscriptions.get(frame.number("id"));
            if (subscription != null) {
                end(subscription, Failure.of(frame, "tenure-refusal"));
            }
        }
    }

    private void receive(Frame frame) throws ProtocolException {
        Subscription subscription = subscriptions.get(frame.number("subscription"));
        if (subscription == null) {
            throw new ProtocolException("a message came for no subscription");
        }
        Delivery delivery = new Delivery(subscription, frame);
        subscription.prefetch.add(delivery);
        if (subscription.reading.browser()) {
            subscription.after = delivery.messageId();
        } else {
            held.put(delivery.ack, delivery);
        }
    }
}
