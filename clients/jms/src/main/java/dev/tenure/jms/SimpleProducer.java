package dev.tenure.jms;

import jakarta.jms.CompletionListener;
import jakarta.jms.Destination;
import jakarta.jms.JMSException;
import jakarta.jms.JMSProducer;
import jakarta.jms.Message;
import java.io.Serializable;
import java.util.Collections;
import java.util.Map;
import java.util.Set;

/** A producer of the simplified API, which puts its own headers and properties on all that it sends. */
final class SimpleProducer implements JMSProducer {
    private final TenureProducer producer;
    private final TenureMessage template = new TenureMessage();
    private CompletionListener listener;

    SimpleProducer(TenureProducer producer) {
        this.producer = producer;
    }

    @Override
    public JMSProducer send(Destination destination, Message message) {
        return with(() -> {
            if (message != null) {
                apply(message);
            }
            if (listener == null) {
                producer.send(destination, message);
            } else {
                producer.send(destination, message, listener);
            }
        });
    }

    @Override
    public JMSProducer send(Destination destination, String body) {
        return send(destination, new TenureTextMessage(body));
    }

    @Override
    public JMSProducer send(Destination destination, Map<String, Object> body) {
        TenureMapMessage message = new TenureMapMessage();
        if (body != null) {
            body.forEach((name, value) -> Errors.run(() -> message.setObject(name, value)));
        }
        return send(destination, message);
    }

    @Override
    public JMSProducer send(Destination destination, byte[] body) {
        return send(destination, new TenureBytesMessage(body == null ? new byte[0] : body));
    }

    @Override
    public JMSProducer send(Destination destination, Serializable body) {
        return send(destination, Errors.get(() -> TenureObjectMessage.of(body)));
    }

    @Override
    public JMSProducer setDisableMessageID(boolean value) {
        return with(() -> producer.setDisableMessageID(value));
    }

    @Override
    public boolean getDisableMessageID() {
        return Errors.get(producer::getDisableMessageID);
    }

    @Override
    public JMSProducer setDisableMessageTimestamp(boolean value) {
        return with(() -> producer.setDisableMessageTimestamp(value));
    }

    @Override
    public boolean getDisableMessageTimestamp() {
        return Errors.get(producer::getDisableMessageTimestamp);
    }

    @Override
    public JMSProducer setDeliveryMode(int value) {
        return with(() -> producer.setDeliveryMode(value));
    }

    @Override
    public int getDeliveryMode() {
        return Errors.get(producer::getDeliveryMode);
    }

    @Override
    public JMSProducer setPriority(int value) {
        return with(() -> producer.setPriority(value));
    }

    @Override
    public int getPriority() {
        return Errors.get(producer::getPriority);
    }

    @Override
    public JMSProducer setTimeToLive(long value) {
        return with(() -> producer.setTimeToLive(value));
    }

    @Override
    public long getTimeToLive() {
        return Errors.get(producer::getTimeToLive);
    }

    @Override
    public JMSProducer setDeliveryDelay(long value) {
        return with(() -> producer.setDeliveryDelay(value));
    }

    @Override
    public long getDeliveryDelay() {
        return Errors.get(producer::getDeliveryDelay);
    }

    @Override
    public JMSProducer setAsync(CompletionListener value) {
        listener = value;
        return this;
    }

    @Override
    public CompletionListener getAsync() {
        return listener;
    }

    @Override
    public JMSProducer setProperty(String name, boolean value) {
        return with(() -> template.setObjectProperty(name, value));
    }

    @Override
    public boolean getBooleanProperty(String name) {
        return Errors.get(() -> template.getBooleanProperty(name));
    }

    @Override
    public JMSProducer setProperty(String name, byte value) {
        return with(() -> template.setObjectProperty(name, value));
    }

    @Override
    public byte getByteProperty(String name) {
        return Errors.get(() -> template.getByteProperty(name));
    }

    @Override
    public JMSProducer setProperty(String name, short value) {
        return with(() -> template.setObjectProperty(name, value));
    }

    @Override
    public short getShortProperty(String name) {
        return Errors.get(() -> template.getShortProperty(name));
    }

    @Override
    public JMSProducer setProperty(String name, int value) {
        return with(() -> template.setObjectProperty(name, value));
    }

    @Override
    public int getIntProperty(String name) {
        return Errors.get(() -> template.getIntProperty(name));
    }

    @Override
    public JMSProducer setProperty(String name, long value) {
        return with(() -> template.setObjectProperty(name, value));
    }

    @Override
    public long getLongProperty(String name) {
        return Errors.get(() -> template.getLongProperty(name));
    }

    @Override
    public JMSProducer setProperty(String name, float value) {
        return with(() -> template.setObjectProperty(name, value));
    }

    @Override
    public float getFloatProperty(String name) {
        return Errors.get(() -> template.getFloatProperty(name));
    }

    @Override
    public JMSProducer setProperty(String name, double value) {
        return with(() -> template.setObjectProperty(name, value));
    }

    @Override
    public double getDoubleProperty(String name) {
        return Errors.get(() -> template.getDoubleProperty(name));
    }

    @Override
    public JMSProducer setProperty(String name, String value) {
        return with(() -> template.setObjectProperty(name, value));
    }

    @Override
    public String getStringProperty(String name) {
        return Errors.get(() -> template.getStringProperty(name));
    }

    @Override
    public JMSProducer setProperty(String name, Object value) {
        return with(() -> template.setObjectProperty(name, value));
    }

    @Override
    public Object getObjectProperty(String name) {
        return Errors.get(() -> template.getObjectProperty(name));
    }

    @Override
    public JMSProducer clearProperties() {
        return with(template::clearProperties);
    }

    @Override
    public boolean propertyExists(String name) {
        return template.propertyExists(name);
    }

    @Override
    public Set<String> getPropertyNames() {
        return Collections.unmodifiableSet(template.properties.keySet());
    }

    @Override
    public JMSProducer setJMSCorrelationIDAsBytes(byte[] value) {
        return with(() -> template.setJMSCorrelationIDAsBytes(value));
    }

    @Override
    public byte[] getJMSCorrelationIDAsBytes() {
        return template.getJMSCorrelationIDAsBytes();
    }

    @Override
    public JMSProducer setJMSCorrelationID(String value) {
        return with(() -> template.setJMSCorrelationID(value));
    }

    @Override
    public String getJMSCorrelationID() {
        return template.getJMSCorrelationID();
    }

    @Override
    public JMSProducer setJMSType(String value) {
        return with(() -> template.setJMSType(value));
    }

    @Override
    public String getJMSType() {
        return template.getJMSType();
    }

    @Override
    public JMSProducer setJMSReplyTo(Destination value) {
        return with(() -> template.setJMSReplyTo(value));
    }

    @Override
    public Destination getJMSReplyTo() {
        return template.getJMSReplyTo();
    }

    private void apply(Message message) throws JMSException {
        for (Map.Entry<String, Object> property : template.properties.entrySet()) {
            message.setObjectProperty(property.getKey(), property.getValue());
        }
        if (getJMSCorrelationID() != null) {
            message.setJMSCorrelationID(getJMSCorrelationID());
        }
        if (getJMSType() != null) {
            message.setJMSType(getJMSType());
        }
        if (getJMSReplyTo() != null) {
            message.setJMSReplyTo(getJMSReplyTo());
        }
    }

    private JMSProducer with(Errors.Action action) {
        Errors.run(action);
        return this;
    }
}
