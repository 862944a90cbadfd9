package dev.tenure.jms;

import dev.tenure.jms.wire.Delivery;
import dev.tenure.jms.wire.Frame;
import dev.tenure.jms.wire.Posting;
import jakarta.jms.DeliveryMode;
import jakarta.jms.JMSException;
import jakarta.jms.MessageFormatException;
import jakarta.jms.Topic;
import java.util.ArrayList;
import java.util.List;
import java.util.regex.Pattern;

/** Between messages and the frames that carry them. */
final class Codec {
    /** Who published a message to a topic, for {@code noLocal}. */
    static final String ORIGIN = "JMS_TenureOrigin";

    /** The kind of message, where the frame alone would say another. */
    private static final String KIND = "JMS_TenureBody";

    private static final Pattern TEXTUAL = Pattern.compile("(?i)^\\s*text/|[/+](json|xml)\\s*(;|$)|;\\s*charset=");

    private Codec() {}

    /** {@code message}, with the headers that a send has set, as it goes to {@code place}. */
    static Posting encode(TenureMessage message, Place place, long delay, String origin) throws JMSException {
        byte[] body = message.encodeBody();
        boolean isText = message.kind().equals("text") && hasNoNul(body);
        List<Frame.Header> headers = new ArrayList<>();
        add(headers, "JMSMessageID", message.getJMSMessageID());
        add(headers, "JMSTimestamp", message.getJMSTimestamp());
        add(headers, "JMSDeliveryTime", delay > 0 ? message.getJMSDeliveryTime() : null);
        add(headers, "JMSType", message.getJMSType());
        add(headers, "correlation-id", message.getJMSCorrelationID());
        add(headers, "reply-to", message.getJMSReplyTo() == null ? null : Place.of(message.getJMSReplyTo()).address);
        add(headers, ORIGIN, place instanceof Topic ? origin : null);
        String implied = impliedKind(isText, message.getStringProperty("content-type"));
        add(headers, KIND, implied.equals(message.kind()) ? null : message.kind());
        PropertyHeaders.write(message.properties, headers);
        return new Posting(
                place.address,
                message.getJMSDeliveryMode() == DeliveryMode.PERSISTENT,
                message.getJMSPriority(),
                message.getJMSExpiration(),
                delay,
                nonEmpty(message.getStringProperty(PropertyHeaders.GROUP)),
                nonEmpty(message.getStringProperty(PropertyHeaders.DUPLICATE_ID)),
                headers,
                isText,
                body);
    }

    /** Never fails, whatever another client has sent: a body that is not what it claims comes as bytes. */
    static TenureMessage decode(Delivery delivery, Place place, AllowedClasses allowed) {
        Frame frame = delivery.frame();
        TenureMessage message = withBody(frame, allowed);
        String id = frame.header("JMSMessageID");
        String type = frame.header("JMSType");
        String replyTo = frame.header("reply-to");
        message.setJMSMessageID(id == null ? "ID:" + delivery.messageId() : id);
        message.setJMSTimestamp(time(frame.header("JMSTimestamp"), delivery.storedAt()));
        long sentAt = message.getJMSTimestamp() == 0 ? delivery.storedAt() : message.getJMSTimestamp();
        message.setJMSDeliveryTime(time(frame.header("JMSDeliveryTime"), sentAt));
        message.setJMSType(type == null && frame.header(PropertyHeaders.TYPES) == null ? frame.header("type") : type);
        message.setJMSCorrelationID(frame.header("correlation-id"));
        message.setJMSReplyTo(replyTo == null ? null : Place.parse(replyTo));
        message.setJMSDestination(place);
        boolean isPersistent = !"false".equals(frame.header("persistent"));
        message.setJMSDeliveryMode(isPersistent ? DeliveryMode.PERSISTENT : DeliveryMode.NON_PERSISTENT);
        message.setJMSPriority(delivery.priority());
        message.setJMSExpiration(delivery.expires());
        message.setJMSRedelivered(delivery.count() > 1);
        PropertyHeaders.read(frame, message.properties);
        message.properties.put(PropertyHeaders.COUNT, delivery.count());
        return message;
    }

    private static TenureMessage withBody(Frame frame, AllowedClasses allowed) {
        String contentType = frame.header("content-type");
        String kind = frame.header(KIND);
        try {
            return switch (kind == null ? impliedKind(frame.header("content-length") == null, contentType) : kind) {
                case "none" -> new TenureMessage();
                case "null-text" -> new TenureTextMessage(null);
                case "text" -> TenureTextMessage.decode(frame.body(), contentType);
                case "map" -> TenureMapMessage.decode(frame.body());
                case "stream" -> new TenureStreamMessage(Entries.decode(frame.body()));
                case "object" -> new TenureObjectMessage(frame.body(), allowed);
                default -> new TenureBytesMessage(frame.body());
            };
        } catch (MessageFormatException e) {
            return new TenureBytesMessage(frame.body());
        }
    }

    private static String impliedKind(boolean lacksLength, String contentType) {
        return lacksLength
                        || (contentType != null && TEXTUAL.matcher(contentType).find())
                ? "text"
                : "bytes";
    }

    private static boolean hasNoNul(byte[] body) {
        for (byte one : body) {
            if (one == 0) {
                return false;
            }
        }
        return true;
    }

    private static void add(List<Frame.Header> headers, String name, Object value) {
        if (value != null) {
            headers.add(new Frame.Header(name, value.toString()));
        }
    }

    private static String nonEmpty(String text) {
        return text == null || text.isEmpty() ? null : text;
    }

    private static long time(String text, long otherwise) {
        try {
            return text == null ? otherwise : Long.parseLong(text);
        } catch (NumberFormatException e) {
            return otherwise;
        }
    }
}
