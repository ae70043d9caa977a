"""`out`, through which a handler sends, and the thread that writes what calls have sent."""

from collections import deque
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

from assignors.delivery.errors import WrongUseError
from assignors.delivery.guarantees.with_output import AtLeastOnceWithOutput
from assignors.delivery.outbox import End, Write, Written
from assignors.delivery.outputs import FailedOutput, Output
from assignors.runtime.monitor import Monitor
from assignors.runtime.writer import Writer

Sent: TypeAlias = tuple[list[Any], int]
"""The messages of one call, and their size."""


class Out:
    """The handler's last argument under `output=`."""

    __slots__ = ("_headers", "_messages", "_prepare", "_size")

    def __init__(self, prepare: Any, headers: Sequence[tuple[str, bytes]] = ()) -> None:
        self._prepare, self._headers = prepare, headers
        self._messages: list[Any] | None = []
        self._size = 0

    def send(
        self,
        topic: str,
        value: Any,
        key: Any = None,
        headers: Any = None,
        partition: int | None = None,
    ) -> None:
        """Send a message if this call of the handler succeeds. It does not wait for the broker."""
        if self._messages is None:
            raise WrongUseError(
                "this `out` belongs to a call that has ended: send before you return"
            )
        if self._headers:
            headers = with_headers(headers, self._headers)
        message, size = self._prepare(topic, value, key, headers, partition)
        self._messages.append(message)
        self._size += size

    def _end(self) -> Sent:
        messages, self._messages = self._messages or [], None
        return messages, self._size


end_of_call = Out._end
"""What an `Out` was given, and its bytes. It takes no more."""


def with_headers(own: Any, added: Sequence[tuple[str, bytes]]) -> list[tuple[str, Any]]:
    """The added ones replace those of their names, which may be copies from the input."""
    pairs = own.items() if isinstance(own, Mapping) else own or ()
    names = {name for name, _ in added}
    return [*(pair for pair in pairs if pair[0] not in names), *added]


class OutputThread:
    def __init__(self, monitor: Monitor, guarantee: AtLeastOnceWithOutput, writer: Writer) -> None:
        self._monitor, self._guarantee, self._writer = monitor, guarantee, writer
        self._outbox = guarantee.outbox
        self._has_work = monitor.clock.condition(monitor.lock)
        self._failures: deque[FailedOutput] = deque()
        self._is_idle = self._is_ending = self._in_transaction = False
        monitor.watch(self._wake_if_needed)
        monitor.clock.start_thread(self._run, "kafka-group-output")

    def end(self) -> None:
        """It ends when it has written what waits."""
        with self._monitor.lock:
            self._monitor.unwatch(self._wake_if_needed)
            self._is_ending = True
            self._has_work.notify()

    def _wake_if_needed(self, now: float) -> None:
        if self._is_idle and self._outbox.has_write:
            self._is_idle = False
            self._has_work.notify()

    def _run(self) -> None:
        try:
            while write := self._next_write():
                written = self._write(write)
                self._monitor.call(partial(self._note_written, write, written))
        except BaseException as error:
            self._monitor.note_crash(error)

    def _next_write(self) -> Write | None:
        with self._monitor.lock:
            while (write := self._outbox.take()) is None and not self._is_ending:
                self._is_idle = True
                self._has_work.wait()
            return write

    def _note_written(self, write: Write, written: Written, now: float) -> None:
        self._guarantee.on_written(write, written, now)
        if write.end is not End.NONE or written.failures or written.error:
            self._monitor.machine.want_step()

    def _write(self, write: Write) -> Written:
        error = None
        try:
            self._send(write)
            self._end(write)
        except Exception as raised:  # The producer's: the guarantee passes it on.
            error = raised
        failures = self._failures
        return Written([failures.popleft() for _ in range(len(failures))], error)

    def _send(self, write: Write) -> None:
        writer = self._writer
        needs_transaction = write.outputs or write.end is End.COMMIT
        if writer.transactional and needs_transaction and not self._in_transaction:
            self._in_transaction = True
            writer.begin()
        for output in write.outputs:
            writer.send(output.messages, partial(self._note_failure, output))

    def _end(self, write: Write) -> None:
        writer = self._writer
        if write.end in (End.FLUSH, End.COMMIT):
            writer.flush()
        if write.end is End.COMMIT and not self._failures:
            assert write.identity is not None
            writer.commit(write.offsets, write.identity)
            self._in_transaction = False
        elif write.end is End.INIT:
            writer.init_transactions()
        elif write.end is End.ABORT:
            writer.abort()
            self._in_transaction = False
            self._failures.clear()

    def _note_failure(self, output: Output, message: int, error: Exception) -> None:
        self._failures.append(FailedOutput(output, message, error))
