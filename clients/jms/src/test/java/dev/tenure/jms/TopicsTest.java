package dev.tenure.jms;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;

import jakarta.jms.Connection;
import jakarta.jms.IllegalStateException;
import jakarta.jms.InvalidClientIDException;
import jakarta.jms.InvalidDestinationException;
import jakarta.jms.JMSException;
import jakarta.jms.MessageConsumer;
import jakarta.jms.Session;
import jakarta.jms.TemporaryTopic;
import jakarta.jms.Topic;
import java.util.ArrayList;
import java.util.List;
import java.util.UUID;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class TopicsTest extends OnOneNode {
    private final String name = UUID.randomUUID().toString();

    @Test
    void eachSubscriberGetsWhatItAsksFor() throws JMSException {
        send(topic, "before");
        MessageConsumer all = session.createConsumer(topic);
        MessageConsumer foreign = session.createConsumer(topic, "JMSPriority = 1 OR JMSPriority = 4", true);
        send(topic, "own");
        send(connect("").createSession(), topic, "other");
        expect(all, "own", "other");
        expect(foreign, "other");
        assertEquals("JMSPriority = 1 OR JMSPriority = 4", foreign.getMessageSelector());
    }

    @Test
    void aDurableSubscriptionCollectsUntilItIsRemoved() throws JMSException {
        assertThrows(IllegalStateException.class, () -> session.createDurableConsumer(topic, name));
        String id = "clientId=it's-" + name;
        try (Connection first = connect(id)) {
            first.createSession().createDurableConsumer(topic, "news", null, true);
        }
        send(topic, "kept");
        Session second = connect(id).createSession();
        send(second, topic, "local");
        send(topic, "next");
        try (MessageConsumer consumer = second.createDurableConsumer(topic, "news", null, true)) {
            expect(consumer, "kept", "next");
            assertEquals(
                    "in-use",
                    assertThrows(JMSException.class, () -> second.createDurableConsumer(topic, "news", null, true))
                            .getErrorCode());
            assertThrows(JMSException.class, () -> second.unsubscribe("news"));
        }
        send(topic, "dropped");
        second.unsubscribe("news");
        assertThrows(InvalidDestinationException.class, () -> second.unsubscribe("news"));
        MessageConsumer anew = second.createDurableConsumer(topic, "news", null, true);
        send(topic, "new");
        expect(anew, "new");
    }

    @Test
    void anotherSelectorReplacesADurableSubscription() throws JMSException {
        Topic elsewhere = session.createTopic(name + "@small");
        session.createSharedDurableConsumer(elsewhere, name).close();
        send(elsewhere, "dropped");
        try (MessageConsumer consumer = session.createSharedDurableConsumer(elsewhere, name, "TRUE")) {
            send(elsewhere, "new");
            expect(consumer, "new");
        }
        session.unsubscribe(name);
    }

    @ParameterizedTest
    @ValueSource(booleans = {false, true})
    void aSharedSubscriptionGivesEachMessageToOneConsumer(boolean durable) throws JMSException {
        List<MessageConsumer> consumers = new ArrayList<>();
        for (int count = 0; count < 2; count++) {
            Session own = connect("prefetch=0").createSession();
            consumers.add(
                    durable ? own.createSharedDurableConsumer(topic, name) : own.createSharedConsumer(topic, name));
        }
        send(topic, numbers(7));
        for (int number = 0; number < 6; number++) {
            expect(consumers.get(number % 2), Integer.toString(number));
        }
        for (MessageConsumer consumer : consumers) {
            consumer.close();
        }
        MessageConsumer later =
                durable ? session.createSharedDurableConsumer(topic, name) : session.createSharedConsumer(topic, name);
        send(topic, "new");
        expect(later, durable ? "6" : "new");
    }

    @Test
    void aClientIdHasOneConnectionAtATime() throws JMSException {
        assertThrows(IllegalStateException.class, () -> connection.setClientID(name));
        Connection holder = connect("clientId=" + name);
        assertThrows(InvalidClientIDException.class, () -> connect("clientId=" + name));
        try (Connection other = nodes.factory("").createConnection()) {
            assertThrows(InvalidClientIDException.class, () -> other.setClientID(""));
            assertThrows(InvalidClientIDException.class, () -> other.setClientID(name));
            holder.close();
            other.setClientID(name);
            assertEquals(name, other.getClientID());
        }
    }

    @Test
    void aTemporaryTopicIsReadOnlyByItsConnection() throws JMSException {
        TemporaryTopic temporary = session.createTemporaryTopic();
        Session other = connect("").createSession();
        assertThrows(InvalidDestinationException.class, () -> other.createConsumer(temporary));
        try (MessageConsumer consumer = session.createConsumer(temporary)) {
            send(other, temporary, "a");
            expect(consumer, "a");
        }
        temporary.delete();
        assertThrows(InvalidDestinationException.class, () -> send(temporary, "b"));
    }
}
