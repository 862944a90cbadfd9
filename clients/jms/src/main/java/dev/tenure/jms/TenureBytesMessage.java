package dev.tenure.jms;

import jakarta.jms.BytesMessage;
import jakarta.jms.JMSException;
import jakarta.jms.MessageEOFException;
import jakarta.jms.MessageFormatException;
import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.EOFException;
import java.io.IOException;
import java.util.Objects;

/** Bytes, read and written as by {@link java.io.DataInput} and {@link java.io.DataOutput}. */
final class TenureBytesMessage extends TenureMessage implements BytesMessage {
    private interface Read<T> {
        T from(DataInputStream in) throws IOException;
    }

    private interface Write {
        void to(DataOutputStream out) throws IOException;
    }

    /** Set while it is being written; {@code bytes} and {@code reading} are set otherwise. */
    private ByteArrayOutputStream written;

    private DataOutputStream writing;
    private byte[] bytes;
    private ByteArrayInputStream reading;

    TenureBytesMessage() {
        clearBody();
    }

    TenureBytesMessage(byte[] body) {
        bytes = body;
        reset();
    }

    @Override
    String kind() {
        return "bytes";
    }

    @Override
    byte[] encodeBody() {
        return written == null ? bytes : written.toByteArray();
    }

    @Override
    Object body() {
        byte[] body = encodeBody();
        return body.length == 0 ? null : body.clone();
    }

    @Override
    public <T> T getBody(Class<T> wanted) throws JMSException {
        reset();
        return super.getBody(wanted);
    }

    @Override
    public long getBodyLength() throws JMSException {
        checkReadable();
        return bytes.length;
    }

    @Override
    public boolean readBoolean() throws JMSException {
        return read(DataInputStream::readBoolean);
    }

    @Override
    public byte readByte() throws JMSException {
        return read(DataInputStream::readByte);
    }

    @Override
    public short readShort() throws JMSException {
        return read(DataInputStream::readShort);
    }

    @Override
    public int readInt() throws JMSException {
        return read(DataInputStream::readInt);
    }

    @Override
    public long readLong() throws JMSException {
        return read(DataInputStream::readLong);
    }

    @Override
    public float readFloat() throws JMSException {
        return read(DataInputStream::readFloat);
    }

    @Override
    public double readDouble() throws JMSException {
        return read(DataInputStream::readDouble);
    }

    @Override
    public char readChar() throws JMSException {
        return read(DataInputStream::readChar);
    }

    @Override
    public String readUTF() throws JMSException {
        return read(in -> in.readUTF());
    }

    @Override
    public int readUnsignedByte() throws JMSException {
        return read(DataInputStream::readUnsignedByte);
    }

    @Override
    public int readUnsignedShort() throws JMSException {
        return read(DataInputStream::readUnsignedShort);
    }

    @Override
    public int readBytes(byte[] into) throws JMSException {
        return readBytes(into, into.length);
    }

    @Override
    public int readBytes(byte[] into, int length) throws JMSException {
        checkReadable();
        return reading.read(into, 0, length);
    }

    @Override
    public void writeBoolean(boolean value) throws JMSException {
        write(out -> out.writeBoolean(value));
    }

    @Override
    public void writeByte(byte value) throws JMSException {
        write(out -> out.writeByte(value));
    }

    @Override
    public void writeShort(short value) throws JMSException {
        write(out -> out.writeShort(value));
    }

    @Override
    public void writeInt(int value) throws JMSException {
        write(out -> out.writeInt(value));
    }

    @Override
    public void writeLong(long value) throws JMSException {
        write(out -> out.writeLong(value));
    }

    @Override
    public void writeFloat(float value) throws JMSException {
        write(out -> out.writeFloat(value));
    }

    @Override
    public void writeDouble(double value) throws JMSException {
        write(out -> out.writeDouble(value));
    }

    @Override
    public void writeChar(char value) throws JMSException {
        write(out -> out.writeChar(value));
    }

    @Override
    public void writeUTF(String value) throws JMSException {
        write(out -> out.writeUTF(value));
    }

    @Override
    public void writeBytes(byte[] value) throws JMSException {
        write(out -> out.write(value));
    }

    @Override
    public void writeBytes(byte[] value, int offset, int length) throws JMSException {
        write(out -> out.write(value, offset, length));
    }

    @Override
    public void writeObject(Object value) throws JMSException {
        Objects.requireNonNull(value, "a bytes message cannot hold null");
        if (value instanceof Boolean truth) {
            writeBoolean(truth);
        } else if (value instanceof Byte number) {
            writeByte(number);
        } else if (value instanceof Short number) {
            writeShort(number);
        } else if (value instanceof Character character) {
            writeChar(character);
        } else if (value instanceof Integer number) {
            writeInt(number);
        } else if (value instanceof Long number) {
            writeLong(number);
        } else if (value instanceof Float number) {
            writeFloat(number);
        } else if (value instanceof Double number) {
            writeDouble(number);
        } else if (value instanceof String text) {
            writeUTF(text);
        } else {
            writeBytes(Values.toBytes(value));
        }
    }

    @Override
    public void reset() {
        bytes = encodeBody();
        reading = new ByteArrayInputStream(bytes);
        written = null;
        writing = null;
        sealBody();
    }

    @Override
    public void clearBody() {
        super.clearBody();
        written = new ByteArrayOutputStream();
        writing = new DataOutputStream(written);
        bytes = null;
        reading = null;
    }

    private <T> T read(Read<T> read) throws JMSException {
        checkReadable();
        reading.mark(0);
        try {
            return read.from(new DataInputStream(reading));
        } catch (IOException e) {
            reading.reset();
            throw e instanceof EOFException
                    ? new MessageEOFException("the body has too few bytes left")
                    : Errors.causedBy(new MessageFormatException(e.getMessage()), e);
        }
    }

    private void write(Write write) throws JMSException {
        checkWritable();
        try {
            write.to(writing);
        } catch (IOException e) {
            throw Errors.causedBy(new MessageFormatException(e.getMessage()), e);
        }
    }
}
