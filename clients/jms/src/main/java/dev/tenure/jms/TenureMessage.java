package dev.tenure.jms;

import jakarta.jms.Destination;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageFormatException;
import jakarta.jms.MessageNotReadableException;
import jakarta.jms.MessageNotWriteableException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Enumeration;
import java.util.LinkedHashMap;
import java.util.Map;

/** A message without a body, and the headers and properties of every other. */
class TenureMessage implements Message {
    final Map<String, Object> properties = new LinkedHashMap<>();

    private String messageId;
    private long timestamp;
    private String correlationId;
    private Destination replyTo;
    private Destination destination;
    private int deliveryMode = DEFAULT_DELIVERY_MODE;
    private boolean redelivered;
    private String type;
    private long expiration;
    private long deliveryTime;
    private int priority = DEFAULT_PRIORITY;
    private boolean arePropertiesReadOnly;
    private boolean isBodyReadOnly;
    private TenureSession receiver;

    /** What the header {@code JMS_TenureBody} calls it. */
    String kind() {
        return "none";
    }

    byte[] encodeBody() throws JMSException {
        return new byte[0];
    }

    /** What {@link #getBody} returns. */
    Object body() throws JMSException {
        return null;
    }

    /** Makes it a received message. {@code session} is null for one that was only browsed. */
    final void seal(TenureSession session) {
        receiver = session;
        arePropertiesReadOnly = true;
        sealBody();
    }

    final void sealBody() {
        isBodyReadOnly = true;
    }

    final void checkWritable() throws MessageNotWriteableException {
        if (isBodyReadOnly) {
            throw new MessageNotWriteableException("the body is read-only until clearBody()");
        }
    }

    final void checkReadable() throws MessageNotReadableException {
        if (!isBodyReadOnly) {
            throw new MessageNotReadableException("the body is write-only until reset()");
        }
    }

    static String checkedName(String name) {
        if (name == null || name.isEmpty()) {
            throw new IllegalArgumentException("a name is not null or empty");
        }
        return name;
    }

    @Override
    public String getJMSMessageID() {
        return messageId;
    }

    @Override
    public void setJMSMessageID(String value) {
        messageId = value;
    }

    @Override
    public long getJMSTimestamp() {
        return timestamp;
    }

    @Override
    public void setJMSTimestamp(long value) {
        timestamp = value;
    }

    @Override
    public String getJMSCorrelationID() {
        return correlationId;
    }

    @Override
    public void setJMSCorrelationID(String value) {
        correlationId = value;
    }

    @Override
    public Destination getJMSReplyTo() {
        return replyTo;
    }

    @Override
    public void setJMSReplyTo(Destination value) {
        replyTo = value;
    }

    @Override
    public Destination getJMSDestination() {
        return destination;
    }

    @Override
    public void setJMSDestination(Destination value) {
        destination = value;
    }

    @Override
    public int getJMSDeliveryMode() {
        return deliveryMode;
    }

    @Override
    public void setJMSDeliveryMode(int value) {
        deliveryMode = value;
    }

    @Override
    public boolean getJMSRedelivered() {
        return redelivered;
    }

    @Override
    public void setJMSRedelivered(boolean value) {
        redelivered = value;
    }

    @Override
    public String getJMSType() {
        return type;
    }

    @Override
    public void setJMSType(String value) {
        type = value;
    }

    @Override
    public long getJMSExpiration() {
        return expiration;
    }

    @Override
    public void setJMSExpiration(long value) {
        expiration = value;
    }

    @Override
    public long getJMSDeliveryTime() {
        return deliveryTime;
    }

    @Override
    public void setJMSDeliveryTime(long value) {
        deliveryTime = value;
    }

    @Override
    public int getJMSPriority() {
        return priority;
    }

    @Override
    public void setJMSPriority(int value) {
        priority = value;
    }

    @Override
    public byte[] getJMSCorrelationIDAsBytes() {
        throw new UnsupportedOperationException("a correlation id is a string: Tenure has no native form");
    }

    @Override
    public void setJMSCorrelationIDAsBytes(byte[] value) {
        throw new UnsupportedOperationException("a correlation id is a string: Tenure has no native form");
    }

    @Override
    public void clearProperties() {
        properties.clear();
        arePropertiesReadOnly = false;
    }

    @Override
    public boolean propertyExists(String name) {
        return properties.containsKey(name);
    }

    @Override
    public boolean getBooleanProperty(String name) throws JMSException {
        return Values.toBoolean(properties.get(name));
    }

    @Override
    public byte getByteProperty(String name) throws JMSException {
        return Values.toByte(properties.get(name));
    }

    @Override
    public short getShortProperty(String name) throws JMSException {
        return Values.toShort(properties.get(name));
    }

    @Override
    public int getIntProperty(String name) throws JMSException {
        return Values.toInt(properties.get(name));
    }

    @Override
    public long getLongProperty(String name) throws JMSException {
        return Values.toLong(properties.get(name));
    }

    @Override
    public float getFloatProperty(String name) throws JMSException {
        return Values.toFloat(properties.get(name));
    }

    @Override
    public double getDoubleProperty(String name) throws JMSException {
        return Values.toDouble(properties.get(name));
    }

    @Override
    public String getStringProperty(String name) throws JMSException {
        return Values.toText(properties.get(name));
    }

    @Override
    public Object getObjectProperty(String name) {
        return properties.get(name);
    }

    @Override
    public Enumeration<String> getPropertyNames() {
        return Collections.enumeration(new ArrayList<>(properties.keySet()));
    }

    @Override
    public void setBooleanProperty(String name, boolean value) throws JMSException {
        setObjectProperty(name, value);
    }

    @Override
    public void setByteProperty(String name, byte value) throws JMSException {
        setObjectProperty(name, value);
    }

    @Override
    public void setShortProperty(String name, short value) throws JMSException {
        setObjectProperty(name, value);
    }

    @Override
    public void setIntProperty(String name, int value) throws JMSException {
        setObjectProperty(name, value);
    }

    @Override
    public void setLongProperty(String name, long value) throws JMSException {
        setObjectProperty(name, value);
    }

    @Override
    public void setFloatProperty(String name, float value) throws JMSException {
        setObjectProperty(name, value);
    }

    @Override
    public void setDoubleProperty(String name, double value) throws JMSException {
        setObjectProperty(name, value);
    }

    @Override
    public void setStringProperty(String name, String value) throws JMSException {
        setObjectProperty(name, value);
    }

    @Override
    public void setObjectProperty(String name, Object value) throws JMSException {
        checkedName(name);
        if (arePropertiesReadOnly) {
            throw new MessageNotWriteableException("the properties are read-only until clearProperties()");
        } else if (!Values.isProperty(value)) {
            throw new MessageFormatException(
                    "a property cannot be a " + value.getClass().getName());
        }
        properties.put(name, value);
    }

    @Override
    public void acknowledge() throws JMSException {
        if (receiver != null) {
            receiver.acknowledge();
        }
    }

    @Override
    public void clearBody() {
        isBodyReadOnly = false;
    }

    @Override
    public <T> T getBody(Class<T> wanted) throws JMSException {
        Object body = body();
        if (body != null && !wanted.isInstance(body)) {
            throw new MessageFormatException(
                    "the body is a " + body.getClass().getName() + ", not a " + wanted.getName());
        }
        return wanted.cast(body);
    }

    @Override
    public boolean isBodyAssignableTo(@SuppressWarnings("rawtypes") Class wanted) throws JMSException {
        try {
            Object body = body();
            return body == null || wanted.isInstance(body);
        } catch (MessageFormatException e) {
            return false;
        }
    }

    @Override
    public String toString() {
        return "Message[" + kind() + ", " + messageId + ", " + destination + "]";
    }
}
