"""One consumer's list of assignors, whatever language and library each is written for."""

from collections.abc import Collection, Iterable, Sequence
from typing import Protocol

from assignors.membership.assignors import configured_alike, pins_partitions
from assignors.protocol import codec
from assignors.protocol.client import Client
from simulator.engine.interfaces import CallFailed, JoinedMember
from simulator.engine.metadata import Metadata
from simulator.errors import InputError, quote
from simulator.hosts.calls import Calls

EAGER = "EAGER"
COOPERATIVE = "COOPERATIVE"


class HostedAssignor(Protocol):
    """An assignor object behind bytes and plain data. Its methods raise whatever it raises."""

    name: str
    protocols: Collection[str]

    def subscription(self, topics: Iterable[str]) -> bytes: ...

    def assign(self, members: Sequence[JoinedMember], metadata: Metadata) -> dict[str, bytes]:
        """Members that it gave nothing readable are left out."""

    def on_assignment(self, assignment: bytes, member_id: str, generation: int) -> None: ...


class AssignorList:
    def __init__(self, assignors: Iterable[HostedAssignor], client: Client, calls: Calls) -> None:
        self._client = client
        self._run = calls.run
        self._by_name = {assignor.name: assignor for assignor in assignors}
        shared = {EAGER, COOPERATIVE}.intersection(*(a.protocols for a in self._by_name.values()))
        if not shared:
            names = " and ".join(map(quote, self._by_name))
            raise InputError(f"no consumer can list {names}: they share no rebalance protocol")
        self.cooperative = COOPERATIVE in shared

    def subscriptions(self, topics: Iterable[str], *, as_java: bool) -> dict[str, bytes]:
        encoded = {}
        for name, assignor in self._by_name.items():
            if as_java:
                encoded[name] = self._run("metadata", self._subscribe_as_java, assignor, topics)
            else:
                encoded[name] = self._run("metadata", assignor.subscription, topics)
        return encoded

    def _subscribe_as_java(self, assignor: HostedAssignor, topics: Iterable[str]) -> bytes:
        given = codec.read_subscription(assignor.subscription(topics))
        owned, generation = self._client.owned_partitions()
        return codec.write_subscription(
            codec.Subscription(given.topics, given.user_data, owned, generation, self._client.rack)
        )

    def assign(
        self, protocol: str, members: Sequence[JoinedMember], metadata: Metadata
    ) -> dict[str, bytes]:
        result = self._run("assign", self._by_name[protocol].assign, members, metadata)
        if missing := [member_id for member_id, _, _ in members if member_id not in result]:
            raise CallFailed(
                "assign", f"left out {min(missing)}, which needs an assignment even if it is empty"
            )
        return result

    def on_assignment(
        self, protocol: str, assignment: bytes, member_id: str, generation: int
    ) -> None:
        assignor = self._by_name[protocol]
        self._run("on_assignment", assignor.on_assignment, assignment, member_id, generation)

    def configured_alike(self, protocol: str, one: bytes, other: bytes) -> bool:
        return configured_alike(self._plugin(protocol), protocol, one, other)

    def pins_partitions(self, protocol: str) -> bool:
        return pins_partitions(self._plugin(protocol))

    def _plugin(self, protocol: str) -> object:
        """The kafka-python assignor behind this name, if that is what it is."""
        return getattr(self._by_name[protocol], "plugin", None)
