import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.retry.RetryOneTime;

/** {@link Rounds} of clients, each with its own session unless SHARE is set, on an InterProcessMutex. */
public final class Cycles {
    private static CuratorFramework client;

    public static void main(String[] arguments) throws Exception {
        Rounds.run(arguments, (hosts, index, name) -> {
            if (client == null || System.getenv("SHARE") == null) {
                client = CuratorFrameworkFactory.builder()
                        .connectString(hosts)
                        .ensembleTracker(false)
                        .retryPolicy(new RetryOneTime(100))
                        .build();
                client.start();
                client.blockUntilConnected();
            }
            InterProcessMutex mutex = new InterProcessMutex(client, "/" + name);
            return () -> {
                mutex.acquire();
                mutex.release();
                return true;
            };
        });
    }
}
