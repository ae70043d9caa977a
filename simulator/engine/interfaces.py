"""What the engine needs of other people's code. Only bytes and plain data cross this line."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeVar

from assignors.protocol.client import Client
from simulator.engine.metadata import Metadata
from simulator.scenario import resolved

T = TypeVar("T")

Load: TypeAlias = Callable[[str, int], float]
"""The records a second that a topic's partition receives."""
JoinedMember: TypeAlias = tuple[str, str | None, bytes]
"""A member id, its instance id and its encoded subscription, as the leader receives them."""
ProducerRecord: TypeAlias = tuple[Any, bytes | None, Any, bytes | None]
"""Key and value, each before and after serialization."""


class CallFailed(Exception):
    """A call into a plug-in raised, hung, ended its process or returned something unusable."""

    def __init__(
        self,
        call: str,
        problem: str,
        error: BaseException | None = None,
        where: str | None = None,
    ) -> None:
        super().__init__(call, problem)
        self.call = call
        self.problem = problem
        self.error = error
        self.where = where


class HostedAssignors(Protocol):
    """One consumer's `partition.assignment.strategy`, under the classic protocol."""

    cooperative: bool

    def subscriptions(self, topics: Iterable[str], *, as_java: bool) -> dict[str, bytes]:
        """What to join with, by assignor name and in order of preference.

        Java's client adds its owned partitions, generation and rack to what the assignor sends.
        """

    def assign(
        self, protocol: str, members: Sequence[JoinedMember], metadata: Metadata
    ) -> dict[str, bytes]:
        """A readable assignment for every member id."""

    def on_assignment(
        self, protocol: str, assignment: bytes, member_id: str, generation: int
    ) -> None: ...

    def configured_alike(self, protocol: str, one: bytes, other: bytes) -> bool:
        """For `GroupConsumer`: whether two subscriptions differ in nothing that a user has set."""

    def pins_partitions(self, protocol: str) -> bool:
        """For `GroupConsumer`: whether users rely on where this strategy puts each partition."""


class MemberSpec(NamedTuple):
    """What a broker-side assignor is told of a member."""

    topics: Collection[str]
    """Its subscription. Some of the topics may not exist."""
    instance_id: str | None
    rack: str | None
    target: Collection[tuple[str, int]]
    """Its part of the previous target assignment."""


class GroupSpec(NamedTuple):
    members: Mapping[str, MemberSpec]
    """By member id."""
    metadata: Metadata
    topic_ids: Mapping[str, int]
    """128 bits for each topic that exists, and for any other that a target names."""
    changed: Collection[str] | None = None
    """If given, `members` are as this assignor's last result left them, but for these ids."""


class Amendments(dict[str, frozenset[tuple[str, int]]]):
    """A result in which the members that are left out keep their targets."""


class BrokerAssignor(Protocol):
    """A `group.remote.assignor`, under the consumer protocol."""

    name: str

    def assign(self, group: GroupSpec) -> Mapping[str, frozenset[tuple[str, int]]]:
        """The target of each member id. As in Kafka, nothing has validated it.

        Where the group says what has `changed`, the result may be `Amendments`.
        """


class Partitioner(Protocol):
    def partition(self, messages: Sequence[ProducerRecord], metadata: Metadata) -> list[int]:
        """A partition that exists for each record of one batch. Raises `InputError` otherwise."""


class Host(Protocol):
    """Builds fresh plug-ins. Here and in the assignors, a failure raises `CallFailed`."""

    def assignors(
        self, group: str, member: resolved.ScenarioMember, client: Client, load: Load
    ) -> HostedAssignors:
        """For a consumer process that starts."""

    def broker_assignor(self, name: str) -> BrokerAssignor:
        """For a group whose members vote for the built-in one of this name."""

    def partitioner(self, producer: resolved.ScenarioProducer) -> Partitioner: ...

    def guarded(self, call: str, function: Callable[..., T], *arguments: Any) -> T:
        """Call a function that a plug-in has handed to its client."""
