"""What only the application's own thread may do: raise errors, and call listeners and callbacks."""

from collections.abc import Callable
from typing import TypeAlias

from kafka.structs import TopicPartition

from assignors.delivery.rebalances import Change, ListenerCall
from assignors.runtime.monitor import Monitor

Listener: TypeAlias = Callable[[Change, set[TopicPartition]], None]


class Application:
    def __init__(self, monitor: Monitor) -> None:
        self._monitor, self._machine = monitor, monitor.machine
        self._listener: Listener | None = None

    def listen(self, listener: Listener | None) -> None:
        self._listener = listener

    def attend(self) -> None:
        """Call this often while records are wanted."""
        monitor, machine = self._monitor, self._machine
        monitor.refuse_fork()
        monitor.raise_any_crash()
        error, has_work = monitor.call(self._attend)
        if error:
            raise error
        if has_work:
            self.follow_rebalances()
        if machine.positions.failed:
            error = monitor.call(lambda now: machine.take_lookup_error())
            if error:
                raise error
        self.run_callbacks()

    def raise_any_error(self) -> None:
        self._monitor.raise_any_crash()
        if error := self._monitor.call(lambda now: self._machine.take_error()):
            raise error

    def follow_rebalances(self) -> None:
        """A listener's error is raised only once the change is complete."""
        first_error: BaseException | None = None
        while call := self._monitor.change(self._machine.rebalances.next_call):
            try:
                self._tell(call)
            except BaseException as error:
                first_error = first_error or error
            finally:
                self._monitor.change(lambda now: self._machine.rebalances.called())
        if first_error:
            raise first_error

    def run_callbacks(self) -> None:
        callbacks = self._monitor.callbacks
        while callbacks:
            with self._monitor.lock:
                callback = callbacks.popleft() if callbacks else None
            if callback:
                callback()

    def _attend(self, now: float) -> tuple[BaseException | None, bool]:
        machine = self._machine
        return machine.attend(now), machine.rebalances.has_work(now, polled=not machine.handled)

    def _tell(self, call: ListenerCall) -> None:
        if self._listener:
            self._listener(*call)
