package dev.tenure.jms.wire;

/** What becomes of a delivery. */
public enum Verdict {
    /** It is done with. */
    ACK("ACK", null),
    /** It failed, and comes again after a pause. */
    NACK("NACK", null),
    /** It failed, and comes again at once and in its place. */
    RETRY("NACK", "retry"),
    /** The program never saw it. */
    UNSEEN("NACK", "unseen");

    private final String command;
    private final String word;

    Verdict(String command, String word) {
        this.command = command;
        this.word = word;
    }

    FrameBuilder frame() {
        return new FrameBuilder(command).header("tenure-verdict", word);
    }
}
