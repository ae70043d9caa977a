"""What a rule reports, and the words for it."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

from simulator.common.wording import listing
from simulator.scenario.ranges import format_ranges
from simulator.trace import Partition, by_topic

_LONGEST_RANGES = 40


@dataclass(frozen=True, slots=True)
class Finding:
    """A broken rule or, if `hazard` is set, harm that Kafka permits."""

    rule: str
    at_ms: int
    group: str
    message: str
    generation: int | None = None
    partitions: tuple[Partition, ...] = ()
    members: tuple[str, ...] = ()
    records: int = 0
    """How many records it concerns."""
    hazard: bool = False

    def to_json(self) -> dict[str, Any]:
        plain = {name: getattr(self, name) for name in Finding.__slots__}
        return plain | {"partitions": by_topic(self.partitions), "members": list(self.members)}


def name_numbers(numbers: Iterable[int]) -> str:
    text = format_ranges(numbers)
    if len(text) > _LONGEST_RANGES:
        return text[:_LONGEST_RANGES].rpartition(",")[0] + ",..."
    return text


def name_partitions(partitions: Collection[Partition]) -> str:
    """Such as `audit[1] and orders[0-2,5]`."""
    topics = by_topic(partitions).items()
    return listing([f"{topic}[{name_numbers(numbers)}]" for topic, numbers in topics])


def clock_time(at_ms: int) -> str:
    """Such as `1:05.250`, with hours in front once there are any."""
    minutes, ms = divmod(at_ms, 60_000)
    hours = f"{minutes // 60}:{minutes % 60:02}" if minutes >= 60 else minutes
    return f"{hours}:{ms // 1_000:02}.{ms % 1_000:03}"
