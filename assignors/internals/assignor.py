"""What our assignors need of kafka-python that it does not offer."""

import sys
from collections import defaultdict
from collections.abc import Iterable
from types import FrameType
from typing import Any

from kafka.cluster import ClusterMetadata
from kafka.coordinator.assignors.abstract import RebalanceProtocol
from kafka.coordinator.consumer import ConsumerCoordinator

from assignors.protocol.client import ReportedPartitions

# The coordinator calls an assignor directly; the rest is room for subclasses and wrappers.
_CALL_DEPTH = 8
_COORDINATOR_FILE = ConsumerCoordinator.group_protocols.__code__.co_filename


class CoordinatorClient:
    """A `Client` that reads a real consumer's coordinator."""

    def __init__(self, coordinator: Any, rack: str | None = None) -> None:
        self._coordinator = coordinator
        self.rack = rack

    def owned_partitions(self) -> ReportedPartitions:
        coordinator = self._coordinator
        owned = defaultdict(list)
        # An eager consumer lists its partitions until the next assignment, but has given them up.
        if coordinator._rebalance_protocol == RebalanceProtocol.COOPERATIVE:
            for topic, number in sorted(coordinator._subscription.assigned_partitions()):
                owned[topic].append(number)
        return ReportedPartitions(dict(owned), coordinator._generation.generation_id)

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
