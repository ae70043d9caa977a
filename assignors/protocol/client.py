"""What an assignor may ask of the consumer that it runs in."""

from collections.abc import Callable, Mapping
from typing import NamedTuple, Protocol, TypeAlias, runtime_checkable

from assignors.group import PartitionsByTopic

NO_GENERATION = -1


class ReportedPartitions(NamedTuple):
    """Partitions, and the generation in which their owner last joined."""

    partitions: PartitionsByTopic
    generation: int = NO_GENERATION


class Client(Protocol):
    """A consumer, real or simulated. An assignor receives one through `attach(client)`."""

    @property
    def rack(self) -> str | None:
        """The consumer's `client_rack`."""

    def owned_partitions(self) -> ReportedPartitions:
        """What it keeps through the coming join: nothing if it is eager, or was removed."""

    def request_rejoin(self) -> None:
        """Make the consumer join again, which starts a rebalance."""


class Offsets(NamedTuple):
    """How far a consumer has read a partition, and where its log ends."""

    position: int
    end: int


Observer: TypeAlias = Callable[[float, Mapping[tuple[str, int], Offsets]], None]
"""Takes the time in seconds, from any origin, and offsets by topic and partition number."""


@runtime_checkable
class WatchingClient(Client, Protocol):
    """A client that can also measure: `GroupConsumer`'s, and the simulator's."""

    def watch(self, seconds: float, observer: Observer) -> None:
        """Show `observer` the owned partitions about every `seconds`, but never in a rebalance."""
