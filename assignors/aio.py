"""Our assignors and key-based partitioners, in the shapes that aiokafka calls."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

try:
    from aiokafka.cluster import ClusterMetadata
except ImportError as error:
    raise ImportError("assignors.aio needs it: pip install aiokafka") from error

from aiokafka.coordinator.protocol import (
    ConsumerProtocolMemberAssignment,
    ConsumerProtocolMemberMetadata,
)
from kafka.coordinator.assignors.abstract import RebalanceProtocol
from kafka.protocol.consumer.metadata import (
    ConsumerProtocolAssignment,
    ConsumerProtocolSubscription,
)

from assignors.partitioners.id_mod import IdModPartitioner
from assignors.partitioners.keyed import KeyedPartitioner
from assignors.plugins.base import NOTHING_OWNED, BaseAssignor
from assignors.protocol.client import NO_GENERATION, ReportedPartitions

__all__ = ["AIOAssignor", "AIOPartitioner"]


class AIOPartitioner:
    """For `AIOKafkaProducer(partitioner=AIOPartitioner(KeyPartitioner()))`."""

    def __init__(self, partitioner: KeyedPartitioner | IdModPartitioner) -> None:
        by_id_in_key = isinstance(partitioner, IdModPartitioner) and partitioner.reads_key
        if not (by_id_in_key or isinstance(partitioner, KeyedPartitioner)):
            raise TypeError(
                "aiokafka shows a partitioner only the key, so it needs a KeyPartitioner(...), "
                "ReservedPartitioner(...) or IdModPartitioner(source='key') object, "
                f"not {partitioner!r}"
            )
        self._partitioner = partitioner

    def __call__(
        self, key: bytes | None, all_partitions: Sequence[int], available: Sequence[int]
    ) -> int:
        count = self._partitioner.usable_count(len(all_partitions))
        if isinstance(self._partitioner, IdModPartitioner):
            return self._partitioner.id_in_key(key) % count
        placed = None if key is None else self._partitioner.place(bytes(key), count)
        if placed is None:
            return self._partitioner.scatter(count, available.__contains__)
        return placed


class AIOAssignor:
    """For `AIOKafkaConsumer(partition_assignment_strategy=[AIOAssignor(StickyAssignor)])`.

    Takes a class or an object. It remembers its consumer's partitions, so make one per consumer.
    """

    def __init__(self, assignor: BaseAssignor | type[BaseAssignor]) -> None:
        assignor = assignor() if isinstance(assignor, type) else assignor
        if not isinstance(assignor, BaseAssignor):
            raise TypeError(f"expected an assignor built on this package's, not {assignor!r}")
        self.name = str(assignor.name)
        if self.name == "cooperative-sticky":
            raise ValueError("aiokafka cannot rebalance cooperatively: use StickyAssignor")
        if RebalanceProtocol.COOPERATIVE in assignor.supported_protocols():  # type: ignore[no-untyped-call]
            # An aiokafka leader cannot see what cooperative members still hold, and would hand
            # it to others. Under another name, the broker keeps the two kinds apart.
            self.name += "-eager"
        assignor.attach(_EagerClient())
        self._assignor = assignor

    def metadata(self, topics: Iterable[str]) -> bytes:
        # As bytes, the rack that aiokafka's own type has no field for reaches other leaders.
        return bytes(self._assignor.metadata(topics).encode())

    def assign(
        self, cluster: ClusterMetadata, members: Mapping[str, ConsumerProtocolMemberMetadata]
    ) -> dict[str, bytes]:
        joined = [_Joined(member_id, _subscription(sent)) for member_id, sent in members.items()]
        view: Any = _WithoutRacks(cluster)
        assignments = self._assignor.assign(view, joined)
        return {member_id: bytes(given.encode()) for member_id, given in assignments.items()}

    def on_assignment(self, assignment: ConsumerProtocolMemberAssignment) -> None:
        given = ConsumerProtocolAssignment(0, assignment.assignment, assignment.user_data)
        self._assignor.on_assignment(given, NO_GENERATION)


class _EagerClient:
    """An aiokafka consumer gives up everything before it joins, so it never owes a rejoin."""

    rack = None

    def owned_partitions(self) -> ReportedPartitions:
        return NOTHING_OWNED

    def request_rejoin(self) -> None:
        pass


class _Joined(NamedTuple):
    member_id: str
    metadata: ConsumerProtocolSubscription
    group_instance_id: None = None


class _WithoutRacks:
    """The cluster for a leader that is told no member's rack, and so has no use for brokers'."""

    def __init__(self, cluster: ClusterMetadata) -> None:
        self.partitions_for_topic = cluster.partitions_for_topic

    def brokers(self) -> tuple[()]:
        return ()


def _subscription(sent: ConsumerProtocolMemberMetadata) -> ConsumerProtocolSubscription:
    """aiokafka decodes only the fields of version 0, whatever was sent."""
    return ConsumerProtocolSubscription(
        version=0, topics=sent.subscription, user_data=sent.user_data
    )
