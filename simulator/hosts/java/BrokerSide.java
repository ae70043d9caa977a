package groupsim;

import java.util.ArrayList;
import java.util.Collection;
import java.util.Collections;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import org.apache.kafka.common.Uuid;
import org.apache.kafka.coordinator.group.api.assignor.ConsumerGroupPartitionAssignor;
import org.apache.kafka.coordinator.group.api.assignor.GroupSpec;
import org.apache.kafka.coordinator.group.api.assignor.MemberAssignment;
import org.apache.kafka.coordinator.group.api.assignor.MemberSubscription;
import org.apache.kafka.coordinator.group.api.assignor.SubscribedTopicDescriber;
import org.apache.kafka.coordinator.group.api.assignor.SubscriptionType;

/** Calls a broker's assignor as the group coordinator does. */
public final class BrokerSide implements Host.Instance {
    private final ConsumerGroupPartitionAssignor assignor;

    public BrokerSide(Object assignor) {
        this.assignor = (ConsumerGroupPartitionAssignor) assignor;
    }

    @Override
    public void describe(Pipe pipe) {
        pipe.writeString(assignor.name());
    }

    @Override
    public void answer(String request, Pipe pipe) {
        Topics topics = new Topics(pipe);
        Group group = new Group(pipe, topics);
        Map<String, MemberAssignment> result = assignor.assign(group, topics).members();
        // The coordinator looks up the members that it has, and gives nothing to one left out.
        for (String memberId : group.memberIds()) {
            MemberAssignment assignment = result.get(memberId);
            Map<Uuid, Set<Integer>> partitions = assignment == null ? Map.of() : assignment.partitions();
            pipe.writeInt(partitions.size());
            for (Map.Entry<Uuid, Set<Integer>> entry : partitions.entrySet()) {
                pipe.writeString(topics.name(entry.getKey()));
                pipe.writeInt(entry.getValue().size());
                for (int number : entry.getValue()) {
                    pipe.writeInt(number);
                }
            }
        }
    }

    private static final class Topics implements SubscribedTopicDescriber {
        private final Map<String, Uuid> ids = new HashMap<>();
        private final Map<Uuid, String> names = new HashMap<>();
        private final Map<Uuid, Integer> counts = new HashMap<>();
        private final Map<Uuid, List<List<String>>> racks = new HashMap<>();

        Topics(Pipe pipe) {
            for (int left = pipe.readInt(); left > 0; left--) {
                String name = pipe.readString();
                Uuid id = new Uuid(pipe.readLong(), pipe.readLong());
                ids.put(name, id);
                names.put(id, name);
                counts.put(id, pipe.readInt());
                racks.put(id, new ArrayList<>());
                for (int placements = pipe.readInt(); placements > 0; placements--) {
                    racks.get(id).add(pipe.readStrings());
                }
            }
        }

        String name(Uuid id) {
            return names.containsKey(id) ? names.get(id) : id.toString();
        }

        @Override
        public int numPartitions(Uuid id) {
            return counts.getOrDefault(id, -1);
        }

        @Override
        public Set<String> racksForPartition(Uuid id, int partition) {
            if (partition < 0 || partition >= numPartitions(id)) {
                return Set.of();
            }
            return new HashSet<>(racks.get(id).get(partition % racks.get(id).size()));
        }
    }

    private static final class Member implements MemberSubscription, MemberAssignment {
        private final Optional<String> instanceId;
        private final Optional<String> rack;
        private final Set<Uuid> topicIds = new LinkedHashSet<>();
        private final Map<Uuid, Set<Integer>> target = new HashMap<>();

        Member(Pipe pipe, Topics topics) {
            instanceId = Optional.ofNullable(pipe.readString());
            rack = Optional.ofNullable(pipe.readString());
            for (String topic : pipe.readStrings()) {
                topicIds.add(topics.ids.get(topic));
            }
            for (int left = pipe.readInt(); left > 0; left--) {
                Set<Integer> numbers = new HashSet<>();
                target.put(topics.ids.get(pipe.readString()), numbers);
                for (int number : pipe.readInts()) {
                    numbers.add(number);
                }
            }
        }

        @Override
        public Optional<String> rackId() {
            return rack;
        }

        @Override
        public Optional<String> instanceId() {
            return instanceId;
        }

        @Override
        public Set<Uuid> subscribedTopicIds() {
            return Collections.unmodifiableSet(topicIds);
        }

        @Override
        public Map<Uuid, Set<Integer>> partitions() {
            return Collections.unmodifiableMap(target);
        }
    }

    private static final class Group implements GroupSpec {
        private final boolean homogeneous;
        private final Map<String, Member> members = new LinkedHashMap<>();
        private final Map<Uuid, Set<Integer>> assigned = new HashMap<>();

        Group(Pipe pipe, Topics topics) {
            homogeneous = pipe.readInt() == 1;
            for (int left = pipe.readInt(); left > 0; left--) {
                String memberId = pipe.readString();
                Member member = new Member(pipe, topics);
                members.put(memberId, member);
                member.target.forEach((id, numbers) -> assigned.computeIfAbsent(id, key -> new HashSet<>()).addAll(numbers));
            }
        }

        @Override
        public Collection<String> memberIds() {
            return Collections.unmodifiableSet(members.keySet());
        }

        @Override
        public SubscriptionType subscriptionType() {
            return homogeneous ? SubscriptionType.HOMOGENEOUS : SubscriptionType.HETEROGENEOUS;
        }

        @Override
        public boolean isPartitionAssigned(Uuid id, int partition) {
            return assigned.getOrDefault(id, Set.of()).contains(partition);
        }

        // No @Override: Kafka 4.0's interface lacks this method.
        public boolean isPartitionAssignable(Uuid id, int partition) {
            return true;
        }

        @Override
        public MemberSubscription memberSubscription(String memberId) {
            if (!members.containsKey(memberId)) {
                throw new IllegalArgumentException("no member has the id " + memberId);
            }
            return members.get(memberId);
        }

        @Override
        public MemberAssignment memberAssignment(String memberId) {
            return members.containsKey(memberId) ? members.get(memberId) : Map::of;
        }
    }
}
