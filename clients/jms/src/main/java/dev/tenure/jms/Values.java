package dev.tenure.jms;

import jakarta.jms.MessageFormatException;

/**
 * The specification's conversions between the types of properties, and of map and stream entries.
 * Null converts as it does in each type's {@code valueOf(String)}.
 */
final class Values {
    private Values() {}

    /** One of the conversions here. */
    interface Conversion<T> {
        T from(Object value) throws MessageFormatException;
    }

    static boolean isProperty(Object value) {
        return isText(value)
                || value instanceof Boolean
                || isWhole(value)
                || value instanceof Long
                || value instanceof Float
                || value instanceof Double;
    }

    /** {@code value} as a map or a stream keeps it. */
    static Object entry(Object value) throws MessageFormatException {
        if (value instanceof byte[] bytes) {
            return bytes.clone();
        } else if (isProperty(value) || value instanceof Character) {
            return value;
        }
        throw new MessageFormatException(
                "a message cannot hold a " + value.getClass().getName());
    }

    static boolean toBoolean(Object value) throws MessageFormatException {
        return value instanceof Boolean truth ? truth : Boolean.parseBoolean(text(value, "boolean"));
    }

    static byte toByte(Object value) throws MessageFormatException {
        return value instanceof Byte number ? number : Byte.parseByte(text(value, "byte"));
    }

    static short toShort(Object value) throws MessageFormatException {
        boolean fits = value instanceof Byte || value instanceof Short;
        return fits ? ((Number) value).shortValue() : Short.parseShort(text(value, "short"));
    }

    static int toInt(Object value) throws MessageFormatException {
        return isWhole(value) ? ((Number) value).intValue() : Integer.parseInt(text(value, "int"));
    }

    static long toLong(Object value) throws MessageFormatException {
        boolean fits = isWhole(value) || value instanceof Long;
        return fits ? ((Number) value).longValue() : Long.parseLong(text(value, "long"));
    }

    static float toFloat(Object value) throws MessageFormatException {
        return value instanceof Float number ? number : Float.parseFloat(text(value, "float"));
    }

    static double toDouble(Object value) throws MessageFormatException {
        boolean fits = value instanceof Float || value instanceof Double;
        return fits ? ((Number) value).doubleValue() : Double.parseDouble(text(value, "double"));
    }

    static char toChar(Object value) throws MessageFormatException {
        if (value == null || value instanceof Character) {
            return (Character) value;
        }
        throw mismatch(value, "char");
    }

    static String toText(Object value) throws MessageFormatException {
        if (value instanceof byte[]) {
            throw mismatch(value, "String");
        }
        return value == null ? null : value.toString();
    }

    static byte[] toBytes(Object value) throws MessageFormatException {
        if (value == null || value instanceof byte[]) {
            return (byte[]) entry(value);
        }
        throw mismatch(value, "byte[]");
    }

    private static boolean isText(Object value) {
        return value == null || value instanceof String;
    }

    private static boolean isWhole(Object value) {
        return value instanceof Byte || value instanceof Short || value instanceof Integer;
    }

    private static String text(Object value, String wanted) throws MessageFormatException {
        if (isText(value)) {
            return (String) value;
        }
        throw mismatch(value, wanted);
    }

    private static MessageFormatException mismatch(Object value, String wanted) {
        return new MessageFormatException("a " + value.getClass().getSimpleName() + " cannot be read as " + wanted);
    }
}
