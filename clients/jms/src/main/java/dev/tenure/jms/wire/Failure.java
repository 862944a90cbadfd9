package dev.tenure.jms.wire;

import jakarta.jms.InvalidDestinationException;
import jakarta.jms.InvalidSelectorException;
import jakarta.jms.JMSException;
import jakarta.jms.JMSSecurityException;
import jakarta.jms.ResourceAllocationException;

/** Why an operation or a session failed. The code is the protocol's, or one of those here. */
public record Failure(String code, String text) {
    /** The call gave up, and has had no effect. */
    public static final String TIMED_OUT = "timed-out";
    /** The call gave up, and may yet take effect. */
    public static final String IN_DOUBT = "in-doubt";

    static final Failure CLOSED = new Failure("closed", "the session is closed");

    static Failure of(Frame frame, String codeHeader) {
        String code = frame.header(codeHeader);
        String text = frame.header("message");
        return code == null ? null : new Failure(code, text == null ? code : text);
    }

    /** The exception that the specification has for it. */
    public JMSException exception() {
        return switch (code) {
            case "credentials", "forbidden", "foreign", "certificate" -> new JMSSecurityException(text, code);
            case "not-found", "unsuitable", "no-group" -> new InvalidDestinationException(text, code);
            case "selector" -> new InvalidSelectorException(text, code);
            case "too-large", "too-many" -> new ResourceAllocationException(text, code);
            case "closed" -> new jakarta.jms.IllegalStateException(text, code);
            case "forgotten" -> new JMSException(text, IN_DOUBT);
            default -> new JMSException(text, code);
        };
    }
}
