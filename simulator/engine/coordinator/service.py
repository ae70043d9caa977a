"""One group's coordinator: its committed offsets, its sessions, and the protocol that it runs."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from simulator.engine.choices import Choices
from simulator.engine.coordinator.classic import ClassicGroup
from simulator.engine.coordinator.effects import Effect, Step, Timer
from simulator.engine.coordinator.sessions import Sessions
from simulator.engine.messages import (
    Address,
    Error,
    Heartbeat,
    HeartbeatsStarted,
    HeartbeatsStopped,
    JoinGroup,
    LeaveGroup,
    MemberAssignment,
    OffsetCommit,
    OffsetFetch,
    Request,
    SyncGroup,
)
from simulator.scenario.settings import Cluster
from simulator.trace import Partition


class GroupCoordinator:
    """Each public method is one step. What it leads to is collected with `take_effects`."""

    def __init__(
        self, group: str, settings: Cluster, choices: Choices, offsets: dict[Partition, int]
    ) -> None:
        self._step = step = Step()
        self._offsets = offsets
        self._sessions = sessions = Sessions(step)
        self._group = ClassicGroup(
            group, step, sessions, choices, settings.initial_rebalance_delay_ms
        )
        self._handlers: dict[type[Request], Callable[[Address, Any], object]] = {
            JoinGroup: self._group.join,
            SyncGroup: self._group.sync,
            Heartbeat: self._group.heartbeat,
            LeaveGroup: self._group.leave,
            HeartbeatsStarted: self._heartbeats_started,
            HeartbeatsStopped: self._heartbeats_stopped,
            OffsetCommit: self._commit,
            OffsetFetch: self._fetch_offsets,
        }

    def receive(self, now: int, sender: Address, request: Request) -> Any:
        """Returns the answer, or None if there is none yet."""
        self._step.now = now
        return self._handlers[type(request)](sender, request)

    def expire(self, timer: Timer) -> None:
        self._step.now = timer.at_ms
        timer.action(*timer.arguments)

    def take_effects(self) -> Sequence[Effect]:
        if not (effects := self._step.effects):
            return ()
        self._step.effects = []
        return effects

    def start_stable(
        self,
        members: Sequence[tuple[Address, JoinGroup]],
        assignments: Mapping[str, MemberAssignment],
    ) -> str:
        """Begin in generation 1, with the first member as leader. Returns the protocol."""
        return self._group.start_stable(members, assignments)

    def unload(self, now: int) -> None:
        """Stop serving the group, and forget all that was not stored."""
        self._step.now = now
        self._sessions.close_all()
        self._group.unload()

    def load(self, now: int) -> None:
        """Take the group over as it was last stored, with every session fresh."""
        self._step.now = now
        self._group.load()

    def _heartbeats_started(self, sender: Address, notice: HeartbeatsStarted) -> None:
        self._sessions.heartbeats_started(notice.heartbeat.member_id)
        if self._group.has_news(notice.heartbeat):
            self._step.alert([sender])

    def _heartbeats_stopped(self, sender: Address, notice: HeartbeatsStopped) -> None:
        self._sessions.heartbeats_stopped(notice.member_id, notice.last_at_ms)

    def _commit(self, sender: Address, request: OffsetCommit) -> Error:
        error = self._group.check_commit(request)
        if error is Error.NONE:
            self._offsets.update(request.offsets)
        return error

    def _fetch_offsets(self, sender: Address, request: OffsetFetch) -> dict[Partition, int]:
        return {each: self._offsets[each] for each in request.partitions if each in self._offsets}
