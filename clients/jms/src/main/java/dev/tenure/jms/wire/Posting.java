package dev.tenure.jms.wire;

import static java.nio.charset.StandardCharsets.UTF_8;

import jakarta.jms.JMSException;
import jakarta.jms.MessageFormatException;
import java.util.List;

/**
 * A message on its way in.
 *
 * @param expires milliseconds since 1970, or 0
 * @param key its message group, or null
 * @param duplicateId may be null
 * @param isText whether it goes without {@code content-length}, for which its body has no NUL
 */
public record Posting(
        String destination,
        boolean persistent,
        int priority,
        long expires,
        long delay,
        String key,
        String duplicateId,
        List<Frame.Header> headers,
        boolean isText,
        byte[] body) {

    /** The most bytes in a name, a key or a duplicate id. */
    public static final int NAME_BYTES = 255;

    private static final int BODY_BYTES = 4 << 20;
    private static final int HEADER_BYTES = 64 << 10;
    private static final int TEXT_MARK_BYTES = 15;

    /** What the broker counts for it. Refuses one that is past a limit, or that no frame can carry. */
    public int checkedSize() throws JMSException {
        int headerBytes = isText ? TEXT_MARK_BYTES : 0;
        for (Frame.Header header : headers) {
            headerBytes += 4 + checkedLength(header.name()) + checkedLength(header.value());
            require(headerBytes <= HEADER_BYTES, "a message's headers and properties are at most 64 KiB");
        }
        int keyBytes = key == null ? 0 : 1 + checkedLength(key);
        require(body.length <= BODY_BYTES, "a message's body is at most 4 MiB");
        require(keyBytes <= 1 + NAME_BYTES, "JMSXGroupID is at most 255 bytes");
        require(duplicateId == null || checkedLength(duplicateId) <= NAME_BYTES, "_AMQ_DUPL_ID is at most 255 bytes");
        return 5 + (expires > 0 ? 8 : 0) + keyBytes + headerBytes + body.length;
    }

    /** The bytes of {@code text} in a header. */
    public static int checkedLength(String text) throws MessageFormatException {
        for (int at = 0; at < text.length(); at++) {
            if (text.charAt(at) == 0 || text.charAt(at) > 127) {
                if (text.indexOf(0) >= 0 || !UTF_8.newEncoder().canEncode(text)) {
                    throw new MessageFormatException("a header or property has a NUL or half a surrogate pair");
                }
                return text.getBytes(UTF_8).length;
            }
        }
        return text.length();
    }

    /** Its frame, with the header that says which operation it belongs to. */
    byte[] frame(String name, String value) {
        FrameBuilder frame = FrameBuilder.send(destination)
                .header(name, value)
                .header("persistent", persistent ? null : "false")
                .header("priority", priority == 4 ? null : Integer.toString(priority))
                .header("expires", expires > 0 ? Long.toString(expires) : null)
                .header("delay", delay > 0 ? Long.toString(delay) : null)
                .header("JMSXGroupID", key)
                .header("_AMQ_DUPL_ID", duplicateId);
        headers.forEach(header -> frame.header(header.name(), header.value()));
        return isText ? frame.endWithText(body) : frame.end(body);
    }

    private static void require(boolean fits, String limit) throws JMSException {
        if (!fits) {
            throw new Failure("too-large", limit).exception();
        }
    }
}
