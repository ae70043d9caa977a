"""Every record that was sent, and every time that one was handled.

A record that went through a partitioner is *listed*: it has a row of its own. A starting backlog
and steady traffic have no keys, so they are only *counted*, and known by their offsets. They come
before the listed records of their partition.
"""

from array import array
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from simulator.trace.events import Partition

Column: TypeAlias = "array[int]"

NO_KEY = -1


def usable_handlers(allowed: int, hot_key_share: float) -> float:
    """How many of the handlers that may share a partition its keys can keep busy.

    The most frequent key has one, and the others go no faster, or they would leave it behind.
    """
    return allowed if hot_key_share * allowed <= 1 else 1 / hot_key_share


def _small() -> Column:
    return array("i")


def _large() -> Column:
    return array("q")


class Sender(NamedTuple):
    """A producer."""

    name: str
    topic: str
    records: Sequence[int]
    """The numbers of its listed records, ascending."""
    acks: int | str = "all"
    idempotent: bool = True
    keys: Sequence[str] | None = None
    """The text of each key number, if it is not the number itself."""
    sending_ms: range = range(0)
    """While it sends at a fixed rate. Empty if the scenario gives its records one by one."""
    steady: bool = False
    """Its records are those of its topic's flows."""


class Flow(NamedTuple):
    """A partition's counted records: a backlog at time 0, and then steady traffic."""

    backlog: int
    per_ms: float = 0.0
    start_ms: int = 0
    stop_ms: int = 0
    phase: float = 0.5
    """Between 0 and 1. It keeps partitions with equal rates from getting records all at once."""
    hot_key_share: float = 0.0
    """The part of its records that its most frequent key has. Zero stands for very many keys."""

    def written_by(self, at_ms: float) -> int:
        if at_ms <= self.start_ms:
            return self.backlog
        elapsed_ms = (at_ms if at_ms < self.stop_ms else self.stop_ms) - self.start_ms
        return self.backlog + int(self.per_ms * elapsed_ms + self.phase)

    @property
    def total(self) -> int:
        return self.written_by(self.stop_ms)

    def sent_ms(self, offset: int) -> float:
        """For an offset past the backlog."""
        return self.start_ms + (offset - self.backlog + 1 - self.phase) / self.per_ms


@dataclass(slots=True, order=True)
class Span:
    """Consecutive counted records. The n-th, from 1, was finished at `start_ms + n * step_ms`."""

    offset: int
    records: int
    member: str
    start_ms: float
    step_ms: float

    def finished_ms(self, offset: int) -> float:
        return self.start_ms + (offset - self.offset + 1) * self.step_ms

    @property
    def end_ms(self) -> float:
        return self.start_ms + self.records * self.step_ms

    def goes_on_as(self, offset: int, member: str, start_ms: float, step_ms: float) -> bool:
        """Whether one span can stand for this and for what follows it."""
        return (
            self.step_ms == step_ms
            and self.member == member
            and self.offset + self.records == offset
            and abs(self.end_ms - start_ms) < 1e-4
        )


@dataclass(slots=True)
class Sent:
    """A listed record's number is its row, and rows are in order of sending."""

    sources: list[Sender] = field(default_factory=list)
    source: Column = field(default_factory=_small)
    key: Column = field(default_factory=_small)
    keyless: bytearray = field(default_factory=bytearray)
    """Set for a record that has no key in Kafka, so that `key` is the id in its value."""
    partition: Column = field(default_factory=_small)
    at_ms: Column = field(default_factory=_large)
    failed: Column = field(default_factory=_small)
    """The records whose producer was told that they failed."""
    flows: dict[str, list[Flow]] = field(default_factory=dict)
    """By topic and partition."""

    def partition_of(self, record: int) -> Partition:
        return self.sources[self.source[record]].topic, self.partition[record]

    def ordering_key(self, record: int) -> int:
        """Under `order_by: key`, all of a partition's records without a key are in order."""
        return NO_KEY if self.keyless[record] else self.key[record]

    def totals(self) -> dict[str, dict[str, int]]:
        """How many records each producer sent, and how many of them failed."""
        failed = Counter(map(self.source.__getitem__, self.failed))
        return {
            source.name: {"sent": self._count(source), "failed": failed[number]}
            for number, source in enumerate(self.sources)
        }

    def _count(self, source: Sender) -> int:
        if source.steady:
            return sum(flow.total - flow.backlog for flow in self.flows[source.topic])
        return len(source.records)


@dataclass(slots=True)
class Handled:
    """Every time that a group's handler finished a record. One member's rows are in order."""

    members: list[str] = field(default_factory=list)
    member: Column = field(default_factory=_small)
    record: Column = field(default_factory=_small)
    offset: Column = field(default_factory=_large)
    at_ms: Column = field(default_factory=_large)
    spans: dict[Partition, list[Span]] = field(default_factory=dict)
    first_offsets: dict[Partition, int] = field(default_factory=dict)
    """Where the group stood in the backlog at time 0."""
    committed: dict[Partition, int] = field(default_factory=dict)
    """Where it stood at the end."""
