import java.util.concurrent.atomic.LongAdder;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.retry.RetryOneTime;

/**
 * Prints how many times a second clients, each with a session of its own, take and release an
 * InterProcessMutex: {@code Cycles HOSTS CLIENTS NAMES WARM_UP_MS ROUND_MS ROUNDS}.
 */
public final class Cycles {
    private static final LongAdder CYCLES = new LongAdder();

    public static void main(String[] arguments) throws Exception {
        int clients = Integer.parseInt(arguments[1]);
        int names = Integer.parseInt(arguments[2]);
        String folder = "/cycles-" + ProcessHandle.current().pid();
        for (int index = 0; index < clients; index++) {
            CuratorFramework client = CuratorFrameworkFactory.builder()
                    .connectString(arguments[0])
                    .ensembleTracker(false)
                    .retryPolicy(new RetryOneTime(100))
                    .build();
            client.start();
            client.blockUntilConnected();
            InterProcessMutex mutex = new InterProcessMutex(client, folder + "/" + index % names);
            new Thread(() -> cycle(mutex)).start();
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

    private static void cycle(InterProcessMutex mutex) {
        try {
            while (true) {
                mutex.acquire();
                mutex.release();
                CYCLES.increment();
            }
        } catch (Exception failure) {
            failure.printStackTrace();
            System.exit(1);
        }
    }
}
