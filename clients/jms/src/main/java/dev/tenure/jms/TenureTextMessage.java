package dev.tenure.jms;

import static java.nio.charset.StandardCharsets.UTF_8;

import jakarta.jms.JMSException;
import jakarta.jms.MessageFormatException;
import jakarta.jms.TextMessage;
import java.nio.ByteBuffer;
import java.nio.charset.CharacterCodingException;
import java.nio.charset.Charset;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Text, in UTF-8 unless the property {@code content-type} names another charset. */
final class TenureTextMessage extends TenureMessage implements TextMessage {
    private static final Pattern CHARSET = Pattern.compile("(?i);\\s*charset=\"?([^\";\\s]+)");

    private String text;

    TenureTextMessage(String text) {
        this.text = text;
    }

    static TenureTextMessage decode(byte[] body, String contentType) throws MessageFormatException {
        try {
            return new TenureTextMessage(charset(contentType)
                    .newDecoder()
                    .decode(ByteBuffer.wrap(body))
                    .toString());
        } catch (CharacterCodingException e) {
            throw Errors.causedBy(new MessageFormatException("the body is not text"), e);
        }
    }

    /** Refuses what {@link String#getBytes} would turn into question marks. */
    static byte[] encode(String text, Charset charset) throws MessageFormatException {
        byte[] bytes = text.getBytes(charset);
        if (!text.equals(new String(bytes, charset))) {
            throw new MessageFormatException("the text has half a surrogate pair, or a character outside " + charset);
        }
        return bytes;
    }

    private static Charset charset(Object contentType) throws MessageFormatException {
        Matcher named = contentType == null ? null : CHARSET.matcher(contentType.toString());
        try {
            return named != null && named.find() ? Charset.forName(named.group(1)) : UTF_8;
        } catch (IllegalArgumentException e) {
            throw Errors.causedBy(new MessageFormatException("no such charset: " + contentType), e);
        }
    }

    @Override
    String kind() {
        return text == null ? "null-text" : "text";
    }

    @Override
    byte[] encodeBody() throws JMSException {
        return text == null ? new byte[0] : encode(text, charset(properties.get("content-type")));
    }

    @Override
    Object body() {
        return text;
    }

    @Override
    public String getText() {
        return text;
    }

    @Override
    public void setText(String value) throws JMSException {
        checkWritable();
        text = value;
    }

    @Override
    public void clearBody() {
        super.clearBody();
        text = null;
    }
}
