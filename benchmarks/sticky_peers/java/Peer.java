import com.sun.management.ThreadMXBean;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;
import java.nio.ByteBuffer;
import java.util.*;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.apache.kafka.clients.consumer.ConsumerPartitionAssignor.*;
import org.apache.kafka.clients.consumer.CooperativeStickyAssignor;
import org.apache.kafka.clients.consumer.internals.ConsumerProtocol;
import org.apache.kafka.common.*;

/** Times Java's cooperative-sticky. `Compiled` in contenders.py describes the input and output. */
public class Peer {
    static final BufferedReader IN = new BufferedReader(new InputStreamReader(System.in));
    static final ThreadMXBean THREADS = (ThreadMXBean) ManagementFactory.getThreadMXBean();

    static volatile ByteBuffer lastEncoded; // So that the compiler cannot leave the encoding out.
    static volatile long cpuDeadline = Long.MAX_VALUE;

    final int members, perTopic;
    final boolean racks;
    final List<String> topics;
    final List<List<String>> subscribed = new ArrayList<>();
    final Cluster cluster;

    public static void main(String[] arguments) throws IOException {
        long mainThread = Thread.currentThread().getId();
        new Timer(true).schedule(new TimerTask() {
            public void run() {
                if (THREADS.getThreadCpuTime(mainThread) > cpuDeadline) System.exit(3);
            }
        }, 0, 50);
        for (String line; (line = IN.readLine()) != null; ) {
            int[] limits = numbers(line);
            new Peer(numbers(IN.readLine())).run(numbers(IN.readLine()), limits[0], limits[1], limits[2], limits[3] == 1);
        }
    }

    static int[] numbers(String line) {
        return Arrays.stream(line.split(" ")).mapToInt(Integer::parseInt).toArray();
    }

    Peer(int[] header) throws IOException {
        members = header[0];
        topics = IntStream.range(0, header[1]).mapToObj("topic-%05d"::formatted).toList();
        perTopic = header[2];
        racks = header[3] == 1;
        for (int i = 0; i < members; i++) {
            subscribed.add(Arrays.stream(numbers(IN.readLine())).mapToObj(topics::get).toList());
        }
        List<Node> nodes =
            IntStream.range(0, 3).mapToObj(i -> new Node(i, "localhost", 9092, "rack-" + i)).toList();
        List<PartitionInfo> partitions = new ArrayList<>();
        int[] brokers = numbers(IN.readLine());
        for (int i = 0; i < brokers.length; i++) {
            Node[] replicas = {nodes.get(brokers[i])};
            String topic = topics.get(i / perTopic);
            partitions.add(new PartitionInfo(topic, i % perTopic, replicas[0], replicas, replicas));
        }
        cluster = new Cluster("cluster", nodes, partitions, Set.of(), Set.of());
    }

    void run(int[] owners, int limitMillis, int repeatMillis, int mostRounds, boolean withCodec) {
        GroupSubscription group = subscriptions(owners);
        Map<String, ByteBuffer> joined = new HashMap<>();
        group.groupSubscription().forEach((id, sent) -> joined.put(id, ConsumerProtocol.serializeSubscription(sent)));
        GroupAssignment result = null;
        long best = Long.MAX_VALUE, allocated = 0;
        cpuDeadline = THREADS.getCurrentThreadCpuTime() + limitMillis * 1_000_000L;
        long deadline = System.nanoTime() + repeatMillis * 1_000_000L;
        while (result == null || System.nanoTime() < deadline) {
            long bytes = THREADS.getCurrentThreadAllocatedBytes(), started = THREADS.getCurrentThreadCpuTime();
            result = withCodec ? wholeTurn(joined) : new CooperativeStickyAssignor().assign(cluster, group);
            best = Math.min(best, THREADS.getCurrentThreadCpuTime() - started);
            allocated = THREADS.getCurrentThreadAllocatedBytes() - bytes;
            cpuDeadline = Long.MAX_VALUE;
        }
        owners = owners(result);
        for (int round = 1; round < mostRounds && IntStream.of(owners).anyMatch(o -> o < 0); round++) {
            owners = owners(new CooperativeStickyAssignor().assign(cluster, subscriptions(owners)));
        }
        System.out.println(best + " " + allocated);
        System.out.println(IntStream.of(owners).mapToObj(String::valueOf).collect(Collectors.joining(" ")));
    }

    GroupAssignment wholeTurn(Map<String, ByteBuffer> joined) {
        Map<String, Subscription> group = new HashMap<>();
        joined.forEach((id, bytes) -> group.put(id, ConsumerProtocol.deserializeSubscription(bytes.duplicate())));
        GroupAssignment result = new CooperativeStickyAssignor().assign(cluster, new GroupSubscription(group));
        result.groupAssignment().forEach((id, given) -> lastEncoded = ConsumerProtocol.serializeAssignment(given));
        return result;
    }

    GroupSubscription subscriptions(int[] owners) {
        List<List<TopicPartition>> owned = new ArrayList<>();
        for (int i = 0; i < members; i++) owned.add(new ArrayList<>());
        for (int i = 0; i < owners.length; i++) {
            if (owners[i] >= 0) {
                owned.get(owners[i]).add(new TopicPartition(topics.get(i / perTopic), i % perTopic));
            }
        }
        Map<String, Subscription> group = new HashMap<>();
        for (int i = 0; i < members; i++) {
            Optional<String> rack = racks ? Optional.of("rack-" + i % 3) : Optional.empty();
            int generation = owned.get(i).isEmpty() ? -1 : 1;
            group.put("member-%05d".formatted(i),
                new Subscription(subscribed.get(i), null, owned.get(i), generation, rack));
        }
        return new GroupSubscription(group);
    }

    int[] owners(GroupAssignment result) {
        int[] owners = new int[topics.size() * perTopic];
        Arrays.fill(owners, -1);
        result.groupAssignment().forEach((member, assignment) -> {
            for (TopicPartition given : assignment.partitions()) {
                owners[index(given.topic()) * perTopic + given.partition()] = index(member);
            }
        });
        return owners;
    }

    static int index(String name) {
        return Integer.parseInt(name.substring(name.indexOf('-') + 1));
    }
}
