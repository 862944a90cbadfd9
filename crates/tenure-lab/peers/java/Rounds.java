import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.atomic.LongAdder;

/**
 * Prints how many cycles a second some clients make, for a program with the arguments
 * {@code HOSTS CLIENTS NAMES WARM_UP_MS ROUND_MS ROUNDS}.
 */
final class Rounds {
    interface Clients {
        /** Makes a client's cycle on a name, which says whether it was completed. */
        Callable<Boolean> connect(String hosts, int client, String name) throws Exception;
    }

    private static final LongAdder CYCLES = new LongAdder();
    private static volatile boolean over;

    static void run(String[] arguments, Clients clients) throws Exception {
        String prefix = "cycles-" + ProcessHandle.current().pid() + "-";
        List<Thread> threads = new ArrayList<>();
        for (int client = 0; client < Integer.parseInt(arguments[1]); client++) {
            String name = prefix + client % Integer.parseInt(arguments[2]);
            Callable<Boolean> cycle = clients.connect(arguments[0], client, name);
            Thread thread = new Thread(() -> repeat(cycle));
            thread.start();
            threads.add(thread);
        }
        Thread.sleep(Long.parseLong(arguments[3]));
        for (int round = 0; round < Integer.parseInt(arguments[5]); round++) {
            long before = CYCLES.sum();
            long start = System.nanoTime();
            Thread.sleep(Long.parseLong(arguments[4]));
            System.out.println((CYCLES.sum() - before) * 1e9 / (System.nanoTime() - start));
        }
        // A Kafka transaction that is left open would hide its partition from the next run for a minute.
        over = true;
        for (Thread thread : threads) {
            thread.join();
        }
        System.exit(0);
    }

    private static void repeat(Callable<Boolean> cycle) {
        try {
            while (!over) {
                if (cycle.call()) {
                    CYCLES.increment();
                }
            }
        } catch (Exception failure) {
            failure.printStackTrace();
            System.exit(1);
        }
    }
}
