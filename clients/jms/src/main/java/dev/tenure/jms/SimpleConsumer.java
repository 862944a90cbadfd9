package dev.tenure.jms;

import jakarta.jms.JMSConsumer;
import jakarta.jms.Message;
import jakarta.jms.MessageFormatException;
import jakarta.jms.MessageListener;

/** A consumer of the simplified API. */
final class SimpleConsumer implements JMSConsumer {
    private final TenureConsumer consumer;

    SimpleConsumer(TenureConsumer consumer) {
        this.consumer = consumer;
    }

    @Override
    public String getMessageSelector() {
        return Errors.get(() -> consumer.getMessageSelector());
    }

    @Override
    public MessageListener getMessageListener() {
        return Errors.get(() -> consumer.getMessageListener());
    }

    @Override
    public void setMessageListener(MessageListener listener) {
        Errors.run(() -> consumer.setMessageListener(listener));
    }

    @Override
    public Message receive() {
        return Errors.get(() -> consumer.receive());
    }

    @Override
    public Message receive(long timeout) {
        return Errors.get(() -> consumer.receive(timeout));
    }

    @Override
    public Message receiveNoWait() {
        return Errors.get(() -> consumer.receiveNoWait());
    }

    @Override
    public void close() {
        consumer.close();
    }

    @Override
    public <T> T receiveBody(Class<T> type) {
        return receiveBody(type, 0);
    }

    @Override
    public <T> T receiveBodyNoWait(Class<T> type) {
        return receiveBody(type, -1);
    }

    @Override
    public <T> T receiveBody(Class<T> type, long timeout) {
        return Errors.get(() -> consumer.receive(timeout, message -> {
            T body = message.getBody(type);
            if (body == null) {
                throw new MessageFormatException("the message has no body");
            }
            return body;
        }));
    }
}
