"""The one place where `run`, `compare` and `check` run plug-ins: processes that can be replaced.

A job is deterministic. So when a call ends its process, or cannot be interrupted, the job is played
again in a new process, and there that call fails as if it had raised. The finding then has a time,
a member and a timeline like any other.
"""

import faulthandler
import gc
import logging
import multiprocessing
import os
import re
import shutil
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, redirect_stderr, redirect_stdout
from functools import partial
from itertools import dropwhile, islice, takewhile
from multiprocessing.connection import wait
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic
from typing import Any, Generic, NoReturn, Self, TextIO, TypeAlias, TypeVar

from simulator.errors import InputError
from simulator.hosts.calls import LIBRARIES, SIMULATOR, Calls, FatalCall, ending, overdue

S = TypeVar("S")
J = TypeVar("J")
T = TypeVar("T")
Task: TypeAlias = Callable[[S, Calls, J], T]
"""A function of a module, which gets the sandbox's subject, a fresh `Calls` and one job."""

CAN_FORK = "fork" in multiprocessing.get_all_start_methods()
"""A forked process starts at once, and has classes and closures that could not be pickled."""

_CHECK_INTERVAL_S = 0.1
_GRACE_S = 1.0
_DYING_S = 15.0  # On a busy machine, a stack or an exit status can be slow to come.
_FRAME = re.compile(r'File "(.*)", line (\d+) in (.*)')


def cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


class Sandbox(Generic[S]):
    """Starts up to `processes` as they are needed. With none, jobs run in this process.

    Debuggers see this process, but in it only what Python can interrupt is survived.
    What plug-ins print goes to standard error or, if `quiet`, nowhere.
    """

    def __init__(self, subject: S, processes: int = 1, *, quiet: bool = False) -> None:
        self._subject = subject
        self._quiet = quiet
        self._workers = [_Worker(subject, quiet) for _ in range(processes)]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for worker in self._workers:
            worker.kill()

    def call(self, task: Task[S, J, T], job: J) -> T:
        [(_, result)] = self.map(task, [job])
        return result

    def map(self, task: Task[S, J, T], jobs: Iterable[J]) -> Iterator[tuple[J, T]]:
        """Each job with its result, as it finishes."""
        return self.stream(partial(_only_item, task), jobs)

    def stream(self, task: Task[S, J, Iterable[T]], jobs: Iterable[J]) -> Iterator[tuple[J, T]]:
        """Each item that a job yields, as it comes. A job is taken when a process is free."""
        if not self._workers:
            return ((job, item) for job in jobs for item in self._here(task, job))
        return self._spread(task, iter(jobs))

    def _here(self, task: Task[S, J, Iterable[T]], job: J) -> list[T]:
        with ExitStack() as stack:
            if self._quiet:
                stack.callback(logging.disable, logging.root.manager.disable)
                logging.disable()
                null = stack.enter_context(Path(os.devnull).open("w"))
                stack.enter_context(redirect_stdout(null))
                stack.enter_context(redirect_stderr(null))
            return list(task(self._subject, Calls(), job))

    def _spread(self, task: Task[S, J, Iterable[T]], jobs: Iterator[J]) -> Iterator[tuple[J, T]]:
        checked_at = monotonic()
        try:
            while True:
                idle = [worker for worker in self._workers if not worker.busy]
                for worker, job in zip(idle, jobs, strict=False):
                    worker.begin(task, job)
                busy = {worker.pipe: worker for worker in self._workers if worker.busy}
                if not busy:
                    return
                for pipe in wait(list(busy), _CHECK_INTERVAL_S):
                    yield from ((busy[pipe].job, item) for item in busy[pipe].receive())
                if monotonic() > checked_at + _CHECK_INTERVAL_S:
                    checked_at = monotonic()
                    for worker in busy.values():
                        worker.check_time_limit()
        finally:
            for worker in self._workers:
                if worker.busy:
                    worker.kill()


def sandboxed(function: Callable[[Calls], T]) -> T:
    """The result of one function, from a process of its own."""
    with Sandbox(function) as sandbox:
        return sandbox.call(_call_subject, None)


def _call_subject(function: Callable[[Calls], T], calls: Calls, _: None) -> T:
    return function(calls)


def _only_item(task: Task[S, J, T], subject: S, calls: Calls, job: J) -> list[T]:
    return [task(subject, calls, job)]


class _Worker:
    def __init__(self, subject: object, quiet: bool) -> None:
        self.busy = False
        self._subject = subject
        self._quiet = quiet
        self._process: Any = None

    def begin(self, task: Callable[..., Any], job: Any) -> None:
        self.job, self._task, self._received = job, task, 0
        self._fatal: dict[int, FatalCall] = {}
        self._send()

    def _send(self) -> None:
        if self._process is None:
            self._start()
        self.busy, self._watched_call, self._watched_s = True, 0.0, 0.0
        self.pipe.send((self._task, self.job, self._fatal, self._received))

    def _start(self) -> None:
        context: Any = multiprocessing.get_context("fork" if CAN_FORK else "spawn")
        self._folder = TemporaryDirectory(prefix="groupsim-")
        self._stack = Path(self._folder.name, "stack")
        self._shown = context.RawArray("d", 2)
        self.pipe, theirs = context.Pipe()
        arguments = self._subject, theirs, self._shown, self._stack, self._quiet
        process = context.Process(target=_serve, args=arguments)
        with ExitStack() as stack:
            if sys.platform != "win32":  # It must not meet a Ctrl-C before it can ignore one.
                mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
                stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
            process.start()
            self._process = process
        theirs.close()

    def receive(self) -> list[Any]:
        try:
            kind, content = self.pipe.recv()
        except (EOFError, OSError):
            self._play_again(hung=False)
            return []
        if kind == "item":
            self._received += 1
            return [content]
        self.busy = False
        if kind == "error":
            raise content
        return []

    def check_time_limit(self) -> None:
        """Checks are counted, so that time in which both processes were suspended is not."""
        call, limit_s = self._shown
        self._watched_s = self._watched_s + _CHECK_INTERVAL_S if call == self._watched_call else 0
        self._watched_call = call
        if self.busy and call and limit_s and self._watched_s > 1.5 * limit_s + _GRACE_S:
            self._process.terminate()  # It writes its stack first.
            self._play_again(hung=True)

    def _play_again(self, *, hung: bool) -> None:
        self._process.join(_DYING_S)
        status, (call, limit_s) = self._process.exitcode, self._shown
        stack = self._stack.read_text(errors="replace") if self._stack.exists() else ""
        self.kill()
        if status == -9 and not hung:
            raise ChildProcessError("the simulation was killed, perhaps for lack of memory")
        if not call:
            raise ChildProcessError(f"the simulation {ending(status)}, outside any plug-in's call")
        problem = overdue(limit_s) if hung else ending(status)
        self._fatal[int(call)] = FatalCall(problem, _last_line(stack), hung)
        self._send()

    def kill(self) -> None:
        self.busy = False
        if self._process is not None:
            self._process.kill()
            self._process.join()
            self._process = None
            self.pipe.close()
            self._folder.cleanup()


def _last_line(stack: str) -> str | None:
    """Of the plug-in's own code, or else of a library's."""
    in_python = stack.partition("C stack trace")[0]  # Python 3.14 adds that.
    main_thread = in_python.rpartition("(most recent call first):")[2]  # It is listed last.
    frames = dropwhile(lambda frame: frame[1].startswith(SIMULATOR), _FRAME.finditer(main_thread))
    in_call = list(takewhile(lambda frame: not frame[1].startswith(SIMULATOR), frames))
    own = [frame for frame in in_call if not frame[1].startswith(LIBRARIES)]
    return next((f"{Path(f[1]).name}:{f[2]} in {f[3]}" for f in own or in_call), None)


def _serve(subject: object, pipe: Any, shown: Any, stack_file: Path, quiet: bool) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent answers Ctrl-C, and kills this.
    threading.Thread(target=_exit_with_parent, args=[stack_file, os._exit], daemon=True).start()
    _divert_output(quiet)
    _report_last_line(stack_file.open("w"))
    # A trace only grows, and walking it for garbage would take a fifth of the run.
    gc.freeze()
    gc.set_threshold(100_000)
    while True:
        task, job, fatal, received = pipe.recv()
        try:
            calls = Calls(fatal, shown)
            for item in islice(task(subject, calls, job), received, None):
                pipe.send(("item", item))
            if calls.started < max(fatal, default=0):
                problem = fatal[max(fatal)].problem
                raise InputError(f"a plug-in {problem}, but did not do the same when played again")
        except InputError as error:
            pipe.send(("error", error))
        except MemoryError:
            pipe.send(("error", ChildProcessError("the simulation ran out of memory")))
        except BaseException:  # As text, since not every exception can be pickled.
            pipe.send(("error", ChildProcessError(f"internal failure: {traceback.format_exc()}")))
        else:
            pipe.send(("done", None))


def _exit_with_parent(stack_file: Path, exit_now: Callable[[int], NoReturn]) -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        shutil.rmtree(stack_file.parent, ignore_errors=True)
        exit_now(1)


def _divert_output(quiet: bool) -> None:
    if quiet:
        logging.disable()
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    os.dup2(2, 1)
    # New objects, as another thread of the parent may have held the lock of the old ones.
    sys.stdout = sys.stderr = os.fdopen(2, "w", 1, errors="backslashreplace", closefd=False)


def _report_last_line(stack: TextIO) -> None:
    """However this process ends, its parent is to learn where it was."""
    faulthandler.enable(stack, all_threads=False)
    if sys.platform != "win32":
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        # Any thread may be the one that is given the signal.
        faulthandler.register(signal.SIGTERM, stack, all_threads=True, chain=True)
    exit_now = os._exit

    def exit_visibly(status: int) -> NoReturn:
        faulthandler.dump_traceback(stack, all_threads=False)
        exit_now(status)

    os._exit = exit_visibly
