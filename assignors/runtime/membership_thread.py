"""The thread that steps the machine beside the application, and carries its requests."""

from collections.abc import Callable
from functools import partial

from assignors.network.messages import AssignorCall, Request
from assignors.runtime.environment import Transport
from assignors.runtime.errands import Errands
from assignors.runtime.monitor import Monitor

_LONGEST_WAIT = 60.0


class MembershipThread:
    def __init__(self, monitor: Monitor, connections: Transport) -> None:
        self.has_ended = False
        self._monitor, self._connections = monitor, connections
        self._assignors = Errands(monitor, "kafka-group-assignor")
        self._observer: Callable[[Request], None] = lambda request: None
        monitor.clock.start_thread(self._run, "kafka-group-member")

    def observe(self, observer: Callable[[Request], None]) -> None:
        """Show `observer` each request that has had its outcome."""
        self._observer = observer

    def _run(self) -> None:
        monitor = self._monitor
        try:
            outcomes: list[tuple[Request, object]] = []
            while not monitor.machine.closed:
                requests, due = monitor.call(partial(self._step, outcomes))
                for request in requests:
                    if isinstance(request, AssignorCall):
                        self._assignors.add(partial(self._call_assignor, request))
                    else:
                        self._connections.send(request)
                seconds = min(max(due - monitor.clock.now(), 0), _LONGEST_WAIT)
                outcomes = self._connections.poll(seconds)
        except BaseException as error:
            monitor.note_crash(error)
        finally:
            monitor.note_disconnected()
            self._connections.close()
        monitor.call(self._note_end)

    def _step(
        self, outcomes: list[tuple[Request, object]], now: float
    ) -> tuple[list[Request], float]:
        machine, requested = self._monitor.machine, self._monitor.requests
        for request, outcome in outcomes:
            machine.receive(request, outcome, now)
            self._observer(request)
        while requested:
            requested.popleft()(now)
        return machine.step(now), machine.next_step_at()

    def _call_assignor(self, call: AssignorCall) -> None:
        outcome: object
        try:
            outcome = call.function()
        except Exception as error:  # A user's code: the machine passes this on to the application.
            outcome = error
        self._monitor.request(partial(self._monitor.machine.receive, call, outcome))

    def _note_end(self, now: float) -> None:
        self.has_ended = True
