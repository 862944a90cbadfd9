package dev.tenure.jms;

import static java.nio.charset.StandardCharsets.UTF_8;

import jakarta.jms.MessageFormatException;
import java.io.ByteArrayOutputStream;
import java.nio.BufferUnderflowException;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;

/**
 * The body of a map or stream message: values, each after a letter for its type. Numbers are
 * big-endian, and strings and byte arrays follow a length of four bytes. A map alternates names and values.
 */
final class Entries {
    private Entries() {}

    static byte[] encode(List<Object> values) throws MessageFormatException {
        ByteArrayOutputStream out = new ByteArrayOutputStream();
        ByteBuffer head = ByteBuffer.allocate(1 + Long.BYTES);
        for (Object value : values) {
            byte[] tail = put(head.clear(), value);
            out.write(head.array(), 0, head.position());
            out.writeBytes(tail);
        }
        return out.toByteArray();
    }

    static List<Object> decode(byte[] body) throws MessageFormatException {
        List<Object> values = new ArrayList<>();
        try {
            for (ByteBuffer in = ByteBuffer.wrap(body); in.hasRemaining(); ) {
                values.add(take(in));
            }
        } catch (BufferUnderflowException e) {
            throw new MessageFormatException("the body ends in the middle of a value");
        }
        return values;
    }

    private static byte[] put(ByteBuffer head, Object value) throws MessageFormatException {
        byte[] tail = {};
        if (value instanceof String text) {
            tail = TenureTextMessage.encode(text, UTF_8);
            head.put((byte) 'T').putInt(tail.length);
        } else if (value instanceof byte[] bytes) {
            tail = bytes;
            head.put((byte) 'A').putInt(tail.length);
        } else if (value instanceof Boolean truth) {
            head.put((byte) 'Z').put((byte) (truth ? 1 : 0));
        } else if (value instanceof Byte number) {
            head.put((byte) 'B').put(number);
        } else if (value instanceof Short number) {
            head.put((byte) 'S').putShort(number);
        } else if (value instanceof Character character) {
            head.put((byte) 'C').putChar(character);
        } else if (value instanceof Integer number) {
            head.put((byte) 'I').putInt(number);
        } else if (value instanceof Long number) {
            head.put((byte) 'J').putLong(number);
        } else if (value instanceof Float number) {
            head.put((byte) 'F').putFloat(number);
        } else if (value instanceof Double number) {
            head.put((byte) 'D').putDouble(number);
        } else {
            head.put((byte) 'N');
        }
        return tail;
    }

    private static Object take(ByteBuffer in) throws MessageFormatException {
        return switch (in.get()) {
            case 'T' -> new String(bytes(in), UTF_8);
            case 'A' -> bytes(in);
            case 'Z' -> in.get() != 0;
            case 'B' -> in.get();
            case 'S' -> in.getShort();
            case 'C' -> in.getChar();
            case 'I' -> in.getInt();
            case 'J' -> in.getLong();
            case 'F' -> in.getFloat();
            case 'D' -> in.getDouble();
            case 'N' -> null;
            default -> throw new MessageFormatException("the body has a value of no known type");
        };
    }

    private static byte[] bytes(ByteBuffer in) {
        int length = in.getInt();
        if (length < 0 || length > in.remaining()) {
            throw new BufferUnderflowException();
        }
        byte[] bytes = new byte[length];
        in.get(bytes);
        return bytes;
    }
}
