package dev.tenure.jms;

import dev.tenure.jms.wire.Frame;
import jakarta.jms.JMSException;
import jakarta.jms.MessageFormatException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;

/** How properties travel as plain headers. docs/reference/selectors.md has the rules, which the broker shares. */
final class PropertyHeaders {
    static final String TYPES = "JMS_TenureTypes";
    static final String GROUP = "JMSXGroupID";
    static final String COUNT = "JMSXDeliveryCount";
    static final String DUPLICATE_ID = "_AMQ_DUPL_ID";
    static final String DELAY = "AMQ_SCHEDULED_DELAY";

    private static final String SHELTER = "JMS_Tenure_";
    /** Properties that the protocol carries in its own way. */
    private static final Set<String> ACTED_ON = Set.of(GROUP, COUNT, DUPLICATE_ID, DELAY);

    private static final Set<String> UNSUPPORTED = Set.of(
            "AMQ_SCHEDULED_CRON",
            "AMQ_SCHEDULED_PERIOD",
            "AMQ_SCHEDULED_REPEAT",
            "AMQ_SCHEDULED_TIME",
            "_AMQ_SCHED_DELIVERY",
            "_AMQ_LVQ_NAME");
    /** Headers that are not properties. */
    private static final Set<String> RESERVED = Set.of(
            "destination",
            "content-length",
            "receipt",
            "transaction",
            "message-id",
            "subscription",
            "ack",
            "timestamp",
            "redelivered",
            "persistent",
            "priority",
            "expires",
            "delay",
            "browser",
            "transformation",
            "correlation-id",
            "reply-to",
            "JMSMessageID",
            "JMSTimestamp",
            "JMSType",
            "JMSDeliveryTime");
    /** Properties that only the broker may write under these names. */
    private static final Set<String> OF_DEAD_LETTERS =
            Set.of("original-destination", "original-subscription", "original-message-id", "dead-reason");

    private static final Map<Class<?>, String> TYPE_NAMES = Map.of(
            Boolean.class,
            "boolean",
            Byte.class,
            "byte",
            Short.class,
            "short",
            Integer.class,
            "int",
            Long.class,
            "long",
            Float.class,
            "float",
            Double.class,
            "double");

    private PropertyHeaders() {}

    static void write(Map<String, Object> properties, List<Frame.Header> headers) throws JMSException {
        int before = headers.size();
        List<String> types = new ArrayList<>();
        for (Map.Entry<String, Object> property : properties.entrySet()) {
            String name = property.getKey();
            Object value = property.getValue();
            if (UNSUPPORTED.contains(name)) {
                throw Errors.unsupported("the property " + name);
            } else if (ACTED_ON.contains(name)) {
                continue;
            } else if (name.contains(",")) {
                throw new MessageFormatException("a property's name has no comma: " + name);
            }
            if (!(value instanceof String)) {
                types.add(name + "=" + (value == null ? "null" : TYPE_NAMES.get(value.getClass())));
            }
            if (value != null) {
                boolean needsShelter = isReserved(name) || OF_DEAD_LETTERS.contains(name) || !name.equals(name.strip());
                headers.add(new Frame.Header(needsShelter ? SHELTER + name : name, value.toString()));
            }
        }
        if (headers.size() > before || !types.isEmpty()) {
            headers.add(new Frame.Header(TYPES, String.join(",", types)));
        }
    }

    static void read(Frame frame, Map<String, Object> properties) {
        for (Frame.Header header : frame.headers()) {
            String name = header.name();
            if (OF_DEAD_LETTERS.contains(name)) {
                properties.put(name, header.value());
            } else if (!isReserved(name)) {
                properties.putIfAbsent(name, header.value());
            } else if (name.startsWith(SHELTER) && name.length() > SHELTER.length()) {
                properties.putIfAbsent(name.substring(SHELTER.length()), header.value());
            }
        }
        String types = frame.header(TYPES);
        for (String entry : types == null ? new String[0] : types.split(",")) {
            int sign = entry.lastIndexOf('=');
            if (sign > 0) {
                retype(properties, entry.substring(0, sign), entry.substring(sign + 1));
            }
        }
    }

    private static boolean isReserved(String name) {
        return RESERVED.contains(name) || name.startsWith("tenure-") || name.startsWith("JMS_Tenure");
    }

    private static void retype(Map<String, Object> properties, String name, String type) {
        if (properties.get(name) instanceof String text) {
            properties.put(name, parse(text, type));
        } else if (type.equals("null")) {
            properties.putIfAbsent(name, null);
        }
    }

    /** A value that is not of the type that its sender claims stays a string. */
    private static Object parse(String text, String type) {
        try {
            return switch (type) {
                case "boolean" -> text.equals("true") || text.equals("false") ? Boolean.valueOf(text) : text;
                case "byte" -> Byte.valueOf(text);
                case "short" -> Short.valueOf(text);
                case "int" -> Integer.valueOf(text);
                case "long" -> Long.valueOf(text);
                case "float" -> Float.valueOf(text);
                case "double" -> Double.valueOf(text);
                default -> text;
            };
        } catch (NumberFormatException e) {
            return text;
        }
    }
}
