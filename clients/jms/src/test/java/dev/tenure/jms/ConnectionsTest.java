package dev.tenure.jms;

import static jakarta.jms.Session.AUTO_ACKNOWLEDGE;
import static jakarta.jms.Session.SESSION_TRANSACTED;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;

import jakarta.jms.CompletionListener;
import jakarta.jms.Connection;
import jakarta.jms.IllegalStateException;
import jakarta.jms.InvalidDestinationException;
import jakarta.jms.InvalidSelectorRuntimeException;
import jakarta.jms.JMSConsumer;
import jakarta.jms.JMSContext;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.MessageFormatRuntimeException;
import jakarta.jms.MessageProducer;
import jakarta.jms.Queue;
import jakarta.jms.QueueConnection;
import jakarta.jms.QueueRequestor;
import jakarta.jms.QueueSession;
import jakarta.jms.Session;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.function.Executable;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class ConnectionsTest extends OnOneNode {
    /** Puts the text of each completed message, or its exception, in {@code events}. */
    private record Recorder(BlockingQueue<Object> events) implements CompletionListener {
        @Override
        public void onCompletion(Message message) {
            events.add(describe(message));
        }

        @Override
        public void onException(Message message, Exception exception) {
            events.add(exception);
        }
    }

    private final BlockingQueue<Object> events = new LinkedBlockingQueue<>();

    @Test
    void stopWaitsForTheListenerAndHoldsBackTheRest() throws Exception {
        Semaphore mayReturn = new Semaphore(0);
        connection.createSession().createConsumer(queue).setMessageListener(message -> {
            events.add(describe(message));
            mayReturn.acquireUninterruptibly();
        });
        send(queue, "a", "b");
        assertEquals("a", next(events));
        Future<?> stopping = inBackground(() -> {
            connection.stop();
            return null;
        });
        Nodes.await("it is stopping", () -> !((TenureConnection) connection).isStarted());
        assertThrows(TimeoutException.class, () -> stopping.get(100, TimeUnit.MILLISECONDS));
        mayReturn.release(2);
        stopping.get();
        assertNull(events.poll(100, TimeUnit.MILLISECONDS));
        connection.start();
        assertEquals("b", next(events));
    }

    @Test
    void aListenerMayCloseItsConsumerButNotItsSession() throws Exception {
        Session own = connection.createSession();
        MessageConsumer consumer = own.createConsumer(queue);
        send(queue, "a", "b");
        consumer.setMessageListener(message -> {
            for (Executable call : List.<Executable>of(own::close, connection::stop, connection::close)) {
                assertThrows(IllegalStateException.class, call);
            }
            Errors.run(consumer::close);
            events.add(describe(message));
        });
        assertEquals("a", next(events));
        own.close();
        expectOnly("b");
    }

    @Test
    void closingEndsABlockedReceive() throws Exception {
        MessageConsumer consumer = session.createConsumer(queue);
        FutureTask<Message> receiving = new FutureTask<>(consumer::receive);
        Thread receiver = new Thread(receiving);
        receiver.start();
        Nodes.await("it blocks", () -> receiver.getState() == Thread.State.TIMED_WAITING);
        connection.close();
        assertNull(receiving.get());
        assertThrows(IllegalStateException.class, consumer::receive);
        assertThrows(IllegalStateException.class, session::createMessage);
        assertThrows(IllegalStateException.class, connection::createSession);
    }

    @ParameterizedTest
    @ValueSource(ints = {AUTO_ACKNOWLEDGE, SESSION_TRANSACTED})
    void asynchronousSendsCompleteInOrderBeforeAClose(int mode) throws Exception {
        Session own = connection.createSession(mode);
        MessageProducer producer = own.createProducer(queue);
        for (String text : numbers(50)) {
            producer.send(own.createTextMessage(text), new Recorder(events));
        }
        producer.close();
        assertEquals(List.of(numbers(50)), List.copyOf(events));
        if (own.getTransacted()) {
            own.commit();
        }
        expectOnly(numbers(50));
    }

    @Test
    void aRefusedAsynchronousSendTellsItsListener() throws Exception {
        session.createProducer(session.createQueue("/remote-temp-queue/gone"))
                .send(session.createMessage(), new Recorder(events));
        assertInstanceOf(InvalidDestinationException.class, next(events));
    }

    @Test
    void aFullQueueHoldsBackItsSenderAndNoOtherSession() throws Exception {
        Queue small = session.createQueue(queue.getQueueName() + "@small");
        Session own = connection.createSession();
        AtomicInteger accepted = new AtomicInteger();
        FutureTask<Void> sending = new FutureTask<>(() -> {
            for (; accepted.get() < 60; accepted.incrementAndGet()) {
                own.createProducer(small).send(own.createTextMessage("x".repeat(100_000)), new Recorder(events));
            }
            return null;
        });
        new Thread(sending).start();
        // The queue takes 5, and the window of 2 MiB 21.
        Nodes.await("the window is full", () -> accepted.get() >= 26);
        assertThrows(TimeoutException.class, () -> sending.get(200, TimeUnit.MILLISECONDS));
        assertEquals(26, accepted.get());
        MessageConsumer consumer = session.createConsumer(small);
        for (int count = 0; count < 60; count++) {
            next(consumer);
        }
        sending.get();
    }

    @Test
    void nothingIsLeftBehindByAClose() throws Exception {
        connection.close();
        long sockets = sockets();
        for (int round = 0; round < 5; round++) {
            try (Connection used = connect("clientId=" + UUID.randomUUID())) {
                Session own = used.createSession();
                own.createTemporaryQueue();
                own.createProducer(topic).send(own.createTextMessage("a"), new Recorder(events));
                own.createConsumer(own.createQueue("idle@small")).setMessageListener(events::add);
            }
            nodes.factory("").createConnection().close();
        }
        assertEquals(sockets, sockets());
        assertEquals(
                List.of(),
                Thread.getAllStackTraces().keySet().stream()
                        .filter(it -> it.getName().startsWith("tenure-jms"))
                        .toList());
    }

    @Test
    void theSimplifiedApiDoesTheSame() throws Exception {
        try (JMSContext context = nodes.factory("").createContext()) {
            context.setClientID(queue.getQueueName());
            context.createProducer()
                    .setProperty("n", 1)
                    .setJMSType("t")
                    .setPriority(5)
                    .send(queue, "text")
                    .send(queue, new byte[] {1})
                    .send(queue, Map.of("k", 2))
                    .send(queue, 3L);
            JMSConsumer consumer = context.createConsumer(queue, "n = 1 AND JMSType = 't' AND JMSPriority = 5");
            assertThrows(MessageFormatRuntimeException.class, () -> consumer.receiveBody(byte[].class));
            assertEquals("text", describe(consumer.receive()));
            assertArrayEquals(new byte[] {1}, consumer.receiveBody(byte[].class));
            assertEquals(Map.of("k", 2), consumer.receiveBody(Map.class, PATIENCE));
            assertEquals(3L, consumer.receiveBody(Long.class));
            assertThrows(InvalidSelectorRuntimeException.class, () -> context.createConsumer(queue, "="));
            try (JMSContext transacted = context.createContext(JMSContext.SESSION_TRANSACTED)) {
                transacted.createProducer().setAsync(new Recorder(events)).send(topic, "async");
                transacted.commit();
                assertEquals("async", events.poll());
            }
            context.createProducer().send(queue, "still open");
        }
        expectOnly("still open");
    }

    @Test
    void theOneSidedInterfacesWork() throws JMSException {
        try (QueueConnection queues = new TenureConnectionFactory(nodes.url("")).createQueueConnection()) {
            QueueSession own = queues.createQueueSession(false, AUTO_ACKNOWLEDGE);
            assertThrows(IllegalStateException.class, own::createTemporaryTopic);
            session.createConsumer(queue)
                    .setMessageListener(message -> Errors.run(() -> send(message.getJMSReplyTo(), "answer")));
            queues.start();
            assertEquals("answer", describe(new QueueRequestor(own, queue).request(own.createTextMessage("question"))));
        }
    }

    @Test
    void aGroupThatNobodyServesFailsAndTellsTheExceptionListener() throws Exception {
        connection.setExceptionListener(events::add);
        assertThrows(InvalidDestinationException.class, () -> send(session.createQueue("a@missing"), "a"));
        assertEquals("no-group", ((JMSException) next(events)).getErrorCode());
    }

    private static long sockets() throws IOException {
        try (Stream<Path> descriptors = Files.list(Path.of("/proc/self/fd"))) {
            return descriptors
                    .filter(descriptor -> {
                        try {
                            return Files.readSymbolicLink(descriptor).toString().startsWith("socket:");
                        } catch (IOException e) {
                            return false;
                        }
                    })
                    .count();
        }
    }
}
