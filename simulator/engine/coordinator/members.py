"""What the groups of both protocols do alike: find a member, and say why one was removed."""

from typing import Generic, Protocol, TypeVar

from kafka import errors

from simulator.scenario.durations import format_duration
from simulator.trace import Removal


class Identified(Protocol):
    member_id: str

    @property
    def instance_id(self) -> str | None: ...


M = TypeVar("M", bound=Identified)


class MemberIndex(Generic[M]):
    def __init__(self) -> None:
        self.by_id: dict[str, M] = {}
        """Oldest first."""
        self.by_instance: dict[str, M] = {}

    def add(self, member: M) -> None:
        self.by_id[member.member_id] = member
        if member.instance_id is not None:
            self.by_instance[member.instance_id] = member

    def remove(self, member: M) -> None:
        del self.by_id[member.member_id]
        if member.instance_id is not None:
            del self.by_instance[member.instance_id]

    def find(self, member_id: str, instance_id: str | None) -> M | Exception:
        """The member that a request speaks for, or why there is none."""
        if instance_id is None:
            return self.by_id.get(member_id) or errors.UnknownMemberIdError()
        member = self.by_instance.get(instance_id)
        if member is None:
            return errors.UnknownMemberIdError()
        return member if member.member_id == member_id else errors.FencedInstanceIdError()

    def find_leaving(self, member_id: str, instance_id: str | None) -> M | None:
        """A LeaveGroup may name a static member by its instance id alone."""
        if instance_id and not member_id:
            return self.by_instance.get(instance_id)
        return self.by_id.get(member_id)


def removal_reason(name: str, cause: Removal, session_timeout_ms: int) -> str:
    if cause == "session timeout":
        return f"{name} was silent for {format_duration(session_timeout_ms)}"
    return f"{name} left" if cause == "leave" else f"{name} hit its {cause}"
