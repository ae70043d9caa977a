package zoo;

import java.util.*;
import org.apache.kafka.common.Uuid;
import org.apache.kafka.coordinator.group.api.assignor.*;

/** Broker-side assignors: a few that are naive but right, and many with one mistake each. */
public final class BrokerZoo {
    /** Partition n goes to subscriber n, wrapping around. */
    public static class Modulo implements ConsumerGroupPartitionAssignor {
        protected GroupSpec group;
        protected SubscribedTopicDescriber topics;

        @Override
        public String name() {
            return "zoo";
        }

        @Override
        public GroupAssignment assign(GroupSpec group, SubscribedTopicDescriber topics) {
            this.group = group;
            this.topics = topics;
            Map<String, Map<Uuid, Set<Integer>>> plan = new HashMap<>();
            for (Uuid topic : subscribed()) {
                for (int number = 0; number < count(topic); number++) {
                    for (String owner : owners(topic, number, readers(topic))) {
                        plan.computeIfAbsent(owner, id -> new HashMap<>())
                                .computeIfAbsent(topic, id -> new HashSet<>())
                                .add(number);
                    }
                }
            }
            // Members that get nothing are left out, which a broker allows.
            Map<String, MemberAssignment> result = new HashMap<>();
            plan.forEach((id, partitions) -> result.put(id, () -> partitions));
            return new GroupAssignment(result);
        }

        protected Set<Uuid> subscribed() {
            Set<Uuid> subscribed = new TreeSet<>();
            group.memberIds().forEach(id -> subscribed.addAll(group.memberSubscription(id).subscribedTopicIds()));
            return subscribed;
        }

        protected int count(Uuid topic) {
            return topics.numPartitions(topic);
        }

        protected List<String> readers(Uuid topic) {
            List<String> readers = new ArrayList<>(new TreeSet<>(group.memberIds()));
            readers.removeIf(id -> !group.memberSubscription(id).subscribedTopicIds().contains(topic));
            return readers;
        }

        protected List<String> owners(Uuid topic, int number, List<String> readers) {
            return List.of(readers.get(number % readers.size()));
        }

        protected List<String> previous(Uuid topic, int number, Collection<String> among) {
            List<String> owners = new ArrayList<>(among);
            owners.removeIf(id -> !group.memberAssignment(id).partitions().getOrDefault(topic, Set.of()).contains(number));
            return owners;
        }
    }

    public static class NeverMoves extends Modulo {
        @Override
        protected List<String> owners(Uuid topic, int number, List<String> readers) {
            List<String> owners = previous(topic, number, readers);
            return owners.isEmpty() ? super.owners(topic, number, readers) : owners;
        }
    }

    /** A client-side cooperative assignor must not do this. Here the broker does the hand-over. */
    public static class AlwaysMoves extends Modulo {
        @Override
        protected List<String> owners(Uuid topic, int number, List<String> readers) {
            List<String> others = new ArrayList<>(readers);
            others.removeAll(previous(topic, number, readers));
            return super.owners(topic, number, others.isEmpty() ? readers : others);
        }
    }

    // One mistake each

    public static class EverythingToEveryone extends Modulo {
        @Override
        protected List<String> owners(Uuid topic, int number, List<String> readers) {
            return readers;
        }
    }

    public static class IgnoresSubscriptions extends Modulo {
        @Override
        protected List<String> readers(Uuid topic) {
            return new ArrayList<>(new TreeSet<>(group.memberIds()));
        }
    }

    public static class ReadsOneSubscription extends Modulo {
        @Override
        protected Set<Uuid> subscribed() {
            return group.memberIds().stream().sorted().findFirst()
                    .map(id -> group.memberSubscription(id).subscribedTopicIds()).orElse(Set.of());
        }
    }

    public static class DropsTheRemainder extends Modulo {
        @Override
        protected int count(Uuid topic) {
            return super.count(topic) - super.count(topic) % readers(topic).size();
        }
    }

    public static class OneTooMany extends Modulo {
        @Override
        protected int count(Uuid topic) {
            return super.count(topic) + 1;
        }
    }

    public static class CachesCounts extends Modulo {
        private final Map<Uuid, Integer> known = new HashMap<>();

        @Override
        protected int count(Uuid topic) {
            return known.computeIfAbsent(topic, super::count);
        }
    }

    public static class KeepsWhatIsUnsubscribed extends Modulo {
        @Override
        protected List<String> owners(Uuid topic, int number, List<String> readers) {
            List<String> owners = previous(topic, number, group.memberIds());
            return owners.isEmpty() ? super.owners(topic, number, readers) : owners;
        }
    }

    public static class ReturnsOnlyWhatIsNew extends Modulo {
        @Override
        protected List<String> owners(Uuid topic, int number, List<String> readers) {
            return group.isPartitionAssigned(topic, number) ? List.of() : super.owners(topic, number, readers);
        }
    }

    /** As a client-side cooperative assignor would. A broker never asks a second time. */
    public static class WithholdsWhatMoves extends Modulo {
        @Override
        protected List<String> owners(Uuid topic, int number, List<String> readers) {
            List<String> wanted = super.owners(topic, number, readers);
            return wanted.containsAll(previous(topic, number, readers)) ? wanted : List.of();
        }
    }

    public static class GivesAndKeeps extends Modulo {
        @Override
        protected List<String> owners(Uuid topic, int number, List<String> readers) {
            List<String> owners = previous(topic, number, readers);
            owners.addAll(super.owners(topic, number, readers));
            return owners;
        }
    }

    public static class StaysInItsRack extends Modulo {
        @Override
        protected List<String> owners(Uuid topic, int number, List<String> readers) {
            Set<String> racks = topics.racksForPartition(topic, number);
            readers.removeIf(id -> group.memberSubscription(id).rackId().map(rack -> !racks.contains(rack)).orElse(false));
            return readers.isEmpty() ? readers : super.owners(topic, number, readers);
        }
    }

    public static class TrustsMembersToBeStatic extends Modulo {
        @Override
        protected List<String> readers(Uuid topic) {
            List<String> readers = super.readers(topic);
            readers.sort(Comparator.comparing(id -> group.memberSubscription(id).instanceId().get()));
            return readers;
        }
    }

    public static class EditsThePreviousTarget extends Modulo {
        @Override
        protected Set<Uuid> subscribed() {
            for (String id : group.memberIds()) {
                Set<Uuid> wanted = group.memberSubscription(id).subscribedTopicIds();
                for (Uuid topic : List.copyOf(group.memberAssignment(id).partitions().keySet())) {
                    if (!wanted.contains(topic)) {
                        group.memberAssignment(id).partitions().remove(topic);
                    }
                }
            }
            return super.subscribed();
        }
    }
}
