"""Starts a consumer in another process, and keeps its events."""

import json
import multiprocessing
import os
import signal
import subprocess
import threading
import time
from contextlib import AbstractContextManager, suppress
from typing import Any, NamedTuple

from tests.support.java import java_command
from tests.support.members import programs

_JAVA_ASSIGNORS = {
    "range": "RangeAssignor",
    "roundrobin": "RoundRobinAssignor",
    "sticky": "StickyAssignor",
    "cooperative-sticky": "CooperativeStickyAssignor",
}
# Python members are forked from a process that has done their imports.
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload([programs.__name__])


def strategy(client, *names):
    """The property that chooses these of a `java` or `librdkafka` consumer's own assignors."""
    if client == "java":
        names = [f"org.apache.kafka.clients.consumer.{_JAVA_ASSIGNORS[name]}" for name in names]
    return {"partition.assignment.strategy": ",".join(names)}


class Event(NamedTuple):
    """By `kind`, the `detail` is:

    assigned, revoked, lost: the (topic, partition) pairs that the listener was given
    handled: topic, partition, offset, and the record's `serial` header if it has one
    died: the client's error
    starved: the seconds for which its process did not get to run
    ready, subscribed, asleep, ended: None
    """

    at: float
    """As `time.time()`."""
    kind: str
    detail: Any


def start_member(
    client, config, *, handler_ms=0, delivery="at-least-once", database=None, jvm=None
):
    """Start a `java`, `librdkafka`, `kafka-python` or `group-consumer` consumer.

    A `group-consumer-confluent` is ours on confluent-kafka.
    It joins on `subscribe`. With `enable.auto.commit` false it commits after each poll.
    Effectively-once takes a `group-consumer`, and writes each serial to the SQLite `database`.
    Java consumers are much cheaper in a shared `jvm`.
    """
    job = {"config": config, "handler_ms": handler_ms, "delivery": delivery}
    if client == "java":
        return _JavaMember(job, jvm)
    return _PythonMember(client, job | {"database": database})


class Member(AbstractContextManager):
    def __init__(self, pid):
        self.pid = pid
        self.events = []
        self.owned = frozenset()
        self.ready = self.ended = False

    def _hear(self, at, kind, detail):
        if self.ended:
            return
        if kind in ("assigned", "revoked", "lost"):
            detail = sorted(map(tuple, detail))
            change = self.owned.union if kind == "assigned" else self.owned.difference
            self.owned = change(detail)
        self.events.append(Event(at, kind, detail))
        self.ready |= kind == "ready"
        if kind == "ended":
            self.owned, self.ended = frozenset(), True

    def of_kind(self, *kinds):
        return [event for event in self.events if event.kind in kinds]

    def subscribe(self, topics):
        self._tell("subscribe", topics=list(topics))

    def sleep(self):
        """The application stops polling and handling, while the client's threads go on."""
        self._tell("sleep")

    def wake(self):
        self._tell("wake")

    def leave(self):
        """Finish the record in hand, commit and close. `ended` turns true when that is done."""
        self._tell("leave")

    def hand_over(self):
        """As on SIGTERM. A client that cannot hand over just leaves."""
        self._tell("hand over")

    def freeze(self):
        self._signal(signal.SIGSTOP)

    def thaw(self):
        self._signal(signal.SIGCONT)

    def kill(self):
        self._signal(signal.SIGKILL)
        self._hear(time.time(), "ended", None)

    def _signal(self, number):
        if not self.ended:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def __exit__(self, *_):
        self.kill()


class _PythonMember(Member):
    def __init__(self, client, job):
        self._pipe, far_end = _FORKS.Pipe()
        self._process = _FORKS.Process(
            target=programs.main, args=(client, far_end, job), daemon=True
        )
        self._process.start()
        far_end.close()
        super().__init__(self._process.pid)
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()

    def _listen(self):
        with suppress(EOFError, ConnectionResetError):
            while True:
                self._hear(*self._pipe.recv())
        self._hear(time.time(), "ended", None)

    def _tell(self, order, **arguments):
        with suppress(BrokenPipeError):
            self._pipe.send((order, arguments))

    def __exit__(self, *_):
        self._process.kill()
        self._process.join()
        self._listener.join()
        self._pipe.close()


class Jvm(AbstractContextManager):
    """One Java process for any number of consumers."""

    def __init__(self):
        command = java_command("Members", log_level=os.environ.get("JAVA_MEMBER_LOG", "off"))
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1
        )
        self._members = []
        self._telling = threading.Lock()
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self):
        with self.process.stdout as lines:
            for number, *event in map(json.loads, lines):
                for member in self._members if number is None else [self._members[number]]:
                    member._hear(*event)
        for member in self._members:
            member._hear(time.time(), "ended", None)

    def tell(self, member, order, **arguments):
        with self._telling, suppress(BrokenPipeError):
            if order == "start":
                self._members.append(member)
            line = json.dumps({"id": self._members.index(member), "order": order, **arguments})
            self.process.stdin.write(line + "\n")

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        with suppress(BrokenPipeError):
            self.process.stdin.close()


class _JavaMember(Member):
    def __init__(self, job, jvm):
        self._shares_jvm = jvm is not None
        self._jvm = jvm or Jvm()
        super().__init__(self._jvm.process.pid)
        self._tell("start", **job)

    def _tell(self, order, **arguments):
        self._jvm.tell(self, order, **arguments)

    def hand_over(self):
        self.leave()

    def _signal(self, number):
        if not self._shares_jvm:
            super()._signal(number)
            return
        assert number == signal.SIGKILL, "only a member with its own JVM can be frozen"
        # It stays in the group, but its client may still send an automatic commit.
        self._tell("kill")

    def __exit__(self, *_):
        self.kill()
        if not self._shares_jvm:
            self._jvm.__exit__()
