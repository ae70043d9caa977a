"""What our assignors need of kafka-python that it does not offer."""

import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence
from types import FrameType
from typing import Any

from kafka.cluster import ClusterMetadata
from kafka.coordinator.assignors.abstract import RebalanceProtocol
from kafka.coordinator.consumer import ConsumerCoordinator
from kafka.protocol.consumer.metadata import (
    ConsumerProtocolAssignment,
    ConsumerProtocolSubscription,
)

from assignors.group import Partitions
from assignors.protocol.client import OwnedPartitions

# The coordinator calls an assignor directly; the rest is room for subclasses and wrappers.
_CALL_DEPTH = 8
_COORDINATOR_FILE = ConsumerCoordinator.group_protocols.__code__.co_filename


class CoordinatorClient:
    """A `Client` that reads a real consumer's coordinator."""

    def __init__(self, coordinator: Any, rack: str | None = None) -> None:
        self._coordinator = coordinator
        self.rack = rack

    def owned_partitions(self) -> OwnedPartitions:
        coordinator = self._coordinator
        owned = defaultdict(list)
        # An eager consumer lists its partitions until the next assignment, but has given them up.
        if coordinator._rebalance_protocol == RebalanceProtocol.COOPERATIVE:
            for topic, number in sorted(coordinator._subscription.assigned_partitions()):
                owned[topic].append(number)
        return OwnedPartitions(dict(owned), coordinator._generation.generation_id)

    def request_rejoin(self) -> None:
        self._coordinator.request_rejoin()


def calling_client() -> CoordinatorClient | None:
    """The consumer whose coordinator is calling the assignor, if one is.

    kafka-python tells an assignor neither that partitions were lost, nor that the consumer is
    eager, nor what another assignor in its list was given, and it passes no handle to ask with.
    """
    frame: FrameType | None = sys._getframe(1)
    for _ in range(_CALL_DEPTH):
        if frame is None:
            break
        if frame.f_code.co_filename == _COORDINATOR_FILE:
            return CoordinatorClient(frame.f_locals["self"])
        frame = frame.f_back
    return None


def partition_metadata(cluster: ClusterMetadata, topic: str) -> Iterable[Any]:
    """A topic's `leader_id` and `replica_nodes`, in partition order.

    The public `is_replica_node` would take a call for every partition and broker.
    """
    by_number = cluster._partitions[topic]
    return map(by_number.__getitem__, sorted(by_number))


# kafka-python's constructors look every field up in a schema, which costs more than a range plan.


def new_subscription(
    topics: list[str],
    user_data: bytes | None,
    owned_partitions: Sequence[Any],
    generation: int,
    rack: str | None,
    version: int,
) -> ConsumerProtocolSubscription:
    subscription: Any = object.__new__(ConsumerProtocolSubscription)
    subscription._version = version
    subscription.tags = subscription.unknown_tags = None
    subscription.topics = topics
    subscription.user_data = user_data
    subscription.owned_partitions = owned_partitions
    subscription.generation_id = generation
    subscription.rack_id = rack
    return subscription  # type: ignore[no-any-return]


def new_assignment(
    assigned_partitions: Sequence[Any], user_data: bytes | None, version: int = 0
) -> ConsumerProtocolAssignment:
    assignment: Any = object.__new__(ConsumerProtocolAssignment)
    assignment._version = version
    assignment.tags = assignment.unknown_tags = None
    assignment.assigned_partitions = assigned_partitions
    assignment.user_data = user_data
    return assignment  # type: ignore[no-any-return]


def new_entries(message: Any, partitions: Partitions, version: int) -> list[Any]:
    """The array of topics and partitions in a decoded subscription or assignment."""
    new, kind = object.__new__, message.TopicPartition
    entries = []
    for topic, numbers in partitions.items():
        entry = new(kind)
        entry._version = version
        entry.tags = entry.unknown_tags = None
        entry.topic = topic
        entry.partitions = [*numbers]
        entries.append(entry)
    return entries
