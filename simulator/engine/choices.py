"""The choices that Kafka leaves open."""

from base64 import urlsafe_b64encode
from collections.abc import Callable, Mapping, Sequence
from random import Random
from uuid import UUID

from simulator.engine.clock import Clock
from simulator.trace import Partitions


class Choices:
    """Draws each choice from the seed. A subclass can pin them to what a real broker chose.

    Every group has its own stream, so adding a group changes nothing in the others.
    """

    def __init__(self, seed: int = 0) -> None:
        self.clock = Clock()
        """That of the run, for a subclass whose choices depend on the time."""
        self._seed = seed
        self._streams: dict[str, Random] = {}

    def stream(self, name: str) -> Random:
        if name not in self._streams:
            self._streams[name] = Random(f"{self._seed}/{name}")
        return self._streams[name]

    def member_id(self, group: str, member: str, instance_id: str | None) -> str:
        """A fresh id. The member's name stands for its client id."""
        uuid = UUID(int=self.stream(group).getrandbits(128), version=4)
        return f"{instance_id or member}-{uuid}"

    def random_member_id(self, group: str, member: str) -> str:
        """A fresh id under the consumer protocol, where ids do not sort by client id."""
        return urlsafe_b64encode(self.stream(group).randbytes(16)).decode().rstrip("=")

    def successor(self, group: str, generation: int, member_ids: Sequence[str]) -> str:
        """Who leads `generation`, when the last leader is gone or has missed the join."""
        return self.stream(group).choice(member_ids)

    def break_tie(self, group: str, generation: int, protocols: Sequence[str]) -> str:
        """Which protocol wins a tied vote. Hash order decides it, so always the same one."""
        return min(protocols, key=lambda name: Random(f"{self._seed}/{name}").random())

    def order(self, group: str, generation: int, member_ids: Sequence[str]) -> Sequence[str]:
        """The order in which the leader is given the members."""
        draw = self.stream(group).random
        return sorted(member_ids, key=lambda _: draw())

    def target(
        self, group: str, epoch: int, computed: Mapping[str, Partitions]
    ) -> Mapping[str, Partitions]:
        """What each member id is to get. Another implementation may break ties differently."""
        return computed

    def delays(self, group: str, member: str, most_ms: int) -> Callable[[], int]:
        """A source of one-way network delays between this member and its coordinator."""
        draw = self.stream(group).random
        return (lambda: 1 + int(draw() * most_ms)) if most_ms else (lambda: 0)


class InOrderOfId(Choices):
    """The same draws, but the leader gets the members sorted. `drawn` keeps what it replaces."""

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.drawn: dict[tuple[str, int], Sequence[str]] = {}

    def order(self, group: str, generation: int, member_ids: Sequence[str]) -> Sequence[str]:
        self.drawn[group, generation] = super().order(group, generation, member_ids)
        return sorted(member_ids)
