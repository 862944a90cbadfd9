import static java.nio.charset.StandardCharsets.UTF_8;

import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.TransactionDescription;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.common.utils.Utils;

/** One member of one role, by krabka's layout and rules of succession. It knows nothing of Tenure. */
final class Candidate implements AutoCloseable {
    static final String TOPIC = "__coordination_state";
    private static final short REGISTRATION = 0;
    private static final short LEASE = 1;

    record Lease(String member, long producerId, short epoch, long grantedAt, long deadline) {}

    /** When each member registered, in the order of their records. */
    final Map<String, Long> roster = new LinkedHashMap<>();
    Lease lease;

    private final String servers;
    private final String role;
    private final String member;
    private final long duration;
    private final long stagger;
    private final TopicPartition partition;
    private final Admin admin;
    private final KafkaConsumer<byte[], byte[]> reader;
    private final KafkaProducer<byte[], byte[]> registrar;
    private KafkaProducer<byte[], byte[]> leader;
    private TransactionDescription minted;

    Candidate(String servers, String role, String member, long duration, long stagger) {
        this.servers = servers;
        this.role = role;
        this.member = member;
        this.duration = duration;
        this.stagger = stagger;
        admin = Admin.create(Map.of("bootstrap.servers", servers));
        reader = committedReader(servers);
        registrar = producer(Map.of());
        int count = reader.partitionsFor(TOPIC).size();
        partition = new TopicPartition(TOPIC, Utils.toPositive(Utils.murmur2(role.getBytes(UTF_8))) % count);
        reader.assign(List.of(partition));
    }

    static KafkaConsumer<byte[], byte[]> committedReader(String servers) {
        Map<String, Object> settings = Map.of(
                "bootstrap.servers", servers,
                "isolation.level", "read_committed",
                "auto.offset.reset", "earliest",
                "fetch.max.wait.ms", 20);
        return new KafkaConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer());
    }

    /** Reads up to the end of what is committed. */
    static List<ConsumerRecord<byte[], byte[]>> drain(KafkaConsumer<byte[], byte[]> reader, TopicPartition from) {
        List<ConsumerRecord<byte[], byte[]>> records = new ArrayList<>();
        long end = reader.endOffsets(List.of(from)).get(from);
        while (reader.position(from) < end) {
            reader.poll(Duration.ofMillis(1)).forEach(records::add);
        }
        return records;
    }

    void read() {
        for (ConsumerRecord<byte[], byte[]> record : drain(reader, partition)) {
            ByteBuffer key = ByteBuffer.wrap(record.key());
            short kind = key.getShort(2);
            if (!string(key.position(4)).equals(role)) {
                continue;
            }
            ByteBuffer value = record.value() == null ? null : ByteBuffer.wrap(record.value()).position(2);
            if (kind == LEASE) {
                lease = value == null
                        ? null
                        : new Lease(string(value), value.getLong(), value.getShort(), value.getLong(), value.getLong());
            } else {
                roster.remove(string(key));
                if (value != null) {
                    roster.put(string(value), value.getLong());
                }
            }
        }
    }

    void register() throws ExecutionException, InterruptedException {
        byte[] value = bytes(put(buffer(), member).putLong(System.currentTimeMillis()));
        registrar.send(record(REGISTRATION, member, value)).get();
        read();
    }

    /** One pass of the election. Returns whether this member now leads. */
    boolean challenge() throws ExecutionException, InterruptedException {
        read();
        while (!roster.containsKey(member)) {
            register();
        }
        List<String> line = new ArrayList<>(roster.keySet());
        if (lease != null) {
            line.remove(lease.member());
        }
        long anchor = lease == null ? roster.get(member) : lease.deadline();
        if (System.currentTimeMillis() < anchor + Math.max(0, line.indexOf(member)) * stagger) {
            return false;
        }
        return seize();
    }

    /** Takes the role whoever has it, as a member with a wrong clock would. */
    boolean seize() throws ExecutionException, InterruptedException {
        if (leader != null) {
            leader.close(Duration.ZERO);
        }
        leader = producer(Map.of("transactional.id", role));
        leader.initTransactions();
        minted = describe();
        return renew();
    }

    TransactionDescription describe() throws ExecutionException, InterruptedException {
        return admin.describeTransactions(List.of(role)).description(role).get();
    }

    /** Returns false once this member is fenced. */
    boolean renew() {
        long now = System.currentTimeMillis();
        ByteBuffer value = put(buffer(), member).putLong(minted.producerId()).putShort((short) minted.producerEpoch());
        return commit(bytes(value.putLong(now).putLong(now + duration)));
    }

    boolean resign() {
        return commit(null);
    }

    private boolean commit(byte[] value) {
        try {
            leader.beginTransaction();
            leader.send(record(LEASE, "", value));
            leader.commitTransaction();
            return true;
        } catch (KafkaException fenced) {
            System.err.println(fenced);
            return false;
        }
    }

    @Override
    public void close() {
        if (leader != null) {
            leader.close(Duration.ZERO);
        }
        registrar.close(Duration.ZERO);
        reader.close();
        admin.close(Duration.ZERO);
    }

    private KafkaProducer<byte[], byte[]> producer(Map<String, Object> more) {
        Map<String, Object> settings = new HashMap<>(more);
        // The default pauses would be most of a lock cycle.
        settings.putAll(Map.of("bootstrap.servers", servers, "acks", "all", "linger.ms", 0, "retry.backoff.ms", 2));
        return new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer());
    }

    private ProducerRecord<byte[], byte[]> record(short kind, String of, byte[] value) {
        return new ProducerRecord<>(TOPIC, partition.partition(), bytes(put(put(buffer().putShort(kind), role), of)), value);
    }

    /** Every key and value starts with version 0. */
    private static ByteBuffer buffer() {
        return ByteBuffer.allocate(1024).putShort((short) 0);
    }

    private static ByteBuffer put(ByteBuffer to, String text) {
        byte[] bytes = text.getBytes(UTF_8);
        return to.putShort((short) bytes.length).put(bytes);
    }

    private static String string(ByteBuffer from) {
        byte[] bytes = new byte[from.getShort()];
        from.get(bytes);
        return new String(bytes, UTF_8);
    }

    private static byte[] bytes(ByteBuffer buffer) {
        return Arrays.copyOf(buffer.array(), buffer.position());
    }
}
