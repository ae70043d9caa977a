package groupsim;

import java.util.ArrayList;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import org.apache.kafka.clients.consumer.ConsumerGroupMetadata;
import org.apache.kafka.clients.consumer.ConsumerPartitionAssignor;
import org.apache.kafka.clients.consumer.ConsumerPartitionAssignor.Assignment;
import org.apache.kafka.clients.consumer.ConsumerPartitionAssignor.GroupSubscription;
import org.apache.kafka.clients.consumer.ConsumerPartitionAssignor.RebalanceProtocol;
import org.apache.kafka.clients.consumer.ConsumerPartitionAssignor.Subscription;
import org.apache.kafka.clients.consumer.internals.ConsumerProtocol;
import org.apache.kafka.common.Cluster;
import org.apache.kafka.common.Node;
import org.apache.kafka.common.PartitionInfo;

/** Calls one consumer's assignor as Java's client does, through that client's own codec. */
final class ClientSide implements Host.Instance {
    private final ConsumerPartitionAssignor assignor;
    private final String group;
    private final Optional<String> instanceId;
    private Cluster cluster;

    ClientSide(ConsumerPartitionAssignor assignor, String group, String instanceId) {
        this.assignor = assignor;
        this.group = group;
        this.instanceId = Optional.ofNullable(instanceId);
    }

    @Override
    public void describe(Pipe pipe) {
        pipe.writeString(assignor.name());
        List<RebalanceProtocol> protocols = assignor.supportedProtocols();
        pipe.writeInt(protocols.size());
        for (RebalanceProtocol protocol : protocols) {
            pipe.writeString(protocol.name());
        }
    }

    @Override
    public void answer(String request, Pipe pipe) {
        switch (request) {
            case "subscriptionUserData":
                pipe.writeBytes(assignor.subscriptionUserData(new HashSet<>(pipe.readStrings())));
                break;
            case "assign":
                assign(pipe);
                break;
            case "onAssignment":
                Assignment assignment = ConsumerProtocol.deserializeAssignment(pipe.readBytes());
                int generation = pipe.readInt();
                assignor.onAssignment(assignment, new ConsumerGroupMetadata(group, generation, pipe.readString(), instanceId));
                break;
            default:
                throw new IllegalArgumentException(request);
        }
    }

    private void assign(Pipe pipe) {
        boolean clusterChanged = pipe.readInt() == 1;
        if (clusterChanged) {
            cluster = readCluster(pipe);
        }
        // Java's client has a HashMap of random ids, so any order can occur. The seed chooses it.
        Map<String, Subscription> members = new LinkedHashMap<>();
        for (int left = pipe.readInt(); left > 0; left--) {
            String memberId = pipe.readString();
            Optional<String> memberInstanceId = Optional.ofNullable(pipe.readString());
            Subscription subscription = ConsumerProtocol.deserializeSubscription(pipe.readBytes());
            subscription.setGroupInstanceId(memberInstanceId);
            members.put(memberId, subscription);
        }
        Map<String, Assignment> result = assignor.assign(cluster, new GroupSubscription(members)).groupAssignment();
        pipe.writeInt(result.size());
        for (Map.Entry<String, Assignment> entry : result.entrySet()) {
            pipe.writeString(entry.getKey());
            pipe.writeBytes(ConsumerProtocol.serializeAssignment(entry.getValue()));
        }
    }

    private static Cluster readCluster(Pipe pipe) {
        Map<Integer, Node> brokers = new LinkedHashMap<>();
        for (int left = pipe.readInt(); left > 0; left--) {
            int id = pipe.readInt();
            brokers.put(id, new Node(id, "broker.invalid", 9092, pipe.readString()));
        }
        List<PartitionInfo> partitions = new ArrayList<>();
        Set<String> internal = new HashSet<>();
        for (int left = pipe.readInt(); left > 0; left--) {
            String topic = pipe.readString();
            if (pipe.readInt() == 1) {
                internal.add(topic);
            }
            for (int number = 0, count = pipe.readInt(); number < count; number++) {
                Node leader = brokers.get(pipe.readInt());
                Node[] replicas = nodes(pipe.readInts(), brokers);
                partitions.add(new PartitionInfo(topic, number, leader, replicas, nodes(pipe.readInts(), brokers)));
            }
        }
        return new Cluster("groupsim", brokers.values(), partitions, Set.of(), internal);
    }

    /** The client knows neither the address nor the rack of a broker that is down. */
    private static Node[] nodes(int[] ids, Map<Integer, Node> brokers) {
        Node[] nodes = new Node[ids.length];
        for (int index = 0; index < ids.length; index++) {
            Node known = brokers.get(ids[index]);
            nodes[index] = known == null ? new Node(ids[index], "", -1) : known;
        }
        return nodes;
    }
}
