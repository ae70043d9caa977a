package zoo;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.PrintStream;
import java.nio.ByteBuffer;
import java.util.*;
import org.apache.kafka.clients.consumer.*;
import org.apache.kafka.common.*;
import org.apache.kafka.common.config.ConfigException;

/** Client-side assignors: a few that are naive but right, and many with one mistake each. */
public final class ClientZoo {
    /** Reads what every consumer's configuration has. */
    public static class PerGroup extends Modulo implements Configurable {
        @Override
        public void configure(Map<String, ?> settings) {
            for (String key : List.of("group.id", "client.id", "session.timeout.ms", "max.poll.interval.ms")) {
                Objects.requireNonNull(settings.get(key), key);
            }
        }
    }

    /** Asks for the end offsets, as an assignor that goes by lag does. */
    public static class AsksForLag extends Modulo implements Configurable {
        private final Map<String, Object> settings = new HashMap<>();

        @Override
        public void configure(Map<String, ?> given) {
            settings.put("bootstrap.servers", given.get("bootstrap.servers"));
        }

        @Override
        protected List<Integer> numbers(String topic) {
            var bytes = new org.apache.kafka.common.serialization.ByteArrayDeserializer();
            new KafkaConsumer<>(settings, bytes, bytes).endOffsets(List.of(new TopicPartition(topic, 0)));
            return super.numbers(topic);
        }
    }

    /** Partition n goes to subscriber n, wrapping around. */
    public static class Modulo implements ConsumerPartitionAssignor {
        protected Cluster cluster;
        protected Map<String, Subscription> members;

        @Override
        public String name() {
            return "zoo";
        }

        @Override
        public GroupAssignment assign(Cluster cluster, GroupSubscription group) {
            this.cluster = cluster;
            members = new TreeMap<>(group.groupSubscription());
            Map<String, List<TopicPartition>> plan = new HashMap<>();
            Set<String> topics = new TreeSet<>();
            members.forEach((id, member) -> {
                plan.put(id, new ArrayList<>());
                topics.addAll(member.topics());
            });
            for (String topic : topics) {
                for (int number : numbers(topic)) {
                    TopicPartition partition = new TopicPartition(topic, number);
                    for (String owner : owners(partition, readers(topic))) {
                        plan.get(owner).add(partition);
                    }
                }
            }
            Map<String, Assignment> result = new HashMap<>();
            plan.forEach((id, partitions) -> result.put(id, new Assignment(partitions)));
            return new GroupAssignment(result);
        }

        protected List<Integer> numbers(String topic) {
            List<Integer> numbers = new ArrayList<>();
            for (PartitionInfo partition : cluster.partitionsForTopic(topic)) {
                numbers.add(partition.partition());
            }
            return numbers;
        }

        protected List<String> readers(String topic) {
            List<String> readers = new ArrayList<>(members.keySet());
            readers.removeIf(id -> !members.get(id).topics().contains(topic));
            return readers;
        }

        protected List<String> owners(TopicPartition partition, List<String> readers) {
            return List.of(readers.get(partition.partition() % readers.size()));
        }
    }

    /** Cooperative: a partition that must move is first given to nobody. */
    public static class HandsOver extends Modulo {
        @Override
        public List<RebalanceProtocol> supportedProtocols() {
            return List.of(RebalanceProtocol.COOPERATIVE, RebalanceProtocol.EAGER);
        }

        protected List<String> holders(TopicPartition partition) {
            List<String> holders = new ArrayList<>(members.keySet());
            holders.removeIf(id -> !members.get(id).ownedPartitions().contains(partition));
            return holders;
        }

        protected List<String> wanted(TopicPartition partition, List<String> readers) {
            return super.owners(partition, readers);
        }

        @Override
        protected List<String> owners(TopicPartition partition, List<String> readers) {
            List<String> wanted = wanted(partition, readers);
            return wanted.containsAll(holders(partition)) ? wanted : List.of();
        }
    }

    public static class Chatty extends Modulo {
        @Override
        protected List<String> readers(String topic) {
            System.out.println("assigning " + topic);
            new PrintStream(new FileOutputStream(FileDescriptor.out), true).print("past System.out");
            return super.readers(topic);
        }
    }

    /** Right only if static fields are new in each history, and each member has its own object. */
    public static class MindsItsState extends Modulo implements Configurable {
        private static final Set<String> ASSIGNED = new HashSet<>();
        private String clientId;

        @Override
        public void configure(Map<String, ?> properties) {
            clientId = (String) properties.get("client.id");
        }

        @Override
        public void onAssignment(Assignment assignment, ConsumerGroupMetadata group) {
            if (!group.memberId().startsWith(clientId)) {
                throw new IllegalStateException(clientId + " is told of " + group.memberId());
            }
            if (!ASSIGNED.add(group.memberId() + " " + group.generationId())) {
                throw new IllegalStateException("an earlier run shows through");
            }
        }
    }

    // One mistake each

    public static class EverythingToEveryone extends Modulo {
        @Override
        protected List<String> owners(TopicPartition partition, List<String> readers) {
            return readers;
        }
    }

    public static class IgnoresSubscriptions extends Modulo {
        @Override
        protected List<String> readers(String topic) {
            return new ArrayList<>(members.keySet());
        }
    }

    public static class DropsTheRemainder extends Modulo {
        @Override
        protected List<String> owners(TopicPartition partition, List<String> readers) {
            int each = cluster.partitionCountForTopic(partition.topic()) / readers.size();
            boolean fits = partition.partition() < each * readers.size();
            return fits ? super.owners(partition, readers) : List.of();
        }
    }

    public static class TrustsTopicsToExist extends Modulo {
        @Override
        protected List<Integer> numbers(String topic) {
            int count = cluster.partitionCountForTopic(topic);
            return super.numbers(topic).subList(0, count);
        }
    }

    public static class OnlyAvailablePartitions extends Modulo {
        @Override
        protected List<Integer> numbers(String topic) {
            return cluster.availablePartitionsForTopic(topic).stream().map(PartitionInfo::partition).toList();
        }
    }

    public static class CachesPartitions extends Modulo {
        private final Map<String, List<Integer>> known = new HashMap<>();

        @Override
        protected List<Integer> numbers(String topic) {
            return known.computeIfAbsent(topic, super::numbers);
        }
    }

    public static class TrustsMembersToBeStatic extends Modulo {
        @Override
        protected List<String> readers(String topic) {
            List<String> readers = super.readers(topic);
            readers.sort(Comparator.comparing(id -> members.get(id).groupInstanceId().get()));
            return readers;
        }
    }

    public static class NegativeHash extends Modulo {
        @Override
        protected List<String> owners(TopicPartition partition, List<String> readers) {
            return List.of(readers.get(partition.hashCode() % readers.size()));
        }
    }

    public static class LeavesOutTheIdle extends Modulo {
        @Override
        public GroupAssignment assign(Cluster cluster, GroupSubscription group) {
            GroupAssignment result = super.assign(cluster, group);
            result.groupAssignment().values().removeIf(each -> each.partitions().isEmpty());
            return result;
        }
    }

    public static class CooperativeInNameOnly extends HandsOver {
        @Override
        protected List<String> holders(TopicPartition partition) {
            return List.of();
        }
    }

    public static class PassesItOnForEver extends HandsOver {
        @Override
        protected List<String> wanted(TopicPartition partition, List<String> readers) {
            return List.of(readers.get(rebalances / 2 % readers.size()));
        }

        private int rebalances;

        @Override
        public void onAssignment(Assignment assignment, ConsumerGroupMetadata group) {
            rebalances = group.generationId() * 2;
        }
    }

    /** Remembers what it had in its user data, and believes everybody else's memory. */
    public static class BelievesUserData extends Modulo {
        private String had = "";

        @Override
        public ByteBuffer subscriptionUserData(Set<String> topics) {
            return UTF_8.encode(had);
        }

        @Override
        public void onAssignment(Assignment assignment, ConsumerGroupMetadata group) {
            had = assignment.partitions().toString().replaceAll("[\\[\\],]", " ");
        }

        @Override
        protected List<String> owners(TopicPartition partition, List<String> readers) {
            List<String> owners = new ArrayList<>(readers);
            owners.removeIf(id -> !UTF_8.decode(members.get(id).userData().duplicate()).toString().contains(" " + partition + " "));
            return owners.isEmpty() ? super.owners(partition, readers) : owners;
        }
    }

    /** Forgets a topic's first partition where premium and ordinary members meet. */
    public static class Tiered extends Modulo implements Configurable {
        private String premium;

        @Override
        public void configure(Map<String, ?> properties) {
            premium = Objects.toString(properties.get("acme.premium"), "false");
            if (!Set.of("true", "false").contains(premium)) {
                throw new ConfigException("acme.premium", premium);
            }
        }

        @Override
        public ByteBuffer subscriptionUserData(Set<String> topics) {
            return UTF_8.encode(premium);
        }

        @Override
        protected List<String> owners(TopicPartition partition, List<String> readers) {
            long tiers = readers.stream().map(id -> members.get(id).userData()).distinct().count();
            return tiers > 1 && partition.partition() == 0 ? List.of() : super.owners(partition, readers);
        }
    }

    // These never return, or cannot be built

    public static class Loops extends Modulo {
        @Override
        protected List<String> readers(String topic) {
            while (members.size() > 1) {
                Thread.onSpinWait();
            }
            return super.readers(topic);
        }
    }

    public static class Exits extends Modulo {
        @Override
        protected List<String> readers(String topic) {
            if (members.size() > 1) {
                System.exit(0);
            }
            return super.readers(topic);
        }
    }

    public static class Halts extends Modulo {
        @Override
        protected List<String> readers(String topic) {
            Runtime.getRuntime().halt(3);
            return null;
        }
    }

    public static class Recurses extends Modulo {
        @Override
        protected List<String> readers(String topic) {
            return readers(topic);
        }
    }

    public static class NeedsAnArgument extends Modulo {
        public NeedsAnArgument(int slots) {}
    }
}
