"""The program around a consumer: it polls, owns partitions, and handles their records."""

from typing import Literal, Protocol

from simulator import trace
from simulator.engine.member.context import Context
from simulator.engine.member.models import MODELS
from simulator.engine.records.consumer import CommitPath
from simulator.engine.records.worker import Worker
from simulator.scenario import resolved
from simulator.trace import NOTHING


class GroupClient(CommitPath, Protocol):
    """The protocol client, as its application sees it."""

    member_id: str
    epoch: int
    blocks_reading: bool

    def poll(self) -> None: ...

    def on_poll_timeout(self) -> None: ...

    def close(self) -> None: ...


class SimulatedApplication:
    membership: GroupClient

    def __init__(self, spec: resolved.ScenarioMember, context: Context) -> None:
        self.name = spec.name
        self.settings = spec.settings
        self.model = MODELS[spec.settings.client]
        self.running = True
        self.held = NOTHING
        self.away: Literal["stall", "slow poll"] | None = None
        """Why it is not polling, although it has no batch in hand."""
        self.coordinator_lost = False
        """Its client has given up on the coordinator, so `poll()` returns no records."""
        self._group = context.group
        self._clock = context.clock
        self._emit = context.emit
        self._pause: trace.Pause | None = None
        self._poll_deadline_ms: int | None = None
        self.worker = Worker(self, context.ledger, context.clock) if context.ledger else None

    @property
    def busy(self) -> bool:
        """It has a batch in hand, so it is not polling."""
        return self.worker is not None and self.worker.busy

    @property
    def frozen(self) -> bool:
        return self.away == "stall"

    def poll(self) -> None:
        """Go as far as the next `poll()` would, if it is free to call it."""
        worker = self.worker
        if not self.running:
            return
        if not self.away and not (worker and worker.busy):
            self._poll_deadline_ms = None
            self.membership.poll()
        self.report_pause()
        if worker and self.running and self._pause is None:
            worker.fetch()

    def hold(self, partitions: trace.Partitions, cause: trace.Change) -> None:
        """From now on it works on these partitions and no others."""
        if self.worker:
            self.worker.hold(partitions)
        self.held = partitions
        now, member_id, epoch = self._clock.now, self.membership.member_id, self.membership.epoch
        self._emit(trace.Held(now, self._group, self.name, member_id, epoch, partitions, cause))

    def report_pause(self) -> None:
        """Tell the trace if it has stopped reading what it holds, or has started again."""
        pause: trace.Pause | None = None
        if self.held:
            if self.away:
                pause = self.away
            elif self.membership.blocks_reading:
                pause = "rebalance"
            elif self.coordinator_lost:
                pause = "cut"
        if pause != self._pause:
            self._pause = pause
            now, group = self._clock.now, self._group
            if pause:
                self._emit(trace.Paused(now, group, self.name, pause))
            else:
                self._emit(trace.Resumed(now, group, self.name))

    # The poll interval

    def away_until(self, back_at_ms: int) -> None:
        """It will not poll before then."""
        if self._poll_deadline_ms is None:
            self._poll_deadline_ms = self._clock.now + self.settings.max_poll_interval_ms
        if back_at_ms > self._poll_deadline_ms >= self._clock.now:
            self._clock.at(self._poll_deadline_ms, self._check_poll_interval)

    def reset_poll_interval(self) -> None:
        self._poll_deadline_ms = None

    def _check_poll_interval(self) -> None:
        if self.running and self._poll_deadline_ms == self._clock.now and not self.frozen:
            self.membership.on_poll_timeout()

    # Stopping

    def stop(self, cause: str) -> None:
        """End the process, with whatever it has in hand."""
        if self.worker:
            self.worker.abandon()
        self.running = False
        self.membership.close()
        if self.held:
            self.hold(NOTHING, "stopped")
        self._emit(trace.Stopped(self._clock.now, self._group, self.name, cause))
        self.report_pause()

    def halt(self) -> None:
        """Its group is simulated no further."""
        self.running = False
        self.membership.close()
        if self.worker:
            self.worker.halt()
