package dev.tenure.jms;

import static jakarta.jms.Session.AUTO_ACKNOWLEDGE;
import static jakarta.jms.Session.CLIENT_ACKNOWLEDGE;
import static jakarta.jms.Session.DUPS_OK_ACKNOWLEDGE;
import static jakarta.jms.Session.SESSION_TRANSACTED;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import jakarta.jms.Connection;
import jakarta.jms.DeliveryMode;
import jakarta.jms.Destination;
import jakarta.jms.IllegalStateException;
import jakarta.jms.InvalidDestinationException;
import jakarta.jms.InvalidSelectorException;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.MessageProducer;
import jakarta.jms.Queue;
import jakarta.jms.QueueBrowser;
import jakarta.jms.ResourceAllocationException;
import jakarta.jms.Session;
import jakarta.jms.TemporaryQueue;
import jakarta.jms.TransactionRolledBackException;
import java.util.Arrays;
import java.util.Collections;
import java.util.Enumeration;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class QueuesTest extends OnOneNode {
    @ParameterizedTest
    @ValueSource(ints = {AUTO_ACKNOWLEDGE, DUPS_OK_ACKNOWLEDGE})
    void whatWasReceivedIsGoneAndWhatWasOnlyFetchedIsAsNew(int mode) throws JMSException {
        send(queue, "a", "b", "c", "d");
        try (Session other = connection.createSession(mode)) {
            expect(other.createConsumer(queue), "a", "b");
        }
        expectOnly("c", "d");
    }

    @Test
    void acknowledgeCoversAllThatWasReceivedAndRecoverTheRest() throws JMSException {
        send(queue, "a", "b", "c", "d", "e");
        Session other = connection.createSession(CLIENT_ACKNOWLEDGE);
        MessageConsumer consumer = other.createConsumer(queue);
        Message first = expect(consumer, "a");
        expect(consumer, "b");
        first.acknowledge();
        expect(consumer, "c", "d");
        other.recover();
        expect(consumer, "c#2").acknowledge();
        Message last = expect(consumer, "d#2");
        other.close();
        assertThrows(IllegalStateException.class, last::acknowledge);
        expectOnly("d#3", "e");
    }

    @Test
    void aTransactionIsAllOrNothing() throws JMSException {
        Session transacted = connection.createSession(SESSION_TRANSACTED);
        send(transacted, queue, "dropped");
        transacted.rollback();
        send(transacted, queue, "a", "b");
        expectOnly();
        transacted.commit();
        MessageConsumer consumer = transacted.createConsumer(queue);
        expect(consumer, "a");
        transacted.commit();
        expect(consumer, "b");
        send(transacted, queue, "dropped");
        transacted.close();
        expectOnly("b#2");
        assertThrows(IllegalStateException.class, session::commit);
    }

    @Test
    void aRollbackKeepsTheOrderWhileMessagesAreOnTheirWay() throws JMSException {
        Session transacted = connection.createSession(SESSION_TRANSACTED);
        send(transacted, queue, numbers(1500));
        transacted.commit();
        MessageConsumer consumer = transacted.createConsumer(queue);
        for (int number = 0; number < 600; number += 20) {
            for (String count : List.of("", "#2")) {
                transacted.rollback();
                for (int next = number; next < number + 20; next++) {
                    expect(consumer, next + count);
                }
            }
            transacted.commit();
        }
        // More than one frame acknowledges.
        expect(consumer, Arrays.copyOfRange(numbers(1500), 600, 1500));
        transacted.commit();
        transacted.close();
        expectOnly();
    }

    @Test
    void aConsumerThatIsClosedLeavesItsMessagesInTheTransaction() throws JMSException {
        Session transacted = connection.createSession(SESSION_TRANSACTED);
        send(queue, "a", "b");
        for (String expected : List.of("a", "a#2")) {
            transacted.rollback();
            try (MessageConsumer consumer = transacted.createConsumer(queue)) {
                expect(consumer, expected);
            }
        }
        try (MessageConsumer consumer = transacted.createConsumer(topic)) {
            send(topic, "copy");
            expect(consumer, "copy");
        }
        expectOnly("b");
        transacted.commit();
        transacted.close();
        expectOnly();
    }

    @Test
    void aTransactionStaysWithinItsLimitsAndItsGroup() throws JMSException {
        Session transacted = connection.createSession(SESSION_TRANSACTED);
        Queue elsewhere = session.createQueue(queue.getQueueName() + "@small");
        send(transacted, topic, "x".repeat(4 << 20));
        assertThrows(ResourceAllocationException.class, () -> send(transacted, topic, "x".repeat(4 << 20)));
        assertEquals(
                "other-group",
                assertThrows(JMSException.class, () -> send(transacted, elsewhere, "a"))
                        .getErrorCode());
        send(transacted, queue, "dropped");
        send(elsewhere, "a");
        MessageConsumer consumer = transacted.createConsumer(elsewhere);
        expect(consumer, "a");
        assertThrows(TransactionRolledBackException.class, transacted::commit);
        expect(consumer, "a#2");
        transacted.commit();
        expectOnly();
    }

    @ParameterizedTest
    @ValueSource(strings = {"immediate", "backoff"})
    void aListenerThatKeepsFailingSendsItsMessageToTheDeadLetters(String redelivery) throws Exception {
        BlockingQueue<String> seen = new LinkedBlockingQueue<>();
        connect("redelivery=" + redelivery)
                .createSession()
                .createConsumer(queue)
                .setMessageListener(message -> {
                    seen.add(describe(message));
                    throw new UnsupportedOperationException("thrown by the test");
                });
        send(queue, "poison");
        Message dead = expect(session.createConsumer(session.createQueue(queue.getQueueName() + ".dead")), "poison");
        assertEquals(List.of("poison", "poison#2", "poison#3"), List.copyOf(seen));
        assertEquals("/queue/" + queue.getQueueName(), dead.getStringProperty("original-destination"));
    }

    @Test
    void priorityDelayAndTimeToLiveAreHonoured() throws Exception {
        MessageProducer producer = session.createProducer(queue);
        Message brief = session.createTextMessage("expired");
        producer.send(brief, DeliveryMode.PERSISTENT, 9, 1);
        producer.send(session.createTextMessage("low"), DeliveryMode.PERSISTENT, 4, 0);
        producer.send(session.createTextMessage("high"), DeliveryMode.PERSISTENT, 8, 0);
        Nodes.await("it has expired", () -> System.currentTimeMillis() > brief.getJMSExpiration() + 50);
        expectOnly("high", "low");
        producer.setDeliveryDelay(400);
        producer.send(session.createTextMessage("late"));
        Message late = expect(session.createConsumer(queue), "late");
        assertEquals(late.getJMSTimestamp() + 400, late.getJMSDeliveryTime());
        assertTrue(System.currentTimeMillis() >= late.getJMSDeliveryTime() - 10);
    }

    @Test
    void aGroupsMessagesStayWithOneConsumerAndDuplicatesAreDropped() throws JMSException {
        MessageConsumer first = connection.createSession(CLIENT_ACKNOWLEDGE).createConsumer(queue);
        sendWith("a1", "JMSXGroupID", "a");
        expect(first, "a1");
        MessageConsumer second = session.createConsumer(queue);
        sendWith("a2", "JMSXGroupID", "a");
        sendWith("a3", "JMSXGroupID", "a");
        expect(first, "a2", "a3").acknowledge();
        first.close();
        second.close();
        sendWith("once", "_AMQ_DUPL_ID", "x");
        sendWith("twice", "_AMQ_DUPL_ID", "x");
        expectOnly("once");
    }

    @Test
    void aSelectorLeavesTheOthersInTheQueue() throws JMSException {
        sendWith("text", "priority", "7");
        sendWith("number", "priority", 7);
        try (MessageConsumer consumer = session.createConsumer(queue, "priority > 5 AND JMSPriority = 4")) {
            expect(consumer, "number");
        }
        for (String bad :
                List.of("a =", "a != 1", "(".repeat(100) + "a" + ")".repeat(100), "a".repeat(100_000), "a) OR (b")) {
            assertThrows(InvalidSelectorException.class, () -> session.createConsumer(queue, bad));
            assertThrows(InvalidSelectorException.class, () -> session.createConsumer(topic, bad, true));
            assertThrows(InvalidSelectorException.class, () -> session.createBrowser(queue, bad));
        }
        assertEquals(
                "the selector is not valid: LIMIT is out of place",
                assertThrows(InvalidSelectorException.class, () -> session.createConsumer(queue, "a = 1 LIMIT 1"))
                        .getMessage());
        expectOnly("text");
    }

    @Test
    void aBrowserShowsMessagesAndTakesNone() throws JMSException {
        QueueBrowser browser = connect("prefetch=4").createSession().createBrowser(queue);
        assertFalse(browser.getEnumeration().hasMoreElements());
        send(queue, numbers(20));
        sendWith("chosen", "n", 1);
        assertEquals(List.of("chosen"), browse(session.createBrowser(queue, "n = 1")));
        List<String> all = browse(browser);
        assertEquals(List.of(numbers(20)), all.subList(0, 20));
        assertTrue(browser.getEnumeration().hasMoreElements());
        browser.close();
        expectOnly(all.toArray(String[]::new));
    }

    @Test
    void aReplyComesBackOnATemporaryQueue() throws JMSException {
        Session maker = connection.createSession();
        TemporaryQueue replies = maker.createTemporaryQueue();
        maker.close();
        Message request = session.createTextMessage("question");
        request.setJMSReplyTo(replies);
        session.createProducer(queue).send(request);

        Session server = connect("").createSession();
        Destination replyTo = next(server.createConsumer(queue)).getJMSReplyTo();
        assertThrows(InvalidDestinationException.class, () -> server.createConsumer(replyTo));
        send(server, replyTo, "answer");
        try (MessageConsumer consumer = session.createConsumer(replies)) {
            expect(consumer, "answer");
            assertThrows(IllegalStateException.class, replies::delete);
        }
        replies.delete();
        assertThrows(InvalidDestinationException.class, () -> send(server, replyTo, "late"));
        Queue abandoned = server.createQueue(session.createTemporaryQueue().getQueueName());
        connection.close();
        assertThrows(InvalidDestinationException.class, () -> send(server, abandoned, "late"));
    }

    @ParameterizedTest
    @CsvSource({"'', 1, 3", "prefetch=0, 5, 0", "prefetch=4, 20, 4"})
    void aConsumerKeepsLittleFromTheOthers(String options, int taken, int mostKept) throws JMSException {
        send(queue, numbers(40));
        expect(connect(options).createSession().createConsumer(queue), numbers(taken));
        Connection stopped = connect("");
        stopped.stop();
        stopped.createSession().createConsumer(queue);
        MessageConsumer other = session.createConsumer(queue);
        for (int count = taken + mostKept; count < 40; count++) {
            next(other);
        }
    }

    @Test
    void receiveNoWaitAsksTheBroker() throws JMSException {
        try (MessageConsumer consumer = session.createConsumer(queue)) {
            assertNull(consumer.receiveNoWait());
            assertNull(consumer.receive(1));
        }
        send(queue, numbers(10));
        for (String expected : numbers(10)) {
            try (MessageConsumer consumer = session.createConsumer(queue)) {
                assertEquals(expected, describe(consumer.receiveNoWait()));
            }
        }
    }

    private void sendWith(String text, String name, Object value) throws JMSException {
        Message message = session.createTextMessage(text);
        message.setObjectProperty(name, value);
        session.createProducer(queue).send(message);
    }

    private static List<String> browse(QueueBrowser browser) throws JMSException {
        Enumeration<?> messages = browser.getEnumeration();
        return Collections.list(messages).stream()
                .map(message -> describe((Message) message))
                .toList();
    }
}
