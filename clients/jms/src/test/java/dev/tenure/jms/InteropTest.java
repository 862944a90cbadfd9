package dev.tenure.jms;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import jakarta.jms.BytesMessage;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.TextMessage;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class InteropTest extends OnOneNode {
    private static final byte[] BINARY = {0, -1, '\n', 0, 'a'};

    @Test
    void aStompClientReadsPlainHeadersAndBodies() throws Exception {
        TextMessage text = session.createTextMessage("größe");
        text.setIntProperty("count", 3);
        text.setJMSCorrelationID("c1");
        text.setJMSReplyTo(topic);
        BytesMessage bytes = session.createBytesMessage();
        bytes.writeBytes(BINARY);
        session.createProducer(queue).send(text);
        session.createProducer(queue).send(bytes);
        try (RawStomp stomp = new RawStomp(nodes.addresses.get(0))) {
            stomp.subscribe(queue);
            RawStomp.Reply first = stomp.read();
            assertEquals("größe", new String(first.body(), UTF_8));
            assertEquals(
                    Arrays.asList("3", "c1", "/topic/" + topic.getTopicName(), null),
                    Stream.of("count", "correlation-id", "reply-to", "content-length")
                            .map(first.headers()::get)
                            .toList());
            assertArrayEquals(BINARY, stomp.read().body());
        }
    }

    @Test
    void aStompClientsMessagesAreTextOrBytes() throws Exception {
        try (RawStomp stomp = new RawStomp(nodes.addresses.get(0))) {
            stomp.send(queue, "größe".getBytes(UTF_8), "count:3", "type:order", "reply-to:/queue/answers");
            stomp.send(
                    queue, "é".getBytes(ISO_8859_1), "content-length:1", "content-type:text/plain;charset=ISO-8859-1");
            stomp.send(queue, "{}".getBytes(UTF_8), "content-length:2", "content-type:application/json");
            stomp.send(queue, BINARY, "content-length:5");
            stomp.send(queue, BINARY, "content-length:5", "content-type:text/plain");
            stomp.send(
                    queue,
                    BINARY,
                    "content-length:5",
                    "JMS_TenureBody:map",
                    "JMS_TenureTypes:n=int,=,",
                    "n:x",
                    "JMSTimestamp:x");
        }
        MessageConsumer consumer = session.createConsumer(queue);
        Message first = expect(consumer, "größe");
        assertEquals(
                List.of(3, "order", session.createQueue("answers")),
                List.of(first.getIntProperty("count"), first.getJMSType(), first.getJMSReplyTo()));
        assertTrue(first.getJMSMessageID().startsWith("ID:") && first.getJMSTimestamp() > 0);
        expect(consumer, "é", "{}");
        for (int count = 0; count < 3; count++) {
            assertArrayEquals(BINARY, next(consumer).getBody(byte[].class));
        }
    }

    @Test
    void selectorsWorkBothWays() throws Exception {
        try (RawStomp stomp = new RawStomp(nodes.addresses.get(0))) {
            stomp.send(queue, "few".getBytes(UTF_8), "count:3");
            stomp.send(queue, "many".getBytes(UTF_8), "count:30");
            expect(session.createConsumer(queue, "count > 4"), "many");
            Message typed = session.createTextMessage("typed");
            typed.setDoubleProperty("count", -0.5);
            session.createProducer(queue).send(typed);
            stomp.subscribe(queue, "selector:count < 0");
            assertEquals("typed", new String(stomp.read().body(), UTF_8));
        }
    }

    @Test
    void theCommandLineSendsAndReceives() throws Exception {
        String servers = nodes.addresses.get(0);
        nodes.run("größe\ntwo\n", "queue", "send", queue.getQueueName(), "--servers", servers);
        expectOnly("größe", "two");
        send(queue, "größe");
        BytesMessage bytes = session.createBytesMessage();
        bytes.writeBytes("as bytes".getBytes(UTF_8));
        session.createProducer(queue).send(bytes);
        assertEquals(
                "größe\nas bytes\n",
                nodes.run("", "queue", "receive", queue.getQueueName(), "--count", "2", "--servers", servers));
    }

    @Test
    void theExampleInTheManualRuns(@TempDir Path folder) throws Exception {
        String manual = Files.readString(Path.of("../../docs/reference/jms.md"));
        Path source = Files.writeString(folder.resolve("Orders.java"), block(manual, "java"));
        String java = Path.of(System.getProperty("java.home"), "bin", "java").toString();
        ProcessBuilder example = new ProcessBuilder(
                java,
                "-XX:TieredStopAtLevel=1",
                "-cp",
                System.getProperty("java.class.path"),
                source.toString(),
                nodes.url(""));
        assertEquals(block(manual, "text"), Nodes.output(example, ""));
    }

    private static String block(String manual, String language) {
        int start = manual.indexOf("```" + language + "\n") + language.length() + 4;
        return manual.substring(start, manual.indexOf("```", start));
    }
}
