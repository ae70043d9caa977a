import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.math.BigInteger;
import java.util.*;
import org.apache.kafka.common.Uuid;
import org.apache.kafka.coordinator.group.api.assignor.*;
import org.apache.kafka.coordinator.group.modern.*;

/**
 * Runs the named broker-side assignor on a JSON list of groups. With "sorted" it gets the members
 * in order of id, and with "hashed" in the order of a HashMap, as in a broker.
 */
public class AssignOnBroker {
    public static void main(String[] arguments) throws Exception {
        var json = new ObjectMapper();
        var type = Class.forName("org.apache.kafka.coordinator.group.assignor." + arguments[0]);
        var assignor = (ConsumerGroupPartitionAssignor) type.getConstructor().newInstance();
        var results = new ArrayList<Object>();
        for (JsonNode group : json.readTree(System.in)) {
            results.add(assign(assignor, group, arguments[1].equals("sorted")));
        }
        json.writeValue(System.out, results);
    }

    static Object assign(ConsumerGroupPartitionAssignor assignor, JsonNode group, boolean sorted) {
        var ids = new HashMap<String, Uuid>();
        var names = new HashMap<Uuid, String>();
        for (var topic : group.get("topic_ids").properties()) {
            var bits = new BigInteger(topic.getValue().asText());
            var id = new Uuid(bits.shiftRight(64).longValue(), bits.longValue());
            ids.put(topic.getKey(), id);
            names.put(id, topic.getKey());
        }
        Map<String, MemberSubscriptionAndAssignmentImpl> members = sorted ? new TreeMap<>() : new HashMap<>();
        var owners = new HashMap<Uuid, Map<Integer, String>>();
        var subscriptions = new HashSet<JsonNode>();
        for (var entry : group.get("members").properties()) {
            JsonNode member = entry.getValue();
            var topics = new HashSet<Uuid>();
            for (JsonNode topic : member.get("topics")) {
                if (group.get("topics").has(topic.asText())) topics.add(ids.get(topic.asText()));
            }
            subscriptions.add(member.get("topics"));
            var target = new HashMap<Uuid, Set<Integer>>();
            for (JsonNode partition : member.get("target")) {
                Uuid topic = ids.get(partition.get(0).asText());
                target.computeIfAbsent(topic, key -> new HashSet<>()).add(partition.get(1).asInt());
                owners.computeIfAbsent(topic, key -> new HashMap<>()).put(partition.get(1).asInt(), entry.getKey());
            }
            var instanceId = Optional.ofNullable(member.get("instance_id").textValue());
            members.put(entry.getKey(),
                new MemberSubscriptionAndAssignmentImpl(Optional.empty(), instanceId, topics, new Assignment(target)));
        }
        var kind = subscriptions.size() == 1 ? SubscriptionType.HOMOGENEOUS : SubscriptionType.HETEROGENEOUS;
        var describer = new SubscribedTopicDescriber() {
            public int numPartitions(Uuid topic) {
                return group.get("topics").path(names.get(topic)).asInt(-1);
            }

            public Set<String> racksForPartition(Uuid topic, int partition) {
                return Set.of();
            }
        };
        var result = new TreeMap<String, List<Object>>();
        members.keySet().forEach(id -> result.put(id, new ArrayList<>()));
        assignor.assign(new GroupSpecImpl(members, kind, owners), describer).members().forEach((id, given) ->
            given.partitions().forEach((topic, numbers) ->
                numbers.forEach(number -> result.get(id).add(List.of(names.get(topic), number)))));
        return result;
    }
}
