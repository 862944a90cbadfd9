package dev.tenure.jms;

import jakarta.jms.JMSException;
import jakarta.jms.MessageFormatException;
import jakarta.jms.ObjectMessage;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.ObjectOutputStream;
import java.io.Serializable;

/** A serialised object. It stays in bytes until the program asks for it. */
final class TenureObjectMessage extends TenureMessage implements ObjectMessage {
    private byte[] serialised;
    private AllowedClasses allowed;

    TenureObjectMessage(byte[] serialised, AllowedClasses allowed) {
        this.serialised = serialised;
        this.allowed = allowed;
    }

    static TenureObjectMessage of(Serializable object) throws JMSException {
        TenureObjectMessage message = new TenureObjectMessage(new byte[0], AllowedClasses.ALL);
        message.setObject(object);
        return message;
    }

    @Override
    String kind() {
        return "object";
    }

    @Override
    byte[] encodeBody() {
        return serialised;
    }

    @Override
    Object body() throws JMSException {
        return getObject();
    }

    @Override
    public Serializable getObject() throws JMSException {
        return serialised.length == 0 ? null : allowed.read(serialised);
    }

    @Override
    public void setObject(Serializable object) throws JMSException {
        checkWritable();
        ByteArrayOutputStream bytes = new ByteArrayOutputStream();
        if (object != null) {
            try (ObjectOutputStream out = new ObjectOutputStream(bytes)) {
                out.writeObject(object);
            } catch (IOException e) {
                throw Errors.causedBy(new MessageFormatException("the object cannot be serialised: " + e), e);
            }
        }
        serialised = bytes.toByteArray();
        allowed = AllowedClasses.ALL;
    }

    @Override
    public void clearBody() {
        super.clearBody();
        serialised = new byte[0];
    }
}
