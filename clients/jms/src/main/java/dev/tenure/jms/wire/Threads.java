package dev.tenure.jms.wire;

/** Waiting for the provider's own threads. */
public final class Threads {
    private Threads() {}

    /** Waits for {@code thread}, unless it is null or the caller's own. An interrupt is kept for later. */
    public static void join(Thread thread) {
        boolean wasInterrupted = false;
        while (thread != null && thread != Thread.currentThread() && thread.isAlive()) {
            try {
                thread.join();
            } catch (InterruptedException e) {
                wasInterrupted = true;
            }
        }
        if (wasInterrupted) {
            Thread.currentThread().interrupt();
        }
    }
}
