"""The thread that runs a state machine beside the application, and carries its requests."""

import threading
import time
from collections.abc import Callable
from typing import Protocol

from assignors.network.connections import Connections
from assignors.network.messages import Call, Request

_LONGEST_WAIT = 1.0


class Machine(Protocol):
    def step(self, now: float) -> list[Request]: ...

    def receive(self, request: Request, outcome: object, now: float) -> None: ...

    def next_step_at(self, now: float) -> float: ...


class MembershipThread(threading.Thread):
    """Other threads may touch the machine while they hold `changed`, and then call `wake`."""

    def __init__(
        self,
        machine: Machine,
        connections: Connections,
        changed: threading.Condition,
        after_step: Callable[[list[tuple[Request, object]]], None],
    ) -> None:
        super().__init__(name="kafka-group-member", daemon=True)
        self.crash: BaseException | None = None
        """A bug that ended the thread. The application must raise it."""
        self._machine, self._connections, self._changed = machine, connections, changed
        self._after_step = after_step
        self._ending = False

    def wake(self) -> None:
        self._connections.wake()

    def end(self) -> None:
        self._ending = True
        self.wake()

    def run(self) -> None:
        try:
            outcomes: list[tuple[Request, object]] = []
            while not self._ending:
                outcomes = self._turn(outcomes)
        except BaseException as error:
            with self._changed:
                self.crash = error
                self._changed.notify_all()
        finally:
            self._connections.close()

    def _turn(self, outcomes: list[tuple[Request, object]]) -> list[tuple[Request, object]]:
        with self._changed:
            now = time.monotonic()
            for request, outcome in outcomes:
                self._machine.receive(request, outcome, now)
            requests = self._machine.step(now)
            due = min(self._machine.next_step_at(now), now + _LONGEST_WAIT)
            self._after_step(outcomes)
            self._changed.notify_all()
        outcomes = []
        for request in requests:
            if isinstance(request, Call):
                outcomes.append((request, _result(request)))
            else:
                self._connections.send(request)
        return outcomes + self._connections.poll(0 if outcomes else due - time.monotonic())


def _result(call: Call) -> object:
    try:
        return call.function()
    except Exception as error:  # A user's code: the machine passes this on to the application.
        return error
