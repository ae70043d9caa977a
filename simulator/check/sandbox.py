"""Where a plug-in's code runs: in this process, or in one that can be killed and replaced."""

import faulthandler
import logging
import multiprocessing
import os
import re
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import redirect_stderr, redirect_stdout, suppress
from multiprocessing import forkserver, resource_tracker
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Protocol, TypeAlias, TypeVar

from hypothesis.configuration import set_hypothesis_home_dir

from simulator.check.subject import DEATH, HANG, Flaw, Subject
from simulator.errors import InputError
from simulator.hosts.watchdog import TimedCalls

T = TypeVar("T")
Task: TypeAlias = Callable[..., Iterator[T]]
"""Called with the subject, a `TimedCalls`, the time limit and its own arguments."""

_LOOK_S = 0.1
_GRACE_S = 1.0
_DYING_S = 15.0  # On a busy machine, a stack or an exit status can be slow to come.
_FRAME = re.compile(r'File "(.*)", line (\d+) in (.*)')


class Died(Exception):
    """The plug-in took its process with it, or the process had to be killed."""

    def __init__(self, flaw: Flaw) -> None:
        self.flaw = flaw


class Sandbox(Protocol):
    def stream(self, task: Task[T], time_limit: float, *arguments: Any) -> Iterator[T]:
        """What the task yields. Read it to its end, or `close` the sandbox."""

    def close(self) -> None: ...


class ThisProcess:
    """Takes any factory, and debuggers see it. Only what Python can interrupt is survived."""

    def __init__(self, subject: Subject) -> None:
        self._subject = subject

    def stream(self, task: Task[T], time_limit: float, *arguments: Any) -> Iterator[T]:
        disabled = logging.root.manager.disable
        logging.disable()
        try:
            with Path(os.devnull).open("w") as null, redirect_stdout(null), redirect_stderr(null):
                items = list(task(self._subject, TimedCalls(), time_limit, *arguments))
        finally:
            logging.disable(disabled)
        return iter(items)

    def close(self) -> None:
        pass


class OwnProcess:
    """Starts its process when needed. One thread may use it, and any may `close` it."""

    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        self._context = _process_maker(preload=type(subject).__module__)
        self._folder = TemporaryDirectory(prefix="groupsim-")
        self._current_call = self._context.RawValue("q", 0)
        self._process: Any = None
        self._closed = False
        self._lock = threading.Lock()

    def stream(self, task: Task[T], time_limit: float, *arguments: Any) -> Iterator[T]:
        self._start()
        self._pipe.send((task, time_limit, arguments))
        while True:
            kind, item = self._receive(time_limit)
            if kind == "done":
                return
            if kind == "error":
                raise item
            yield item

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._kill()
            self._folder.cleanup()

    def _start(self) -> None:
        with self._lock:
            if self._closed:
                raise InterruptedError
            if self._process is None:
                self._current_call.value = 0
                self._pipe, theirs = self._context.Pipe()
                arguments = (self._subject, theirs, self._current_call, self._folder.name)
                process = self._context.Process(target=_serve, args=arguments)
                process.start()
                self._process = process
                theirs.close()

    def _receive(self, time_limit: float) -> tuple[str, Any]:
        call, waited = 0, 0.0
        while not self._pipe.poll(_LOOK_S):
            waited += _LOOK_S
            if not call or call != self._current_call.value:
                call, waited = self._current_call.value, 0.0
            elif waited > 1.5 * time_limit + _GRACE_S:  # Its own watchdog has failed.
                raise self._bury(HANG, f"did not return within {time_limit:g}s")
        try:
            message: tuple[str, Any] = self._pipe.recv()
        except (EOFError, OSError):
            raise self._bury(DEATH, "ended its process with status {}") from None
        return message

    def _bury(self, kind: str, problem: str) -> Exception:
        with self._lock:
            if self._closed:
                return InterruptedError()
            if kind == HANG:
                self._process.terminate()  # It writes its stack first.
            self._process.join(_DYING_S)
            problem = problem.format(self._process.exitcode)
            self._kill()
            frame = _FRAME.search(Path(self._folder.name, "stack").read_text(errors="replace"))
        if not self._current_call.value:
            return ChildProcessError(f"a worker {problem}, outside the {self._subject.kind}'s code")
        where = frame and f"{Path(frame[1]).name}:{frame[2]} in {frame[3]}"
        what = self._subject.kind
        return Died(Flaw(f"{what}-error", kind, f"the {what} {problem}", where))

    def _kill(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.join()
            self._process = None


def _process_maker(preload: str) -> Any:
    """Forking this process is unsafe once it has threads, so a server that has none forks."""
    if sys.platform == "win32":
        return multiprocessing.get_context("spawn")
    forkserver.set_forkserver_preload([preload, "simulator.check.search"])
    resource_tracker.ensure_running()  # It would undo the mask.
    # The server inherits the mask, and so prints no traceback at a Ctrl-C while it loads.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        forkserver.ensure_running()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    return multiprocessing.get_context("forkserver")


class _VisibleCalls(TimedCalls):
    """Shows the parent process which call is running, or 0."""

    def __init__(self, current: Any) -> None:
        super().__init__()
        self._current = current

    def run(self, call: str, function: Callable[..., T], *arguments: Any) -> T:
        self._current.value = self.started + 1
        try:
            return super().run(call, function, *arguments)
        finally:
            self._current.value = 0


def _serve(subject: Subject, pipe: Any, current_call: Any, folder: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent answers Ctrl-C, and kills this.
    logging.disable()
    set_hypothesis_home_dir(folder)
    null = os.open(os.devnull, os.O_WRONLY)
    for descriptor in (1, 2):
        os.dup2(null, descriptor)
    calls = _VisibleCalls(current_call)
    with Path(folder, "stack").open("w") as stack, suppress(EOFError, OSError):
        faulthandler.enable(stack, all_threads=False)
        if sys.platform != "win32":
            faulthandler.register(signal.SIGTERM, stack, all_threads=False, chain=True)
        while True:
            task, time_limit, arguments = pipe.recv()
            try:
                for item in task(subject, calls, time_limit, *arguments):
                    pipe.send(("item", item))
            except InputError as error:
                pipe.send(("error", error))
            except BaseException:  # As text, since not every exception can be pickled.
                pipe.send(
                    ("error", ChildProcessError(f"a worker failed: {traceback.format_exc()}"))
                )
            else:
                pipe.send(("done", None))
