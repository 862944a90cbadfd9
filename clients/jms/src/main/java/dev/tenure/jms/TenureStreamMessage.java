package dev.tenure.jms;

import jakarta.jms.JMSException;
import jakarta.jms.MessageEOFException;
import jakarta.jms.MessageFormatException;
import jakarta.jms.StreamMessage;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;

/** Values in a row. A read that fails leaves the place where it was. */
final class TenureStreamMessage extends TenureMessage implements StreamMessage {
    private final List<Object> values;
    private int next;
    /** How much of a byte array has been read, or -1 between values. */
    private int bytesRead = -1;

    TenureStreamMessage(List<Object> values) {
        this.values = values;
    }

    @Override
    String kind() {
        return "stream";
    }

    @Override
    byte[] encodeBody() throws JMSException {
        return Entries.encode(values);
    }

    @Override
    Object body() throws JMSException {
        throw new MessageFormatException("a stream message has no body that can be taken whole");
    }

    @Override
    public boolean readBoolean() throws JMSException {
        return read(Values::toBoolean);
    }

    @Override
    public byte readByte() throws JMSException {
        return read(Values::toByte);
    }

    @Override
    public short readShort() throws JMSException {
        return read(Values::toShort);
    }

    @Override
    public int readInt() throws JMSException {
        return read(Values::toInt);
    }

    @Override
    public long readLong() throws JMSException {
        return read(Values::toLong);
    }

    @Override
    public float readFloat() throws JMSException {
        return read(Values::toFloat);
    }

    @Override
    public double readDouble() throws JMSException {
        return read(Values::toDouble);
    }

    @Override
    public char readChar() throws JMSException {
        return read(Values::toChar);
    }

    @Override
    public String readString() throws JMSException {
        return read(Values::toText);
    }

    @Override
    public Object readObject() throws JMSException {
        return read(Values::entry);
    }

    @Override
    public int readBytes(byte[] into) throws JMSException {
        Object value = peek();
        byte[] bytes = value instanceof byte[] own ? own : Values.toBytes(value);
        boolean isFinished = bytes == null || bytesRead == bytes.length;
        int from = Math.max(0, bytesRead);
        int count = isFinished ? -1 : Math.min(into.length, bytes.length - from);
        if (count > 0) {
            System.arraycopy(bytes, from, into, 0, count);
        }
        // After a full buffer, the caller is bound to ask again.
        if (count == into.length) {
            bytesRead = from + count;
        } else {
            bytesRead = -1;
            next++;
        }
        return count;
    }

    @Override
    public void writeBoolean(boolean value) throws JMSException {
        writeObject(value);
    }

    @Override
    public void writeByte(byte value) throws JMSException {
        writeObject(value);
    }

    @Override
    public void writeShort(short value) throws JMSException {
        writeObject(value);
    }

    @Override
    public void writeInt(int value) throws JMSException {
        writeObject(value);
    }

    @Override
    public void writeLong(long value) throws JMSException {
        writeObject(value);
    }

    @Override
    public void writeFloat(float value) throws JMSException {
        writeObject(value);
    }

    @Override
    public void writeDouble(double value) throws JMSException {
        writeObject(value);
    }

    @Override
    public void writeChar(char value) throws JMSException {
        writeObject(value);
    }

    @Override
    public void writeString(String value) throws JMSException {
        writeObject(value);
    }

    @Override
    public void writeBytes(byte[] value) throws JMSException {
        writeObject(value);
    }

    @Override
    public void writeBytes(byte[] value, int offset, int length) throws JMSException {
        Objects.checkFromIndexSize(offset, length, value.length);
        writeObject(Arrays.copyOfRange(value, offset, offset + length));
    }

    @Override
    public void writeObject(Object value) throws JMSException {
        checkWritable();
        values.add(Values.entry(value));
    }

    @Override
    public void reset() {
        sealBody();
        next = 0;
        bytesRead = -1;
    }

    @Override
    public void clearBody() {
        reset();
        super.clearBody();
        values.clear();
    }

    private Object peek() throws JMSException {
        checkReadable();
        if (next == values.size()) {
            throw new MessageEOFException("the stream has no more values");
        }
        return values.get(next);
    }

    private <T> T read(Values.Conversion<T> conversion) throws JMSException {
        Object value = peek();
        if (bytesRead >= 0) {
            throw new MessageFormatException("a byte array is only partly read");
        }
        T converted = conversion.from(value);
        next++;
        return converted;
    }
}
