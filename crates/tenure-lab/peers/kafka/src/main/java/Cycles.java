import java.util.concurrent.atomic.LongAdder;

/**
 * Prints how many times a second candidates, each with clients of its own, take a role and resign it:
 * {@code Cycles HOSTS CLIENTS NAMES WARM_UP_MS ROUND_MS ROUNDS}.
 */
public final class Cycles {
    private static final LongAdder CYCLES = new LongAdder();

    public static void main(String[] arguments) throws Exception {
        String prefix = "cycles-" + ProcessHandle.current().pid() + "-";
        for (int index = 0; index < Integer.parseInt(arguments[1]); index++) {
            String role = prefix + index % Integer.parseInt(arguments[2]);
            Candidate candidate = new Candidate(arguments[0], role, "peer-" + index, 30_000, 5_000);
            new Thread(() -> cycle(candidate)).start();
        }
        Thread.sleep(Long.parseLong(arguments[3]));
        for (int round = 0; round < Integer.parseInt(arguments[5]); round++) {
            long before = CYCLES.sum();
            long start = System.nanoTime();
            Thread.sleep(Long.parseLong(arguments[4]));
            System.out.println((CYCLES.sum() - before) * 1e9 / (System.nanoTime() - start));
        }
        System.exit(0);
    }

    private static void cycle(Candidate candidate) {
        try {
            while (true) {
                if (candidate.challenge() && candidate.resign()) {
                    CYCLES.increment();
                }
            }
        } catch (Exception failure) {
            failure.printStackTrace();
            System.exit(1);
        }
    }
}
