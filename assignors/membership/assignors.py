"""A member's list of assignors, ours or anybody's, seen from the side of the bytes."""

from collections.abc import Iterable
from typing import Any, Protocol

from kafka.coordinator.assignors.abstract import RebalanceProtocol

from assignors.network.messages import Joined, MetadataReply
from assignors.plugins.base import BaseAssignor
from assignors.plugins.cooperative import Assignor
from assignors.protocol import codec
from assignors.protocol.client import Client
from assignors.protocol.leader import JoinedGroup, assign_group
from assignors.protocol.userdata import read_cooperative
from assignors.protocol.wire import GarbledError

# Their user data is the previous assignment, which differs after every restart.
_STICKY = ("sticky", "cooperative-sticky")


class Assignors(Protocol):
    """What the state machine needs of them. The simulator has its own."""

    @property
    def cooperative(self) -> bool: ...

    def subscriptions(self, topics: frozenset[str]) -> dict[str, bytes]:
        """By protocol name, in order of preference."""

    def assign(
        self, joined: Joined, group: JoinedGroup, snapshot: MetadataReply
    ) -> dict[str, bytes]: ...

    def on_assignment(self, joined: Joined, assignment: bytes) -> None: ...

    def configured_alike(self, protocol: str, one: bytes, other: bytes) -> bool:
        """Whether two subscriptions differ in nothing that a user has set."""

    def pins_partitions(self, protocol: str) -> bool:
        """Whether the application relies on where this strategy puts each partition."""


class PluginAssignors:
    """Takes `AbstractPartitionAssignor` classes or objects."""

    def __init__(self, configured: Iterable[Any], client: Client) -> None:
        built = [each() if isinstance(each, type) else each for each in configured]
        for assignor in built:
            if not all(hasattr(assignor, part) for part in ("name", "metadata", "assign")):
                raise TypeError(f"{assignor!r:.100} is not an AbstractPartitionAssignor")
        if not built:
            raise ValueError("the list of assignors is empty")
        self._by_name = {assignor.name: assignor for assignor in built}
        self._client = client
        modes = set(RebalanceProtocol).intersection(*(a.supported_protocols() for a in built))
        if not modes:
            raise ValueError(f"no rebalance protocol suits all of {', '.join(self._by_name)}")
        self.cooperative = RebalanceProtocol.COOPERATIVE in modes
        for assignor in built:
            if attach := getattr(assignor, "attach", None):
                attach(client)

    def subscriptions(self, topics: frozenset[str]) -> dict[str, bytes]:
        return {name: self._subscription(each, topics) for name, each in self._by_name.items()}

    def assign(
        self, joined: Joined, group: JoinedGroup, snapshot: MetadataReply
    ) -> dict[str, bytes]:
        return assign_group(self._by_name[joined.protocol], snapshot.cluster(), group)

    def on_assignment(self, joined: Joined, assignment: bytes) -> None:
        decoded = codec.decode_assignment(assignment)
        self._by_name[joined.protocol].on_assignment(decoded, joined.generation)

    def configured_alike(self, protocol: str, one: bytes, other: bytes) -> bool:
        return configured_alike(self._by_name[protocol], protocol, one, other)

    def pins_partitions(self, protocol: str) -> bool:
        return pins_partitions(self._by_name[protocol])

    def _subscription(self, assignor: Any, topics: frozenset[str]) -> bytes:
        """As in Java, the consumer says what it owns. An assignor's memory of that may be wrong."""
        encoded = codec.encode_subscription(assignor.metadata(set(topics)))
        if isinstance(assignor, BaseAssignor) or not (self.cooperative or self._client.rack):
            return encoded
        try:
            subscription = codec.read_subscription(encoded)
        except GarbledError:
            return encoded  # A layout of its own, which only its like will read.
        owned, generation = self._client.owned_partitions()
        completed = subscription._replace(
            owned_partitions=owned,
            generation_id=generation,
            rack_id=subscription.rack_id or self._client.rack,
            version=codec.NEWEST_VERSION,
        )
        return codec.write_subscription(completed)


def pins_partitions(assignor: object) -> bool:
    return bool(getattr(assignor, "pins_partitions", False))


def configured_alike(assignor: object, protocol: str, one: bytes, other: bytes) -> bool:
    try:
        return _configuration(assignor, protocol, one) == _configuration(assignor, protocol, other)
    except GarbledError:
        return one == other


def _configuration(assignor: object, protocol: str, encoded: bytes) -> object:
    subscription = codec.read_subscription(encoded)
    own: object = None if protocol in _STICKY else subscription.user_data or None
    if isinstance(assignor, Assignor):
        own = assignor.configuration(read_cooperative(subscription.user_data)[1].data)
    return set(subscription.topics), subscription.rack_id or None, own
