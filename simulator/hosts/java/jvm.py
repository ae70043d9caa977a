"""The child process in which Java assignors run. Host.java is the other end of its pipes."""

import atexit
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, TypeVar, cast

from assignors.protocol import wire
from simulator.errors import InputError, quote
from simulator.hosts.calls import ForeignError, Overdue, ProcessEnded, asks_a_broker, ending
from simulator.hosts.java import build
from simulator.hosts.java.build import ClassPath

T = TypeVar("T")

_ANNOUNCEMENT = b"\0groupsim\n"
_OPTIONS = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Xshare:auto")
"""Calls are short and many, so a quick start matters more than the best machine code."""
_ENDING_S = 5.0
_STARTING_S = 120.0
_LONGEST_REPLY = 2**30

_running: dict[tuple[int, int, ClassPath], "Jvm"] = {}


def jvm_for(classpath: ClassPath) -> "Jvm":
    """This thread's JVM, which is started if need be. A forked process gets its own."""
    key = os.getpid(), threading.get_ident(), classpath
    if key not in _running or not _running[key].alive:
        _running[key] = Jvm(classpath)
    return _running[key]


@atexit.register
def _close_all() -> None:
    for (pid, _, _), jvm in _running.items():
        if pid == os.getpid():
            jvm.close()


class Jvm:
    def __init__(self, classpath: ClassPath) -> None:
        build.refuse_old_clients(classpath)
        build.compile_part("client", classpath)
        self.parts = len(build.compiled_parts())
        self.alive = True
        self._process = subprocess.Popen(
            [build.tool("java"), *_OPTIONS, "groupsim.Host"],
            env=build.environment(classpath),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,  # Ctrl-C is for this process to answer.
        )
        self._requests = cast(IO[bytes], self._process.stdin)
        self._replies = cast(IO[bytes], self._process.stdout)
        try:
            with self._killed_after(_STARTING_S):  # No time limit of a plug-in's covers this.
                self.request("start", nothing)
        except ForeignError as error:
            self.close()
            raise InputError(f"`java` {error} at its start: does `java -version` work?") from None
        except InputError:
            self.close()
            raise

    def reset(self) -> None:
        """Forget every assignor object, and all static state. It goes with the next request."""
        self._write(wire.string("reset"))

    def request(self, name: str, read: Callable[[wire.FieldReader], T], *fields: bytes) -> T:
        """What `read` makes of the reply. Raises `ForeignError` for whatever the call throws."""
        if not self.alive:
            raise ProcessEnded("lost its JVM, which a call in another group had ended")
        try:
            return self._outcome(self._exchange(wire.string(name) + b"".join(fields)), read)
        except wire.GarbledError as error:
            self.close()  # There is no telling where its next reply starts.
            raise ProcessEnded(
                f"garbled the JVM's reply to {name} ({error}), as a thread or native code can "
                "by writing to standard output"
            ) from None

    def _exchange(self, request: bytes) -> wire.FieldReader:
        try:
            self._write(request)
            with suppress(BrokenPipeError):  # The reply says why.
                self._requests.flush()
            return self._read()
        except Overdue as overdue:
            overdue.locate = self._interrupt
            raise
        except BaseException:
            self.close()
            raise

    def _outcome(self, reply: wire.FieldReader, read: Callable[[wire.FieldReader], T]) -> T:
        if (how := one_of(reply, "returned", "threw", "ended", "asked")) == "returned":
            result = read(reply)
            if reply.remaining:
                raise wire.GarbledError(f"it goes on past byte {reply.position}")
            return result
        thrown, message, where = _failure(reply)
        if how == "asked":
            raise asks_a_broker(where)
        if how == "threw":
            _refuse_wrong_class_path(thrown.removeprefix("java.lang."), message or "")
            problem = f"threw {thrown}: {message}" if message else f"threw {thrown}"
            raise ForeignError(problem, where)
        raise ProcessEnded(ending(self._wait()), where)

    def close(self) -> None:
        self.alive = False
        self._process.kill()
        with suppress(BrokenPipeError), self._process:
            pass

    def _write(self, request: bytes) -> None:
        with suppress(BrokenPipeError):
            self._requests.write(wire.nullable_bytes(request))

    def _read(self) -> wire.FieldReader:
        while line := self._replies.readline():
            if stray := line.removesuffix(_ANNOUNCEMENT):
                sys.stderr.write(stray.decode(errors="replace"))
            if line.endswith(_ANNOUNCEMENT):
                if (size := int.from_bytes(self._replies.read(4))) > _LONGEST_REPLY:
                    raise wire.GarbledError(f"{size} bytes are declared")
                if size and len(reply := self._replies.read(size)) == size:
                    return wire.FieldReader(reply)
                break
        return wire.FieldReader(wire.strings(["ended", "", "", ""])[4:])

    def _wait(self) -> int:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_ENDING_S)
        self.close()
        return self._process.returncode

    def _interrupt(self) -> str | None:
        """End a JVM that is stuck in a call, and return the line at which it was."""
        self._process.terminate()
        try:
            with self._killed_after(_ENDING_S):
                reply = self._read()
            if (how := reply.string()) == "asked":
                raise asks_a_broker(_failure(reply)[2])
            return _failure(reply)[2] if how == "ended" else None
        except wire.GarbledError:  # The call returned after all, and half its reply was read.
            return None
        finally:
            self.close()

    @contextmanager
    def _killed_after(self, seconds: float) -> Iterator[None]:
        killer = threading.Timer(seconds, self._process.kill)
        killer.start()
        try:
            yield
        finally:
            killer.cancel()
            killer.join()  # A sandbox may be forked next.


def nothing(reply: wire.FieldReader) -> None:
    """Reads the reply of a call that returns nothing."""


def one_of(reply: wire.FieldReader, *words: str) -> str:
    if (word := reply.string()) not in words:
        raise wire.GarbledError(f"{quote(word)} stands where {' or '.join(words)} should")
    return word


def _refuse_wrong_class_path(thrown: str, message: str) -> None:
    """Java finds these out late, in whichever call, but they say nothing about the assignor."""
    if thrown in ("ClassNotFoundException", "NoClassDefFoundError") and " " not in message:
        raise build.missing_class(message)
    if thrown == "UnsupportedClassVersionError":
        raise InputError(f"{message}: set JAVA_HOME to a newer JDK")
    if thrown in ("NoSuchMethodError", "NoSuchFieldError", "AbstractMethodError"):
        raise InputError(
            f"{thrown}: {message}. Put on the class path the release of Kafka, and of each "
            "library, that the assignor was compiled against"
        )


def _failure(reply: wire.FieldReader) -> tuple[str, str | None, str | None]:
    return reply.string(), reply.nullable_string(), reply.nullable_string() or None
