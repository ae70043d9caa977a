"""The director's handle on one consumer process."""

import math
import multiprocessing
import os
import signal
import time
from contextlib import suppress

from tests.conformance.real import application, reports

# Members are forked from a process that has done their imports.
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload([application.__name__])


class Process:
    def __init__(self, role):
        self.member = role.member
        self.pipe, far_end = _FORKS.Pipe()
        self._process = _FORKS.Process(target=application.main, args=(role, far_end), daemon=True)
        self._process.start()
        far_end.close()
        self.member_id = self.beat = self.topics = None
        self.ready = self.knocking = self.in_round = self.ended = False
        self._may_end = False
        self.faults = set()
        self.thawed_at = -math.inf

    @property
    def well(self):
        return not (self.ended or self.faults)

    def tell(self, order, *arguments):
        with suppress(OSError):
            self.pipe.send((order, *arguments))

    def subscribe(self, topics):
        self.topics = set(topics)
        self.tell("subscribe", topics)

    def admit(self):
        if self.knocking:
            self.knocking, self.in_round = False, True
            self.tell("admit")

    def read(self):
        """Yield each report that is waiting, with its time."""
        try:
            while self.pipe.poll():
                at, report = self.pipe.recv()
                self._note(report)
                yield at, report
        except (EOFError, ConnectionResetError):
            self.ended = True
            if not self._may_end:
                yield time.monotonic(), reports.Died("something that it did not report")

    def _note(self, report):
        match report:
            case reports.Ready():
                self.ready = True
            case reports.Named():
                self.member_id = report.member_id
            case reports.Knocked():
                self.knocking = True
            case reports.RoundEnded():
                self.in_round = False
            case reports.Died():
                self._may_end = True
            case reports.Beat():
                self.beat = report

    def freeze(self):
        self._signal(signal.SIGSTOP)
        self.thawed_at = math.inf

    def thaw(self):
        self._signal(signal.SIGCONT)
        self.thawed_at = time.monotonic()

    def leave(self):
        self._may_end = True
        self.tell("leave")

    def kill(self):
        self._may_end = True
        self._signal(signal.SIGKILL)

    def _signal(self, number):
        if not self.ended:
            with suppress(ProcessLookupError):
                os.kill(self._process.pid, number)

    def close(self):
        self.kill()
        self._process.join()
        self.pipe.close()
