import jakarta.jms.Connection;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.MessageProducer;
import jakarta.jms.Queue;
import jakarta.jms.Session;
import jakarta.jms.TextMessage;
import java.io.File;
import java.util.Scanner;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.apache.activemq.broker.BrokerService;
import org.apache.activemq.store.kahadb.KahaDBPersistenceAdapter;

/**
 * ActiveMQ's shared-store pair, for the benchmark. {@code broker URL FOLDER} serves once it has the
 * folder's lock. {@code client URL} sends each line that it reads, and prints it when it is back.
 */
public final class Pair {
    /** The default is ten seconds. */
    private static final long LOCK_POLL_MILLIS = 50;

    public static void main(String[] arguments) throws Exception {
        if (arguments[0].equals("broker")) {
            serve(arguments[1], new File(arguments[2]));
        } else {
            echo(arguments[1]);
        }
    }

    private static void serve(String url, File folder) throws Exception {
        KahaDBPersistenceAdapter store = new KahaDBPersistenceAdapter();
        store.setDirectory(folder);
        store.getLocker().setLockAcquireSleepInterval(LOCK_POLL_MILLIS);
        BrokerService broker = new BrokerService();
        broker.setUseJmx(false);
        broker.setAdvisorySupport(false);
        broker.setDataDirectoryFile(folder);
        broker.setPersistenceAdapter(store);
        broker.addConnector(url);
        System.out.println("starting");
        broker.start();
        broker.waitUntilStopped();
    }

    private static void echo(String url) throws Exception {
        try (Connection connection = new ActiveMQConnectionFactory(url).createConnection()) {
            connection.start();
            Session session = connection.createSession(Session.AUTO_ACKNOWLEDGE);
            Queue queue = session.createQueue("bench");
            MessageProducer producer = session.createProducer(queue);
            MessageConsumer consumer = session.createConsumer(queue);
            for (Scanner lines = new Scanner(System.in); lines.hasNextLine(); ) {
                String line = lines.nextLine();
                producer.send(session.createTextMessage(line));
                Message message;
                do {
                    message = consumer.receive();
                } while (!((TextMessage) message).getText().equals(line));
                System.out.println(line);
            }
        }
    }
}
