import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.nio.ByteBuffer;
import java.util.*;
import org.apache.kafka.clients.consumer.ConsumerPartitionAssignor;
import org.apache.kafka.clients.consumer.ConsumerPartitionAssignor.GroupSubscription;
import org.apache.kafka.clients.consumer.ConsumerPartitionAssignor.Subscription;
import org.apache.kafka.clients.consumer.internals.ConsumerProtocol;
import org.apache.kafka.common.Cluster;
import org.apache.kafka.common.Node;
import org.apache.kafka.common.PartitionInfo;

/** Runs the named assignor of kafka-clients on a JSON list of groups with encoded subscriptions. */
public class AssignGroups {
    public static void main(String[] arguments) throws Exception {
        var json = new ObjectMapper();
        var type = Class.forName("org.apache.kafka.clients.consumer." + arguments[0]);
        var results = new ArrayList<Object>();
        for (JsonNode group : json.readTree(System.in)) {
            var assignor = (ConsumerPartitionAssignor) type.getConstructor().newInstance();
            var result = new TreeMap<String, Map<String, Set<Integer>>>();
            assignor.assign(cluster(group), members(group)).groupAssignment().forEach((id, given) -> {
                var share = result.computeIfAbsent(id, key -> new TreeMap<>());
                given.partitions().forEach(
                    p -> share.computeIfAbsent(p.topic(), key -> new TreeSet<>()).add(p.partition()));
            });
            results.add(result);
        }
        json.writeValue(System.out, results);
    }

    static Cluster cluster(JsonNode group) {
        var nodes = new ArrayList<Node>();
        for (JsonNode rack : group.get("racks")) {
            nodes.add(new Node(nodes.size(), "localhost", 9092, rack.textValue()));
        }
        var partitions = new ArrayList<PartitionInfo>();
        for (var topic : group.get("topics").properties()) {
            int number = 0;
            for (JsonNode ids : topic.getValue()) {
                var replicas = ids.valueStream().map(id -> nodes.get(id.asInt())).toArray(Node[]::new);
                partitions.add(new PartitionInfo(topic.getKey(), number++, replicas[0], replicas, replicas));
            }
        }
        return new Cluster("test", nodes, partitions, Set.of(), Set.of());
    }

    static GroupSubscription members(JsonNode group) {
        var members = new HashMap<String, Subscription>();
        for (JsonNode member : group.get("members")) {
            var bytes = ByteBuffer.wrap(HexFormat.of().parseHex(member.get("subscription").asText()));
            var subscription = ConsumerProtocol.deserializeSubscription(bytes);
            subscription.setGroupInstanceId(Optional.ofNullable(member.get("instance_id").textValue()));
            members.put(member.get("id").asText(), subscription);
        }
        return new GroupSubscription(members);
    }
}
