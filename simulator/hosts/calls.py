"""Every call into a plug-in goes through `Calls`, which turns what goes wrong into `CallFailed`.

This is where a run meets the wall clock.
"""

import signal
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping, MutableSequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from time import monotonic, thread_time
from typing import Any, NamedTuple, TypeVar

import kafka

from simulator.engine.interfaces import CallFailed
from simulator.errors import InputError

T = TypeVar("T")

SIMULATOR = str(Path(__file__).parent.parent)
LIBRARIES = (str(Path(kafka.__file__).parent), str(Path(traceback.__file__).parent), "<")
_TICKS_PER_LIMIT = 5
_REAL_CLIENTS = tuple(
    str(Path(kafka.__file__).parent / part) for part in ("consumer/group.py", "admin", "net")
)


class Overdue(BaseException):
    """Raised into a call that takes too long. `except Exception` does not swallow it."""

    locate: Callable[[], str | None] | None = None
    """Set by a call that was waiting for another process: ends it, and says where it was."""


class OutOfTime(BaseException):
    """`Calls.deadline` has passed, so the next call was not made."""


class ForeignError(Exception):
    """A failure in another process, so that no Python traceback shows its place."""

    def __init__(self, problem: str, where: str | None = None) -> None:
        super().__init__(problem)
        self.where = where


class ProcessEnded(ForeignError):
    """The plug-in took its process with it."""


class FatalCall(NamedTuple):
    """A call that no process has survived."""

    problem: str
    where: str | None
    hung: bool


class Calls:
    def __init__(self, fatal: Mapping[int, FatalCall] | None = None, shown: Any = None) -> None:
        self.started = 0
        self.fatal = dict(fatal or {})
        """By their numbers: calls that are to fail without being made."""
        self.shown: MutableSequence[float] = [0, 0] if shown is None else shown
        """The number of the call that is running, and its time limit. Either may be 0."""
        self.deadline: float | None = None
        self.slowest: dict[str, float] | None = None
        """If set, it gets the seconds of the slowest call of each name, by `stopwatch`."""
        self.stopwatch: Callable[[], float] = thread_time

    @property
    def running(self) -> bool:
        return bool(self.shown[0])

    def run(self, call: str, function: Callable[..., T], *arguments: Any) -> T:
        self.started += 1
        if self.fatal and self.started <= max(self.fatal):
            self._fail_if_fatal(call)
        elif self.deadline is not None and monotonic() > self.deadline:
            raise OutOfTime
        try:
            try:
                self.shown[0] = self.started
                if self.slowest is None:
                    return function(*arguments)
                return self._timed(self.slowest, call, partial(function, *arguments))
            finally:
                self.shown[0] = 0
        # Memory may have run out for the simulator's sake, so that is not the plug-in's fault.
        except (KeyboardInterrupt, MemoryError, InputError, CallFailed):
            raise
        except Overdue as error:
            self.shown[0] = 0  # It may have struck just before the line above.
            _refuse_real_clients(error)
            where = error.locate() if error.locate else _innermost_line(error)
            raise CallFailed(call, str(error), error, where) from error
        except ForeignError as error:
            raise CallFailed(call, str(error), error, error.where) from error
        except (Exception, SystemExit) as error:
            _refuse_real_clients(error)
            said = traceback.format_exception_only(error)[-1].strip()
            raise CallFailed(call, f"raised {said}", error, _innermost_line(error)) from error

    def _timed(self, slowest: dict[str, float], call: str, function: Callable[[], T]) -> T:
        started = self.stopwatch()
        result = function()
        slowest[call] = max(slowest.get(call, 0), self.stopwatch() - started)
        return result

    def _fail_if_fatal(self, call: str) -> None:
        if self.started in self.fatal:
            problem, where, hung = self.fatal[self.started]
            raise CallFailed(call, problem, Overdue() if hung else ProcessEnded(problem), where)

    @contextmanager
    def limited_to(self, limit_s: float | None) -> Iterator[None]:
        """Raise `Overdue` inside any one call that runs for `limit_s`.

        It needs a timer signal, so on Windows and outside the main thread only a sandbox acts.
        """
        self.shown[1] = limit_s or 0
        on_main_thread = threading.current_thread() is threading.main_thread()
        if limit_s is None or not on_main_thread or not hasattr(signal, "setitimer"):
            yield
            return
        # Ticks are counted, not timed: a process that was suspended gets one tick, and no blame.
        seen, ticks = -1, 0

        def on_tick(signal_number: int, frame: object) -> None:
            nonlocal seen, ticks
            ticks = ticks + 1 if self.running and self.started == seen else 0
            seen = self.started
            if ticks >= _TICKS_PER_LIMIT:
                raise Overdue(overdue(limit_s))

        started, period_s = monotonic(), limit_s / _TICKS_PER_LIMIT
        other_handler = signal.signal(signal.SIGALRM, on_tick)
        other_due, other_interval = signal.setitimer(signal.ITIMER_REAL, period_s, period_s)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, other_handler)
            if other_due:  # Such as a test runner's timeout.
                left = max(other_due - (monotonic() - started), 1e-3)
                signal.setitimer(signal.ITIMER_REAL, left, other_interval)


def asks_a_broker(where: str | None) -> InputError:
    """A call that hangs or fails inside a real client says nothing about the plug-in's logic."""
    at = f" ({where})" if where else ""
    return InputError(
        f"the plug-in asks a real broker{at}, but the topics here are simulated, and no broker "
        "knows them. Give groupsim a subclass that makes up the answer, such as the lag"
    )


def _refuse_real_clients(error: BaseException) -> None:
    frames = traceback.walk_tb(error.__traceback__)
    if any(frame.f_code.co_filename.startswith(_REAL_CLIENTS) for frame, _ in frames):
        raise asks_a_broker(_innermost_line(error)) from error


def overdue(limit_s: float) -> str:
    return f"did not return within {limit_s:g}s"


def ending(status: int | None) -> str:
    if status is not None and status < 0:
        return f"ended its process with signal {-status} ({signal.strsignal(-status)})"
    return f"ended its process with status {status}"


def _innermost_line(error: BaseException) -> str | None:
    """The last line that ran of the plug-in's own code, or else of a library's."""
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith(SIMULATOR)
    ]
    if not frames:
        return None
    first = frames[0].filename
    frame = [f for f in frames if f.filename == first or not f.filename.startswith(LIBRARIES)][-1]
    return f"{Path(frame.filename).name}:{frame.lineno} in {frame.name}: {frame.line}"
