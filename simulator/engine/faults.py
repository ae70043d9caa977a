"""What keeps a member from polling or from its coordinator, and the timers that then run out."""

from collections.abc import Callable
from typing import Literal, Protocol, TypeAlias

from simulator.engine.clients import ClientModel
from simulator.engine.clock import Clock
from simulator.engine.link import Link
from simulator.engine.records.worker import Worker
from simulator.scenario.settings import Settings

Fault: TypeAlias = Literal["stall", "slow poll", "cut"]


class Sufferer(Protocol):
    running: bool
    joining: bool
    member_id: str
    settings: Settings
    model: ClientModel
    link: Link
    worker: Worker | None

    def poll(self) -> None: ...

    def report(self) -> None: ...

    def drop_batch(self) -> None: ...

    def on_thaw(self) -> None: ...

    def on_poll_timeout(self) -> None: ...


class Faults:
    def __init__(self, member: Sufferer, clock: Clock, on_recovery: Callable[[], None]) -> None:
        self.active: dict[Fault, int] = {}
        """When each ends."""
        self.away: Literal["stall", "slow poll"] | None = None
        """Why the application is not polling."""
        self.coordinator_lost = False
        self._member = member
        self._clock = clock
        self._on_recovery = on_recovery
        self._deferred_slow_poll_ms = 0
        self._poll_deadline_ms: int | None = None

    @property
    def frozen(self) -> bool:
        return self.away == "stall"

    def suffer(self, fault: Fault, for_ms: int) -> None:
        member, now = self._member, self._clock.now
        if not member.running:
            return
        if fault == "slow poll" and member.joining:
            # The application is inside poll() until the round ends.
            self._deferred_slow_poll_ms = max(self._deferred_slow_poll_ms, for_ms)
            return
        self.active[fault] = max(self.active.get(fault, 0), now + for_ms)
        self._note_absence()
        self._clock.after(for_ms, self._recover, fault)
        if fault == "slow poll":
            self.away_until(now + for_ms)
        else:
            member.link.go_down()
            self._time_session(fault)
        if fault != "cut" and member.worker:
            member.worker.suspend()
        member.report()

    def on_round_end(self) -> None:
        if self._deferred_slow_poll_ms:
            for_ms, self._deferred_slow_poll_ms = self._deferred_slow_poll_ms, 0
            self.suffer("slow poll", for_ms)

    def _note_absence(self) -> None:
        active = self.active
        self.away = "stall" if "stall" in active else "slow poll" if "slow poll" in active else None

    def _recover(self, fault: Fault) -> None:
        member, active = self._member, self.active
        if not member.running or active.get(fault) != self._clock.now:
            return
        del active[fault]
        self._note_absence()
        self._on_recovery()
        self.coordinator_lost &= "cut" in active
        if fault == "stall":
            self._poll_deadline_ms = None  # Finding the coordinator again resets the timers.
            if "slow poll" in active:
                self.away_until(active["slow poll"])
            member.on_thaw()
        if member.worker and not self.away:
            member.worker.resume()
        if not member.link.up and not self.frozen and "cut" not in active:
            member.link.come_up()
        member.poll()

    # The client's own session timer

    def _time_session(self, fault: Fault) -> None:
        member, now = self._member, self._clock.now
        heard_at_ms = member.link.last_heartbeat(member.member_id)
        if member.model.handles_only_in_session:
            if member.joining:  # It goes on sending heartbeats, on a second connection.
                heard_at_ms = max(heard_at_ms, now - member.settings.heartbeat_interval_ms)
        elif fault != "cut" or member.model.reads_when_cut_off:
            return
        at_ms = max(now, heard_at_ms + member.settings.session_timeout_ms)
        self._clock.at(at_ms, self._give_up_on_coordinator, self.active[fault])

    def _give_up_on_coordinator(self, fault_ends_ms: int) -> None:
        """From now on, poll() returns no records."""
        if self._member.running and self._clock.now < fault_ends_ms:
            self.coordinator_lost = True
            self._member.drop_batch()
            self._member.report()

    # The poll interval

    def on_poll(self) -> None:
        self._poll_deadline_ms = None

    def away_until(self, back_at_ms: int) -> None:
        """The application will not poll before then."""
        if self._poll_deadline_ms is None:
            self._poll_deadline_ms = self._clock.now + self._member.settings.max_poll_interval_ms
        if back_at_ms > self._poll_deadline_ms >= self._clock.now:
            self._clock.at(self._poll_deadline_ms, self._check_poll_interval)

    def _check_poll_interval(self) -> None:
        if self._poll_deadline_ms == self._clock.now and not self.frozen:
            self._member.on_poll_timeout()
