"""What keeps a process from polling or from its coordinator, for a while."""

from typing import Literal, TypeAlias

from simulator.engine.member.application import SimulatedApplication
from simulator.engine.member.client import ProtocolClient
from simulator.engine.member.context import Context

Fault: TypeAlias = Literal["stall", "slow poll", "cut"]


class Faults:
    def __init__(
        self, application: SimulatedApplication, client: ProtocolClient, context: Context
    ) -> None:
        self._application = application
        self._client = client
        self._clock = context.clock
        self._divergence = context.divergence
        self._ends_ms: dict[Fault, int] = {}
        self._deferred_slow_poll_ms = 0

    def inject(self, fault: Fault, for_ms: int) -> None:
        application, client, now = self._application, self._client, self._clock.now
        if not application.running:
            return
        if fault == "slow poll" and client.joining:
            self._deferred_slow_poll_ms = max(self._deferred_slow_poll_ms, for_ms)
            client.after_rebalance = self._inject_deferred
            return
        self._ends_ms[fault] = max(self._ends_ms.get(fault, 0), now + for_ms)
        self._note_absence()
        self._clock.after(for_ms, self._recover, fault)
        if fault == "slow poll":
            application.away_until(now + for_ms)
        else:
            client.link.go_down()
            if not application.model.has_own_membership:
                self._time_session(fault)
        if fault != "cut" and application.worker:
            application.worker.suspend()
        application.report_pause()

    def _inject_deferred(self) -> None:
        for_ms, self._deferred_slow_poll_ms = self._deferred_slow_poll_ms, 0
        self.inject("slow poll", for_ms)

    def _note_absence(self) -> None:
        if "stall" in self._ends_ms:
            self._application.away = "stall"
        elif "slow poll" in self._ends_ms:
            self._application.away = "slow poll"
        else:
            self._application.away = None

    def _recover(self, fault: Fault) -> None:
        application, link, active = self._application, self._client.link, self._ends_ms
        if not application.running or active.get(fault) != self._clock.now:
            return
        del active[fault]
        self._note_absence()
        self._divergence.disturb()
        if not application.model.has_own_membership and "cut" not in active:
            application.coordinator_lost = False
        if fault == "stall":
            application.reset_poll_interval()  # Finding the coordinator again resets the timers.
            if "slow poll" in active:
                application.away_until(active["slow poll"])
            self._client.on_thaw()
        if application.worker and not application.away:
            application.worker.resume()
        if not link.up and not application.frozen and "cut" not in active:
            link.come_up()
        application.poll()

    # The client's own session timer

    def _time_session(self, fault: Fault) -> None:
        model, settings = self._application.model, self._application.settings
        now, heard_at_ms = self._clock.now, self._client.link.last_heartbeat_ms()
        if not model.expires_own_session and (fault != "cut" or model.reads_when_cut_off):
            return
        at_ms = max(now, heard_at_ms + settings.session_timeout_ms)
        self._clock.at(at_ms, self._give_up_on_coordinator, self._ends_ms[fault])

    def _give_up_on_coordinator(self, fault_ends_ms: int) -> None:
        application = self._application
        if not application.running or self._clock.now >= fault_ends_ms:
            return
        if application.model.expires_own_session:
            self._client.on_session_timeout()
        else:
            application.coordinator_lost = True
            application.report_pause()
