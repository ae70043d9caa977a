"""What `status()` returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from kafka.structs import TopicPartition

from assignors.delivery.records import RecordPosition

State: TypeAlias = Literal[
    "idle", "joining", "stable", "rebalancing", "disconnected", "stuck", "failed", "closed"
]


class PartitionStatus(NamedTuple):
    """A figure is None until the broker has given it."""

    position: int | None
    """The lowest offset that is not done."""
    committed: int | None
    lag: int | None
    """Records that are not done, whether fetched or not."""


class Rebalance(NamedTuple):
    at: float
    """When it ended, as `time.time()` counts."""
    seconds: float
    cause: str
    gained: frozenset[TopicPartition]
    given_up: frozenset[TopicPartition]


@dataclass(frozen=True)
class Status:
    """What `GroupConsumer.status()` returns. docs/guides/service.md explains each state."""

    state: State
    generation: int
    partitions: Mapping[TopicPartition, PartitionStatus]
    last_progress: float
    """When a record was last finished, as `time.time()` counts; now, if none is waiting."""
    last_rebalance: Rebalance | None
    handled: int = 0
    """Records that this consumer has finished, dead letters aside."""
    retried: int = 0
    """Times that a record was put back, to be tried again."""
    dead: int = 0
    in_hand: int = 0
    oldest_waiting: float | None = None
    """Seconds since the timestamp of the oldest record that is fetched and not done."""
    outage: bool = False
    """Whether handlers hold back, because of an error that `Retry(outage=True)` names."""
    stuck: tuple[RecordPosition, ...] = ()
    """Up to 100 records that have failed and wait for another try, or are long in hand."""
    rebalances: int = 0

    @property
    def ready(self) -> bool:
        """Whether it is in its group, and handles the records of what it owns."""
        return self.state in ("stable", "rebalancing")

    @property
    def alive(self) -> bool:
        """False if only a restart will help. A broker or a dependency that is down is no reason."""
        return self.state not in ("stuck", "failed", "closed")

    @property
    def lag(self) -> int:
        return sum(partition.lag or 0 for partition in self.partitions.values())
