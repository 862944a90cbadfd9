package dev.tenure.jms;

import dev.tenure.jms.wire.Channel;
import dev.tenure.jms.wire.Deadline;
import dev.tenure.jms.wire.Delivery;
import dev.tenure.jms.wire.Failure;
import dev.tenure.jms.wire.Operation;
import dev.tenure.jms.wire.Posting;
import dev.tenure.jms.wire.Transaction;
import jakarta.jms.CompletionListener;
import jakarta.jms.IllegalStateException;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.TransactionRolledBackException;
import java.util.Collection;
import java.util.HashSet;
import java.util.List;
import java.util.Set;

/** The sending half of a session, and its transaction. */
final class Outbox {
    private final TenureSession session;
    private final Settings settings;
    private final Completions completions = new Completions();
    private Transaction transaction = new Transaction();
    /** The group that the open transaction sends to, or null. */
    private String group;

    Outbox(TenureSession session, Settings settings) {
        this.session = session;
        this.settings = settings;
    }

    /** Without a {@code listener}, waits until the message is stored or part of the transaction. */
    void send(Place place, Posting posting, Message message, CompletionListener listener) throws JMSException {
        Deadline deadline = settings.deadline();
        if (listener != null) {
            completions.awaitRoom(deadline);
        }
        if (session.isTransacted()) {
            stage(place, posting);
            if (listener != null) {
                completions.add(() -> {}, posting.body().length, message, listener);
            }
            return;
        }
        Channel channel = session.channel(place.group);
        Operation operation = channel.submit(Operation.send(posting), deadline);
        if (listener == null) {
            channel.await(operation, deadline);
        } else {
            completions.add(() -> channel.await(operation, deadline), operation.weight(), message, listener);
        }
    }

    /** Commits the staged sends and the acknowledgement of {@code received}, or rolls both back. */
    void commit(List<Delivery> received) throws JMSException {
        Transaction staged;
        Set<String> groups = new HashSet<>();
        synchronized (this) {
            staged = transaction;
            if (group != null) {
                groups.add(group);
            }
            discard();
        }
        received.forEach(delivery -> groups.add(delivery.channel().group()));
        if (groups.size() > 1) {
            throw rollBack(received, otherGroup(groups));
        } else if (received.stream().anyMatch(Delivery::isRevoked)) {
            throw rollBack(received, new JMSException("the session was away too long to keep a message", "revoked"));
        } else if (!groups.isEmpty()) {
            try {
                session.channel(groups.iterator().next())
                        .call(staged.commit(received), settings.deadline().patient());
            } catch (JMSException e) {
                // A refused transaction has given its deliveries back already.
                boolean wasSent = !Failure.TIMED_OUT.equals(e.getErrorCode());
                throw Failure.IN_DOUBT.equals(e.getErrorCode()) ? e : rollBack(wasSent ? List.of() : received, e);
            }
        }
    }

    synchronized void discard() {
        transaction = new Transaction();
        group = null;
    }

    void checkNotCompleting() throws IllegalStateException {
        Errors.checkState(
                !completions.isOwnThread(), "a completion listener must not close, commit or roll back what called it");
    }

    void awaitCompletions() {
        completions.awaitAll();
    }

    void close() {
        completions.close();
        discard();
    }

    private synchronized void stage(Place place, Posting posting) throws JMSException {
        if (group != null && !group.equals(place.group)) {
            throw otherGroup(List.of(group, place.group));
        }
        transaction.add(posting);
        group = place.group;
    }

    private JMSException rollBack(List<Delivery> received, JMSException cause) {
        boolean hasTime = !Failure.TIMED_OUT.equals(cause.getErrorCode());
        session.inbox.giveBack(received, hasTime ? settings.deadline() : Deadline.in(0));
        String text = "the commit failed, and nothing of it was done: " + cause.getMessage();
        return Errors.causedBy(new TransactionRolledBackException(text, cause.getErrorCode()), cause);
    }

    private static JMSException otherGroup(Collection<String> groups) {
        return new JMSException("a transaction stays within one group, and this one has " + groups, "other-group");
    }
}
