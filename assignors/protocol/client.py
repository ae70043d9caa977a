"""What an assignor may ask of the consumer that it runs in."""

from typing import NamedTuple, Protocol

from assignors.group import Partitions

NO_GENERATION = -1


class Holding(NamedTuple):
    """Partitions, and the generation in which their holder last joined."""

    partitions: Partitions
    generation: int = NO_GENERATION


class Client(Protocol):
    """A consumer, real or simulated. An assignor receives one through `attach(client)`."""

    @property
    def rack(self) -> str | None:
        """The consumer's `client_rack`."""

    def holding(self) -> Holding:
        """What the consumer keeps through the coming join: nothing if it is eager or expelled."""

    def request_rejoin(self) -> None:
        """Make the consumer join again at its next poll."""
