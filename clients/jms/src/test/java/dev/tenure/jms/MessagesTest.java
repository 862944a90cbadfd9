package dev.tenure.jms;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import jakarta.jms.BytesMessage;
import jakarta.jms.DeliveryMode;
import jakarta.jms.InvalidDestinationException;
import jakarta.jms.JMSException;
import jakarta.jms.MapMessage;
import jakarta.jms.Message;
import jakarta.jms.MessageEOFException;
import jakarta.jms.MessageFormatException;
import jakarta.jms.MessageNotReadableException;
import jakarta.jms.MessageNotWriteableException;
import jakarta.jms.ObjectMessage;
import jakarta.jms.ResourceAllocationException;
import jakarta.jms.StreamMessage;
import jakarta.jms.TextMessage;
import java.io.Serializable;
import java.lang.reflect.Proxy;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Date;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;

class MessagesTest extends OnOneNode {
    record Order(String item, List<Integer> amounts) implements Serializable {}

    @Test
    void headersAreSetByTheSendAndArrive() throws JMSException {
        Message sent = session.createMessage();
        sent.setJMSCorrelationID("a:b\nc");
        sent.setJMSType("order");
        sent.setJMSReplyTo(topic);
        long before = System.currentTimeMillis();
        session.createProducer(null).send(queue, sent, DeliveryMode.NON_PERSISTENT, 7, 600_000);
        assertTrue(sent.getJMSMessageID().startsWith("ID:"));
        assertTrue(sent.getJMSTimestamp() >= before);
        for (Message message : List.of(sent, next(session.createConsumer(queue)))) {
            assertEquals(
                    List.of(sent.getJMSMessageID(), "a:b\nc", "order", topic, queue, DeliveryMode.NON_PERSISTENT, 7),
                    List.of(
                            message.getJMSMessageID(),
                            message.getJMSCorrelationID(),
                            message.getJMSType(),
                            message.getJMSReplyTo(),
                            message.getJMSDestination(),
                            message.getJMSDeliveryMode(),
                            message.getJMSPriority()));
            assertEquals(
                    List.of(sent.getJMSTimestamp(), sent.getJMSTimestamp(), sent.getJMSTimestamp() + 600_000),
                    List.of(message.getJMSTimestamp(), message.getJMSDeliveryTime(), message.getJMSExpiration()));
            assertFalse(message instanceof TextMessage || message instanceof BytesMessage);
        }
    }

    @Test
    void propertiesKeepTheirTypesWhateverTheirNames() throws JMSException {
        Map<String, Object> properties = new HashMap<>(Map.of(
                "flag",
                true,
                "tiny",
                (byte) -1,
                "small",
                (short) 2,
                "priority",
                70,
                "timestamp",
                Long.MIN_VALUE,
                "ratio",
                0.1f,
                "nan",
                Double.NaN,
                "destination",
                " é:\\\n",
                "type",
                "",
                "JMSXGroupID",
                "key"));
        properties.putAll(Map.of(
                "receipt", "9", "reply-to", "x", "tenure-text", "x", "dead-reason", "x", "a=b", 1, "JMSXGroupSeq", 2));
        properties.put("nothing", null);
        Message sent = session.createMessage();
        for (Map.Entry<String, Object> property : properties.entrySet()) {
            sent.setObjectProperty(property.getKey(), property.getValue());
        }
        Message received = roundTrip(sent);
        properties.put("JMSXDeliveryCount", 1);
        for (Message message : List.of(received, roundTrip(received))) {
            assertEquals(properties, ((TenureMessage) message).properties);
            assertNull(message.getJMSType());
        }
        assertThrows(MessageNotWriteableException.class, () -> received.setIntProperty("a", 1));
        received.clearProperties();
        received.setIntProperty("a", 1);
    }

    @Test
    void propertiesConvertAsTheSpecificationSays() throws JMSException {
        Message message = session.createMessage();
        message.setShortProperty("short", (short) 3);
        message.setStringProperty("text", "3");
        assertEquals(3L, message.getLongProperty("short"));
        assertEquals("3", message.getStringProperty("short"));
        assertEquals(3.0, message.getDoubleProperty("text"));
        assertFalse(message.getBooleanProperty("missing"));
        assertThrows(MessageFormatException.class, () -> message.getByteProperty("short"));
        assertThrows(MessageFormatException.class, () -> message.getDoubleProperty("short"));
        assertThrows(NumberFormatException.class, () -> message.getIntProperty("missing"));
        assertThrows(NullPointerException.class, () -> message.getFloatProperty("missing"));
        assertThrows(MessageFormatException.class, () -> message.setObjectProperty("a", 'c'));
        assertThrows(IllegalArgumentException.class, () -> message.setIntProperty("", 1));
    }

    @Test
    void anyTextArrivesAsText() throws JMSException {
        for (String text : Arrays.asList("", null, "a\0b", "größe 😀\r\n", "x".repeat(4 << 20))) {
            TextMessage received = (TextMessage) roundTrip(session.createTextMessage(text));
            assertEquals(text, received.getText());
            assertThrows(MessageNotWriteableException.class, () -> received.setText("other"));
        }
    }

    @Test
    void whatCannotTravelIsRefusedAndTheSessionGoesOn() throws JMSException {
        assertThrows(ResourceAllocationException.class, () -> send(queue, "x".repeat((4 << 20) + 1)));
        assertThrows(MessageFormatException.class, () -> send(queue, "half \ud83d"));
        for (List<String> property : List.of(
                List.of("a", "\0"),
                List.of("a", "x".repeat(64 << 10)),
                List.of("JMSXGroupID", "x".repeat(256)),
                List.of("AMQ_SCHEDULED_CRON", "* * * * *"),
                List.of("AMQ_SCHEDULED_DELAY", "soon"))) {
            Message message = session.createMessage();
            message.setStringProperty(property.get(0), property.get(1));
            assertThrows(JMSException.class, () -> session.createProducer(queue).send(message));
        }
        for (String name : Arrays.asList(
                null, "", "a.>", "a,b", " a", "a@", "a\nb", "é".repeat(128), "a?consumer.exclusive=true")) {
            assertThrows(InvalidDestinationException.class, () -> session.createQueue(name), name);
        }
        expectOnly();
    }

    @Test
    void bytesAreReadAsTheyWereWritten() throws JMSException {
        BytesMessage sent = session.createBytesMessage();
        sent.writeObject(-2);
        sent.writeUTF("é");
        sent.writeBytes(new byte[] {9, -1, 0, 9}, 1, 2);
        sent.setStringProperty("content-type", "text/plain");
        assertThrows(MessageNotReadableException.class, sent::readInt);
        BytesMessage received = (BytesMessage) roundTrip(sent);
        assertEquals(10, received.getBodyLength());
        assertEquals(-2, received.readInt());
        assertEquals("é", received.readUTF());
        assertThrows(MessageEOFException.class, received::readInt);
        assertEquals(255, received.readUnsignedByte());
        assertEquals(1, received.readBytes(new byte[4]));
        assertEquals(-1, received.readBytes(new byte[4]));
        assertEquals(10, received.getBody(byte[].class).length);
        assertThrows(MessageNotWriteableException.class, () -> received.writeInt(1));
    }

    @Test
    void mapsAndStreamsKeepEveryType() throws JMSException {
        List<Object> values = Arrays.asList(true, (byte) 1, (short) 2, 'é', 4, 5L, 6.5f, 7.5, "8", null);
        MapMessage map = session.createMapMessage();
        StreamMessage stream = session.createStreamMessage();
        for (Object value : values) {
            map.setObject("at " + value, value);
            stream.writeObject(value);
        }
        map.setBytes("bytes", new byte[] {1, 2});
        MapMessage receivedMap = (MapMessage) roundTrip(map);
        StreamMessage receivedStream = (StreamMessage) roundTrip(stream);
        assertThrows(MessageFormatException.class, receivedStream::readInt);
        for (Object value : values) {
            assertEquals(value, receivedMap.getObject("at " + value));
            assertEquals(value, receivedStream.readObject());
        }
        assertThrows(MessageEOFException.class, receivedStream::readObject);
        assertArrayEquals(new byte[] {1, 2}, receivedMap.getBytes("bytes"));
        assertEquals(11, receivedMap.getBody(Map.class).size());
        assertFalse(receivedStream.isBodyAssignableTo(Object.class));
    }

    @Test
    void aStreamsByteArrayIsReadInPieces() throws JMSException {
        StreamMessage stream = session.createStreamMessage();
        stream.writeBytes(new byte[4]);
        stream.writeBytes(new byte[3]);
        stream.writeBytes(new byte[0]);
        stream.writeObject(null);
        stream.reset();
        assertEquals(2, stream.readBytes(new byte[2]));
        assertThrows(MessageFormatException.class, stream::readObject);
        for (int count : new int[] {2, -1, 2, 1, 0, -1}) {
            assertEquals(count, stream.readBytes(new byte[2]));
        }
        assertThrows(MessageEOFException.class, stream::readObject);
    }

    @Test
    void anObjectIsDeserialisedOnlyFromAllowedClasses() throws JMSException {
        assertEquals(7L, ((ObjectMessage) roundTrip(session.createObjectMessage(7L))).getObject());
        Order order = new Order("tea", new ArrayList<>(List.of(1, 2)));
        ObjectMessage refused = (ObjectMessage) roundTrip(session.createObjectMessage(order));
        String cause =
                assertThrows(MessageFormatException.class, refused::getObject).getMessage();
        assertTrue(cause.contains("MessagesTest$Order is not in the URL's allowedClasses"), cause);

        session = connect("allowedClasses=dev.tenure.jms.*,java.util.ArrayList").createSession();
        assertEquals(order, roundTrip(refused).getBody(Order.class));
        Message smuggled = roundTrip(session.createObjectMessage(new ArrayList<>(List.of(new Date[] {new Date()}, 1))));
        assertThrows(MessageFormatException.class, () -> smuggled.getBody(Object.class));
    }

    @Test
    void anArrayLargerThanItsMessageIsNotAllocated() throws JMSException {
        byte[] body = TenureObjectMessage.of(new long[0]).encodeBody();
        ByteBuffer.wrap(body).putInt(body.length - Integer.BYTES, Integer.MAX_VALUE - 8);
        String cause = assertThrows(MessageFormatException.class, () -> new AllowedClasses("").read(body))
                .getMessage();
        assertTrue(cause.contains("larger than the message"), cause);
    }

    @Test
    void anotherProvidersMessageIsSent() throws JMSException {
        TextMessage behind = session.createTextMessage("foreign");
        behind.setIntProperty("n", 1);
        Message foreign = (Message) Proxy.newProxyInstance(
                getClass().getClassLoader(),
                new Class<?>[] {TextMessage.class},
                (proxy, method, arguments) -> method.invoke(behind, arguments));
        Message received = roundTrip(foreign);
        assertEquals(
                List.of("foreign", 1, foreign.getJMSMessageID()),
                List.of(describe(received), received.getObjectProperty("n"), received.getJMSMessageID()));
    }
}
