package dev.tenure.jms;

import static java.nio.charset.StandardCharsets.UTF_8;

import jakarta.jms.InvalidSelectorException;

/** The text of selectors. The broker reads and evaluates them. */
final class Selectors {
    private static final int BYTES = 8 << 10;

    private Selectors() {}

    /** Null for no selector. Refuses one that no frame should carry. */
    static String checked(String selector) throws InvalidSelectorException {
        if (selector == null || selector.isBlank()) {
            return null;
        } else if (selector.getBytes(UTF_8).length > BYTES || selector.indexOf(0) >= 0) {
            throw new InvalidSelectorException("a selector is at most 8 KiB, and has no NUL", "selector");
        }
        return selector;
    }

    /** {@code selector}, which may be null, without the messages that {@code origin} has published. */
    static String without(String origin, String selector) throws InvalidSelectorException {
        String foreign = Codec.ORIGIN + " IS NULL OR " + Codec.ORIGIN + " <> '" + origin.replace("'", "''") + "'";
        if (selector == null) {
            return foreign;
        }
        int depth = 0;
        boolean isQuoted = false;
        for (char character : selector.toCharArray()) {
            isQuoted ^= character == '\'';
            depth += isQuoted ? 0 : character == '(' ? 1 : character == ')' ? -1 : 0;
            // It would close the parenthesis that is put around it, and seem valid.
            if (depth < 0) {
                throw new InvalidSelectorException("the selector is not valid: ) is out of place", "selector");
            }
        }
        return "(" + foreign + ") AND (" + selector + ")";
    }
}
