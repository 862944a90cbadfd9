package dev.tenure.jms;

import jakarta.jms.IllegalStateException;
import java.util.Locale;

/** Which of the older, one-sided interfaces a connection or a session was made through. */
enum Domain {
    ANY,
    QUEUES,
    TOPICS;

    void require(Domain needed) throws IllegalStateException {
        Errors.checkState(
                this == ANY || this == needed,
                "this call is not for a session that has only " + name().toLowerCase(Locale.ROOT));
    }
}
