"""Our plug-ins in one real group with Java's consumer, librdkafka and kafka-python's own."""

import pytest
from kafka.coordinator.assignors import cooperative_sticky, roundrobin
from kafka.coordinator.assignors import range as range_

import assignors
from tests.support.live import ConfluentMember, JavaMember, LiveGroup, PythonMember

PARTITIONS = 12
STRATEGIES = {
    "range": ("RangeAssignor", range_.RangePartitionAssignor),
    "roundrobin": ("RoundRobinAssignor", roundrobin.RoundRobinPartitionAssignor),
    "cooperative-sticky": (
        "CooperativeStickyAssignor",
        cooperative_sticky.CooperativeStickyAssignor,
    ),
}


def evenly_shared(holdings):
    owned = sorted(number for numbers in holdings.values() for number in numbers)
    counts = {len(numbers) for numbers in holdings.values()}
    return owned == list(range(PARTITIONS)) and len(counts) == 1


@pytest.mark.parametrize("leader", ["ours", "java", "confluent", "stock"])
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_mixed_group_settles_with_one_owner_each(broker, strategy, leader):
    class_name, stock = STRATEGIES[strategy]
    clients = {
        "ours": (PythonMember, getattr(assignors, class_name)),
        "java": (JavaMember, class_name),
        "confluent": (ConfluentMember, strategy),
        "stock": (PythonMember, stock),
    }
    with LiveGroup(broker, PARTITIONS) as group:
        # The member that joins an empty group leads it for as long as it stays.
        joiners = sorted(clients, key=lambda name: name != leader)
        for name in joiners:
            group.add(name, *clients[name])
            group.settle(evenly_shared)
        group.remove(joiners[-1])
        group.settle(evenly_shared)
        assert group.describe()["protocol_data"] == strategy
        assert not group.double_owners()
