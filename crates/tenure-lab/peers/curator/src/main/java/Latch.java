import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.stream.Collectors;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.leader.LeaderLatch;
import org.apache.curator.framework.recipes.leader.LeaderLatchListener;
import org.apache.curator.framework.recipes.leader.Participant;
import org.apache.curator.retry.RetryForever;

/**
 * A LeaderLatch participant: {@code Latch HOSTS PATH ID SESSION_MS [USER:PASSWORD]}.
 *
 * <p>It prints "leader" and "follower" as it changes, and obeys the lines "participants", "leader",
 * "resign" and "join".
 */
public final class Latch implements LeaderLatchListener {
    public static void main(String[] arguments) throws Exception {
        CuratorFrameworkFactory.Builder builder = CuratorFrameworkFactory.builder()
                .connectString(arguments[0])
                .ensembleTracker(false)
                .sessionTimeoutMs(Integer.parseInt(arguments[3]))
                .retryPolicy(new RetryForever(100));
        if (arguments.length > 4) {
            builder.authorization("digest", arguments[4].getBytes(StandardCharsets.UTF_8));
        }
        try (CuratorFramework client = builder.build()) {
            client.start();
            obey(client, arguments[1], arguments[2]);
        }
    }

    private static void obey(CuratorFramework client, String path, String id) throws Exception {
        BufferedReader orders = new BufferedReader(new InputStreamReader(System.in));
        LeaderLatch latch = join(client, path, id);
        for (String order; (order = orders.readLine()) != null; ) {
            switch (order) {
                case "participants" -> System.out.println(latch.getParticipants().stream()
                        .map(Participant::getId)
                        .collect(Collectors.joining("\t", "participants\t", "")));
                case "leader" -> System.out.println("led by\t" + latch.getLeader().getId());
                case "resign" -> {
                    latch.close(LeaderLatch.CloseMode.NOTIFY_LEADER);
                    System.out.println("resigned");
                }
                case "join" -> latch = join(client, path, id);
                default -> throw new IllegalArgumentException(order);
            }
        }
    }

    private static LeaderLatch join(CuratorFramework client, String path, String id) throws Exception {
        LeaderLatch latch = new LeaderLatch(client, path, id);
        latch.addListener(new Latch());
        latch.start();
        while (latch.getOurPath() == null) {
            Thread.sleep(5);
        }
        System.out.println("joined");
        return latch;
    }

    @Override
    public void isLeader() {
        System.out.println("leader");
    }

    @Override
    public void notLeader() {
        System.out.println("follower");
    }
}
