"""Who is in a classic group, as far as its coordinator knows."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from assignors.network.messages import Join
from simulator.engine.coordinator.members import MemberIndex
from simulator.engine.messages import Connection, MemberAssignment, subscribed_topics


@dataclass(slots=True, eq=False)
class ClassicGroupMember:
    member_id: str
    connection: Connection
    request: Join
    assignment: MemberAssignment | None = None
    new: bool = False
    """It has yet to see the end of a join phase."""

    @property
    def name(self) -> str:
        return self.connection.client_id

    @property
    def instance_id(self) -> str | None:
        return self.connection.instance_id

    @property
    def topics(self) -> tuple[str, ...]:
        return subscribed_topics(self.request)


class ClassicMembers(MemberIndex[ClassicGroupMember]):
    def __init__(self) -> None:
        super().__init__()
        self._support: dict[str, int] = defaultdict(int)

    def add(self, member: ClassicGroupMember) -> None:
        super().add(member)
        for name in member.request.protocols:
            self._support[name] += 1

    def remove(self, member: ClassicGroupMember) -> None:
        super().remove(member)
        for name in member.request.protocols:
            self._support[name] -= 1

    def shared_protocols(self, request: Join) -> list[str]:
        """Those of the request's protocols that every member supports too."""
        support, everybody = self._support, len(self.by_id)
        return [name for name in request.protocols if support.get(name, 0) == everybody]

    def most_voted(self) -> list[str]:
        """The winners when each member votes for its favourite among the shared protocols."""
        shared = [name for name, count in self._support.items() if count == len(self.by_id)]
        if len(shared) == 1:
            return shared
        votes = Counter(self.shared_protocols(each.request)[0] for each in self.by_id.values())
        most = max(votes.values())
        return sorted(name for name, count in votes.items() if count == most)

    def rebalance_timeout_ms(self) -> int:
        return max([m.connection.rebalance_timeout_ms for m in self.by_id.values()], default=0)
