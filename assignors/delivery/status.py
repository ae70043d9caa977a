"""What `status()` returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from kafka.structs import TopicPartition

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

    @property
    def ready(self) -> bool:
        """Whether it is in its group, and handles the records of what it owns."""
        return self.state in ("stable", "rebalancing")

    @property
    def lag(self) -> int:
        return sum(partition.lag or 0 for partition in self.partitions.values())
