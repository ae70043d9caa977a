"""Who is in a classic group, as far as its coordinator knows."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from kafka import errors

from assignors.network.messages import (
    Join,
)
from simulator.engine.messages import (
    Connection,
    MemberAssignment,
    subscribed_topics,
)


@dataclass(slots=True, eq=False)
class ClassicMember:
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


class ClassicMembers:
    def __init__(self) -> None:
        self.by_id: dict[str, ClassicMember] = {}
        """Oldest first."""
        self.by_instance: dict[str, ClassicMember] = {}
        self._support: dict[str, int] = defaultdict(int)

    def add(self, member: ClassicMember) -> None:
        self.by_id[member.member_id] = member
        if member.instance_id is not None:
            self.by_instance[member.instance_id] = member
        for name in member.request.protocols:
            self._support[name] += 1

    def remove(self, member: ClassicMember) -> None:
        del self.by_id[member.member_id]
        if member.instance_id is not None:
            del self.by_instance[member.instance_id]
        for name in member.request.protocols:
            self._support[name] -= 1

    def find(self, member_id: str, instance_id: str | None) -> ClassicMember | Exception:
        """The member that a request speaks for, or why there is none."""
        if instance_id is None:
            return self.by_id.get(member_id) or errors.UnknownMemberIdError()
        member = self.by_instance.get(instance_id)
        if member is None:
            return errors.UnknownMemberIdError()
        return member if member.member_id == member_id else errors.FencedInstanceIdError()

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
