package dev.tenure.jms;

import jakarta.jms.JMSException;
import jakarta.jms.MapMessage;
import jakarta.jms.MessageFormatException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.Enumeration;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;

/** Named values. */
final class TenureMapMessage extends TenureMessage implements MapMessage {
    private final Map<String, Object> entries = new LinkedHashMap<>();

    static TenureMapMessage decode(byte[] body) throws MessageFormatException {
        TenureMapMessage message = new TenureMapMessage();
        List<Object> values = Entries.decode(body);
        for (int at = 0; at < values.size(); at += 2) {
            if (!(values.get(at) instanceof String name) || name.isEmpty() || at + 1 == values.size()) {
                throw new MessageFormatException("the body is not a map");
            }
            message.entries.put(name, values.get(at + 1));
        }
        return message;
    }

    @Override
    String kind() {
        return "map";
    }

    @Override
    byte[] encodeBody() throws JMSException {
        List<Object> values = new ArrayList<>();
        entries.forEach((name, value) -> Collections.addAll(values, name, value));
        return Entries.encode(values);
    }

    @Override
    Object body() throws JMSException {
        Map<String, Object> copy = new LinkedHashMap<>();
        for (String name : entries.keySet()) {
            copy.put(name, getObject(name));
        }
        return copy.isEmpty() ? null : copy;
    }

    @Override
    public boolean getBoolean(String name) throws JMSException {
        return Values.toBoolean(entries.get(name));
    }

    @Override
    public byte getByte(String name) throws JMSException {
        return Values.toByte(entries.get(name));
    }

    @Override
    public short getShort(String name) throws JMSException {
        return Values.toShort(entries.get(name));
    }

    @Override
    public int getInt(String name) throws JMSException {
        return Values.toInt(entries.get(name));
    }

    @Override
    public long getLong(String name) throws JMSException {
        return Values.toLong(entries.get(name));
    }

    @Override
    public float getFloat(String name) throws JMSException {
        return Values.toFloat(entries.get(name));
    }

    @Override
    public double getDouble(String name) throws JMSException {
        return Values.toDouble(entries.get(name));
    }

    @Override
    public char getChar(String name) throws JMSException {
        return Values.toChar(entries.get(name));
    }

    @Override
    public String getString(String name) throws JMSException {
        return Values.toText(entries.get(name));
    }

    @Override
    public byte[] getBytes(String name) throws JMSException {
        return Values.toBytes(entries.get(name));
    }

    @Override
    public Object getObject(String name) throws JMSException {
        return Values.entry(entries.get(name));
    }

    @Override
    public Enumeration<String> getMapNames() {
        return Collections.enumeration(new ArrayList<>(entries.keySet()));
    }

    @Override
    public boolean itemExists(String name) {
        return entries.containsKey(name);
    }

    @Override
    public void setBoolean(String name, boolean value) throws JMSException {
        setObject(name, value);
    }

    @Override
    public void setByte(String name, byte value) throws JMSException {
        setObject(name, value);
    }

    @Override
    public void setShort(String name, short value) throws JMSException {
        setObject(name, value);
    }

    @Override
    public void setInt(String name, int value) throws JMSException {
        setObject(name, value);
    }

    @Override
    public void setLong(String name, long value) throws JMSException {
        setObject(name, value);
    }

    @Override
    public void setFloat(String name, float value) throws JMSException {
        setObject(name, value);
    }

    @Override
    public void setDouble(String name, double value) throws JMSException {
        setObject(name, value);
    }

    @Override
    public void setChar(String name, char value) throws JMSException {
        setObject(name, value);
    }

    @Override
    public void setString(String name, String value) throws JMSException {
        setObject(name, value);
    }

    @Override
    public void setBytes(String name, byte[] value) throws JMSException {
        setObject(name, value);
    }

    @Override
    public void setBytes(String name, byte[] value, int offset, int length) throws JMSException {
        Objects.checkFromIndexSize(offset, length, value.length);
        setObject(name, Arrays.copyOfRange(value, offset, offset + length));
    }

    @Override
    public void setObject(String name, Object value) throws JMSException {
        checkWritable();
        entries.put(checkedName(name), Values.entry(value));
    }

    @Override
    public void clearBody() {
        super.clearBody();
        entries.clear();
    }
}
