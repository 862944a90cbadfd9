package dev.tenure.jms.wire;

import java.net.SocketTimeoutException;
import java.util.concurrent.TimeUnit;
import java.util.function.BooleanSupplier;

/** When a wait ends. An interrupt ends it too, unless it is patient, and is never cleared. */
public final class Deadline {
    private static final long LONGEST = Long.MAX_VALUE / 4;

    private final long at;
    private final boolean isPatient;

    private Deadline(long at, boolean isPatient) {
        this.at = at;
        this.isPatient = isPatient;
    }

    /** This many milliseconds from now. */
    public static Deadline in(long millis) {
        return new Deadline(System.nanoTime() + Math.min(LONGEST, TimeUnit.MILLISECONDS.toNanos(millis)), false);
    }

    /** A wait without end. */
    public static Deadline never() {
        return in(Long.MAX_VALUE);
    }

    /** The same, for a wait that must not be cut short by an interrupt. */
    public Deadline patient() {
        return new Deadline(at, true);
    }

    /** The same, but at most this many milliseconds from now. */
    public Deadline within(long millis) {
        long other = in(millis).at;
        return other - at < 0 ? new Deadline(other, isPatient) : this;
    }

    /** Waits on {@code monitor}, which the caller holds, and says whether {@code condition} came true. */
    public boolean await(Object monitor, BooleanSupplier condition) {
        boolean wasInterrupted = false;
        try {
            while (!condition.getAsBoolean()) {
                long left = at - System.nanoTime();
                if (left <= 0 || (wasInterrupted && !isPatient)) {
                    return false;
                }
                try {
                    TimeUnit.NANOSECONDS.timedWait(monitor, left);
                } catch (InterruptedException e) {
                    wasInterrupted = true;
                }
            }
            return true;
        } finally {
            if (wasInterrupted) {
                Thread.currentThread().interrupt();
            }
        }
    }

    /** Waits on {@code monitor} for one notification. False if the wait was already over, or is interrupted. */
    public boolean pause(Object monitor) {
        long left = at - System.nanoTime();
        try {
            TimeUnit.NANOSECONDS.timedWait(monitor, left);
            return left > 0;
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
            return false;
        }
    }

    boolean hasPassed() {
        return at - System.nanoTime() <= 0;
    }

    /** What is left, as a socket's timeout, for which 0 would mean none. */
    int socketTimeout() throws SocketTimeoutException {
        long left = TimeUnit.NANOSECONDS.toMillis(at - System.nanoTime());
        if (left <= 0) {
            throw new SocketTimeoutException("the node did not answer in time");
        }
        return (int) Math.min(Integer.MAX_VALUE, left);
    }
}
