import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.admin.OffsetSpec;
import org.apache.kafka.clients.admin.RecordsToDelete;
import org.apache.kafka.clients.admin.TransactionDescription;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.acl.AccessControlEntry;
import org.apache.kafka.common.acl.AclBinding;
import org.apache.kafka.common.acl.AclOperation;
import org.apache.kafka.common.acl.AclPermissionType;
import org.apache.kafka.common.resource.PatternType;
import org.apache.kafka.common.resource.ResourcePattern;
import org.apache.kafka.common.resource.ResourceType;
import org.apache.kafka.common.serialization.StringSerializer;

/** Kafka's own clients, for tests: {@code Peer SERVERS} answers each line of stdin with one line. */
public final class Peer {
    private final String servers;
    private final Admin admin;
    private final Map<String, Candidate> candidates = new HashMap<>();

    private Peer(String servers) {
        this.servers = servers;
        admin = Admin.create(Map.of("bootstrap.servers", servers));
    }

    public static void main(String[] arguments) throws Exception {
        Peer peer = new Peer(arguments[0]);
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in, UTF_8));
        for (String line; (line = input.readLine()) != null; ) {
            try {
                System.out.println("ok " + peer.obey(line.split(" ")));
            } catch (Exception failure) {
                System.out.println("failed " + failure.toString().replace('\n', ' '));
            }
        }
        System.exit(0);
    }

    private Object obey(String[] words) throws Exception {
        Candidate candidate = candidates.get(words[1]);
        TopicPartition first = new TopicPartition(words[1], 0);
        switch (words[0]) {
            // candidate ROLE MEMBER DURATION_MS STAGGER_MS
            case "candidate" -> candidates.put(words[1],
                    new Candidate(servers, words[1], words[2], Long.parseLong(words[3]), Long.parseLong(words[4])));
            case "register" -> candidate.register();
            case "challenge" -> { return candidate.challenge(); }
            case "seize" -> { return candidate.seize(); }
            case "renew" -> { return candidate.renew(); }
            case "resign" -> { return candidate.resign(); }
            case "close" -> candidates.remove(words[1]).close();
            case "roster" -> {
                candidate.read();
                return String.join(" ", candidate.roster.keySet());
            }
            case "holder" -> { return holder(candidate); }
            // create TOPIC PARTITIONS [SETTING=VALUE...]
            case "create" -> {
                Map<String, String> settings = Arrays.stream(words).skip(3).map(it -> it.split("="))
                        .collect(Collectors.toMap(it -> it[0], it -> it[1]));
                NewTopic topic = new NewTopic(words[1], Integer.parseInt(words[2]), (short) 1).configs(settings);
                admin.createTopics(List.of(topic)).all().get();
            }
            case "delete" -> admin.deleteTopics(List.of(words[1])).all().get();
            case "empty" -> admin.deleteRecords(Map.of(first, RecordsToDelete.beforeOffset(-1))).all().get();
            case "offsets" -> { return offset(first, OffsetSpec.earliest()) + " " + offset(first, OffsetSpec.latest()); }
            // write TOPIC VALUE HEADER TEXT
            case "write" -> {
                Map<String, Object> settings = Map.of("bootstrap.servers", servers);
                try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
                    var record = new ProducerRecord<String, String>(words[1], 0, null, words[2]);
                    record.headers().add(words[3], words[4].getBytes(UTF_8));
                    producer.send(record).get();
                }
            }
            // committed TOPIC PARTITION
            case "committed" -> { return committed(new TopicPartition(words[1], Integer.parseInt(words[2]))); }
            // allow USER TYPE NAME OPERATION...
            case "allow" -> {
                var resource = new ResourcePattern(ResourceType.fromString(words[2]), words[3], PatternType.LITERAL);
                admin.createAcls(Arrays.stream(words).skip(4).map(it -> new AclBinding(resource, new AccessControlEntry(
                        "User:" + words[1], "*", AclOperation.fromString(it), AclPermissionType.ALLOW))).toList()).all().get();
            }
            default -> throw new IllegalArgumentException(words[0]);
        }
        return "";
    }

    /** The member of the lease record, and whether the record names the coordinator's epoch. */
    private static String holder(Candidate candidate) throws Exception {
        candidate.read();
        if (candidate.lease == null) {
            return "";
        }
        TransactionDescription now = candidate.describe();
        boolean current = now.producerId() == candidate.lease.producerId() && now.producerEpoch() == candidate.lease.epoch();
        return candidate.lease.member() + (current ? " current" : " superseded");
    }

    private long offset(TopicPartition partition, OffsetSpec which) throws Exception {
        return admin.listOffsets(Map.of(partition, which)).partitionResult(partition).get().offset();
    }

    private String committed(TopicPartition partition) {
        try (KafkaConsumer<byte[], byte[]> reader = Candidate.committedReader(servers)) {
            reader.assign(List.of(partition));
            return Candidate.drain(reader, partition).stream()
                    .map(it -> new String(it.value(), UTF_8)).collect(Collectors.joining(" "));
        }
    }
}
