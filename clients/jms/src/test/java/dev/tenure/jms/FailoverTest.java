package dev.tenure.jms;

import static jakarta.jms.Session.SESSION_TRANSACTED;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;

import jakarta.jms.Connection;
import jakarta.jms.ConnectionFactory;
import jakarta.jms.InvalidClientIDException;
import jakarta.jms.MessageConsumer;
import jakarta.jms.Queue;
import jakarta.jms.Session;
import jakarta.jms.TextMessage;
import jakarta.jms.Topic;
import java.nio.file.Path;
import java.util.Collections;
import java.util.Enumeration;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.Future;
import java.util.concurrent.Semaphore;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicIntegerArray;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;
import org.springframework.jms.core.JmsTemplate;
import org.springframework.jms.listener.DefaultMessageListenerContainer;
import org.springframework.jms.listener.SessionAwareMessageListener;

/** Three nodes, which are killed under the program. */
class FailoverTest {
    private static final int MESSAGES = 100_000;
    private static final int BATCH = 100;
    /** The senders stay this close to the listeners, so that every kill meets both at work. */
    private static final int LEAD = 5000;

    private Nodes nodes;

    @BeforeEach
    void start(@TempDir Path folder) throws Exception {
        // On a busy machine, coming back can take a client longer than the default.
        nodes = new Nodes(folder, 3, "[queues.default]\nreplay_window = '15s'\n").startAll();
    }

    @AfterEach
    void stop() throws Exception {
        nodes.stop();
    }

    @Test
    void allThatAProgramHasOpenSurvives() throws Exception {
        String owner = nodes.settledOwner();
        try (Connection connection =
                new TenureConnectionFactory("tenure://" + owner + "?policy=first&clientId=one").createConnection()) {
            Session plain = connection.createSession();
            Session transacted = connection.createSession(SESSION_TRANSACTED);
            Queue jobs = plain.createQueue("jobs");
            Queue replies = plain.createTemporaryQueue();
            Topic news = plain.createTopic("news");
            MessageConsumer subscriber = plain.createConsumer(news);
            MessageConsumer worker = transacted.createConsumer(jobs);
            OnOneNode.send(plain, jobs, "a", "b");
            OnOneNode.send(plain, replies, OnOneNode.numbers(10));
            Enumeration<?> browsed = plain.createBrowser(replies).getEnumeration();
            browsed.nextElement();
            connection.start();
            OnOneNode.expect(worker, "a");
            OnOneNode.send(transacted, news, "a is done");
            try (MessageConsumer brief = transacted.createConsumer(news)) {
                OnOneNode.send(plain, news, "before");
                OnOneNode.expect(brief, "before");
            }

            nodes.kill(owner);

            OnOneNode.expect(worker, "b");
            transacted.commit();
            OnOneNode.expect(subscriber, "before", "a is done");
            assertEquals(9, Collections.list(browsed).size());
            OnOneNode.expect(plain.createConsumer(replies), OnOneNode.numbers(10));
            assertThrows(InvalidClientIDException.class, nodes.factory("clientId=one")::createConnection);
            transacted.close();
            assertFalse(plain.createBrowser(jobs).getEnumeration().hasMoreElements());
        }
    }

    @Test
    @Timeout(900)
    void springProcessesEachMessageOnceWhileEachNodeIsKilled() throws Exception {
        ConnectionFactory factory = nodes.factory("");
        AtomicIntegerArray processed = new AtomicIntegerArray(MESSAGES);
        AtomicInteger count = new AtomicInteger();
        Semaphore room = new Semaphore(LEAD);
        List<Throwable> errors = new CopyOnWriteArrayList<>();
        nodes.settledOwner();

        DefaultMessageListenerContainer container = new DefaultMessageListenerContainer();
        container.setConnectionFactory(factory);
        container.setDestinationName("orders");
        container.setSessionTransacted(true);
        container.setConcurrentConsumers(32);
        container.setErrorHandler(errors::add);
        container.setExceptionListener(errors::add);
        container.setMessageListener((SessionAwareMessageListener<TextMessage>) (message, session) -> {
            int number = Integer.parseInt(message.getText());
            if (number % BATCH == 0) {
                session.createProducer(session.createQueue("receipts")).send(message);
            }
            processed.incrementAndGet(number);
            count.incrementAndGet();
            room.release();
        });
        container.afterPropertiesSet();
        container.start();
        Future<?> sending = OnOneNode.inBackground(() -> send(factory, room));
        try {
            Set<String> spared = new HashSet<>(nodes.addresses);
            for (int quarter = 1; quarter <= 3; quarter++) {
                awaitProgress(count, MESSAGES * quarter / 4, sending, errors);
                String owner = nodes.settledOwner();
                String victim =
                        spared.contains(owner) ? owner : spared.iterator().next();
                spared.remove(victim);
                nodes.kill(victim);
                awaitProgress(count, Math.min(MESSAGES, count.get() + LEAD), sending, errors);
                nodes.start(victim);
            }
            awaitProgress(count, MESSAGES, sending, errors);
            sending.get();
        } finally {
            sending.cancel(true);
            container.shutdown();
        }
        assertEquals(List.of(), errors);
        assertEquals(
                List.of(),
                IntStream.range(0, MESSAGES)
                        .filter(number -> processed.get(number) != 1)
                        .boxed()
                        .limit(20)
                        .toList());
        JmsTemplate template = new JmsTemplate(factory);
        assertEquals(0, size(template, "orders"));
        assertEquals(MESSAGES / BATCH, size(template, "receipts"));
        template.setSessionTransacted(true);
        assertEquals(0, Integer.parseInt((String) template.receiveAndConvert("receipts")) % BATCH);
        assertEquals(MESSAGES / BATCH - 1, size(template, "receipts"));
    }

    /** One message in 500 goes by itself, and the others in transactions. Each call has a new connection. */
    private static Void send(ConnectionFactory factory, Semaphore room) throws InterruptedException {
        JmsTemplate plain = new JmsTemplate(factory);
        JmsTemplate transacted = new JmsTemplate(factory);
        transacted.setSessionTransacted(true);
        for (int start = 0; start < MESSAGES; start += 5 * BATCH) {
            int first = start;
            room.acquire(5 * BATCH);
            plain.convertAndSend("orders", Integer.toString(first));
            transacted.execute("orders", (session, producer) -> {
                for (int number = first + 1; number < first + 5 * BATCH; number++) {
                    producer.send(session.createTextMessage(Integer.toString(number)));
                    if ((number + 1) % BATCH == 0) {
                        session.commit();
                    }
                }
                return null;
            });
        }
        return null;
    }

    private static void awaitProgress(AtomicInteger count, int goal, Future<?> sending, List<Throwable> errors)
            throws Exception {
        while (count.get() < goal) {
            int before = count.get();
            Nodes.await("more than " + before + " messages are processed", () -> {
                if (sending.isDone()) {
                    sending.get();
                }
                assertEquals(List.of(), errors);
                return count.get() >= Math.min(goal, before + BATCH);
            });
        }
    }

    private static int size(JmsTemplate template, String queue) {
        return template.browse(queue, (session, browser) -> {
            Enumeration<?> messages = browser.getEnumeration();
            return Collections.list(messages).size();
        });
    }
}
