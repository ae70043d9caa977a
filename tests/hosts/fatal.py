"""Plug-ins that Python cannot protect its process from."""

import ctypes
import itertools
import os
import signal
import time
from pathlib import Path

from assignors import RangeAssignor


class WithCompany(RangeAssignor):
    def plan(self, group):
        if len(group.members) > 1:
            self.misbehave()
        return super().plan(group)


class Exits(WithCompany):
    def misbehave(self):
        os._exit(0)


class Crashes(WithCompany):
    def misbehave(self):
        ctypes.string_at(0)


class LoopsInC(WithCompany):
    def misbehave(self):
        sum(itertools.repeat(0))


class LoopsWhileAnotherThreadGetsTheSignal(WithCompany):
    """As happens by chance on a busy machine."""

    def misbehave(self):
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        sum(itertools.repeat(0))


class WritesToTheDescriptor(WithCompany):
    def misbehave(self):
        os.write(1, b"not JSON\n")


class IsKilled(WithCompany):
    def misbehave(self):
        os.kill(os.getpid(), signal.SIGKILL)


class RunsOutOfMemory(WithCompany):
    def misbehave(self):
        raise MemoryError


class ExitsOnce(RangeAssignor):
    """Its first process makes more calls than the next one, and dies in the last."""

    def __init__(self):
        self.first = not Path("died").exists()

    def plan(self, group):
        if not self.first:
            raise ValueError
        return super().plan(group)

    def on_assignment(self, assignment, generation):
        Path("died").touch()
        os._exit(0)


class Slow(RangeAssignor):
    def plan(self, group):
        time.sleep(0.3)
        return super().plan(group)


class SlowAndWrong(Slow):
    def plan(self, group):
        super().plan(group)
        return {}


class ExitsWhenBuilt(RangeAssignor):
    def __init__(self):
        os._exit(0)


def exits_in_partition(key, everything, available):
    os._exit(0)
