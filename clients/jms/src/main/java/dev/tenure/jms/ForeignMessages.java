package dev.tenure.jms;

import jakarta.jms.BytesMessage;
import jakarta.jms.JMSException;
import jakarta.jms.MapMessage;
import jakarta.jms.Message;
import jakarta.jms.MessageEOFException;
import jakarta.jms.MessageFormatException;
import jakarta.jms.ObjectMessage;
import jakarta.jms.StreamMessage;
import jakarta.jms.TextMessage;
import java.util.ArrayList;
import java.util.Enumeration;

/** Another provider's messages, which a producer has to accept. */
final class ForeignMessages {
    private ForeignMessages() {}

    /** {@code message} if it is Tenure's, and else a copy of what its sender has set. */
    static TenureMessage adopt(Message message) throws JMSException {
        if (message instanceof TenureMessage own) {
            return own;
        } else if (message == null) {
            throw new MessageFormatException("the message is null");
        }
        TenureMessage copy = withBodyOf(message);
        copy.setJMSCorrelationID(message.getJMSCorrelationID());
        copy.setJMSReplyTo(message.getJMSReplyTo());
        copy.setJMSType(message.getJMSType());
        for (Enumeration<?> names = message.getPropertyNames(); names.hasMoreElements(); ) {
            String name = (String) names.nextElement();
            copy.setObjectProperty(name, message.getObjectProperty(name));
        }
        return copy;
    }

    private static TenureMessage withBodyOf(Message message) throws JMSException {
        if (message instanceof TextMessage text) {
            return new TenureTextMessage(text.getText());
        } else if (message instanceof ObjectMessage object) {
            return TenureObjectMessage.of(object.getObject());
        } else if (message instanceof BytesMessage bytes) {
            bytes.reset();
            byte[] body = new byte[Math.toIntExact(bytes.getBodyLength())];
            bytes.readBytes(body);
            bytes.reset();
            return new TenureBytesMessage(body);
        } else if (message instanceof MapMessage map) {
            TenureMapMessage copy = new TenureMapMessage();
            for (Enumeration<?> names = map.getMapNames(); names.hasMoreElements(); ) {
                String name = (String) names.nextElement();
                copy.setObject(name, map.getObject(name));
            }
            return copy;
        }
        return message instanceof StreamMessage stream ? copyOf(stream) : new TenureMessage();
    }

    private static TenureMessage copyOf(StreamMessage stream) throws JMSException {
        TenureStreamMessage copy = new TenureStreamMessage(new ArrayList<>());
        stream.reset();
        try {
            while (true) {
                copy.writeObject(stream.readObject());
            }
        } catch (MessageEOFException e) {
            stream.reset();
            return copy;
        }
    }
}
