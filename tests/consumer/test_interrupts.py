"""Ctrl-C, and other signals that raise, on the main thread."""

import os
import random
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

import assignors
from tests.consumer.support import Handler, field, place
from tests.consumer.traffic import fill, keyed, polled
from tests.support.broker import unique

OUR_CODE = str(Path(assignors.__file__).parent) + os.sep
RECORDS = 24


@pytest.fixture(autouse=True)
def signals():
    """Python's own handler for Ctrl-C, and one for SIGUSR1 that exits, as programs have."""
    handlers = {signal.SIGINT: signal.default_int_handler, signal.SIGUSR1: lambda *_: sys.exit()}
    before = {number: signal.signal(number, handler) for number, handler in handlers.items()}
    yield
    for number, handler in before.items():
        signal.signal(number, handler)


def ctrl_c():
    signal.raise_signal(signal.SIGINT)


def test_ctrl_c_lets_the_record_in_hand_finish_and_commits_it(group):
    group.send(5, group.partitions[:1])
    finished = []

    def handle(record):
        if field(record, "offset") == 2:
            ctrl_c()
        finished.append(field(record, "offset"))

    with pytest.raises(KeyboardInterrupt):
        group.consumer().run(handle)
    assert finished == [0, 1, 2]
    assert group.committed()[group.partitions[0]] == 3
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_a_second_ctrl_c_interrupts_the_handler(group):
    group.send(5, group.partitions[:1])
    consumer, steps = group.consumer(), []

    def handle(record):
        for step in range(2 if field(record, "offset") == 2 else 0):
            ctrl_c()
            steps.append(step)

    with pytest.raises(KeyboardInterrupt):
        consumer.run(handle)
    consumer.close()
    assert steps == [0]
    assert group.committed()[group.partitions[0]] == 2


def test_a_programs_own_handler_for_ctrl_c_stays(group):
    group.send()
    consumer = group.consumer()
    signal.signal(signal.SIGINT, own := lambda *_: consumer.stop())
    consumer.run(handler := Handler(lambda *_: ctrl_c()))
    assert len(handler.seen) == 1
    assert signal.getsignal(signal.SIGINT) is own


class Interrupter:
    """Notes the places in our code where Python would run a signal's handler, and signals at one.

    They are the start of a function, and the return from one that is written in C.
    """

    def __init__(self, target=None, signals=()):
        self.places, self.struck = set(), False
        self._target, self._signals = target, signals

    def __enter__(self):
        sys.setprofile(self._see)
        return self

    def __exit__(self, *_):
        sys.setprofile(None)

    def _see(self, frame, event, _):
        code = frame.f_code
        if event in ("call", "c_return") and code.co_filename.startswith(OUR_CODE):
            self.places.add(here := (code.co_qualname, frame.f_lineno, frame.f_lasti))
            if here == self._target and not self.struck:
                self.struck = True
                for number in self._signals:
                    signal.raise_signal(number)


def running(**how):
    def loop(consumer, seen):
        def handle(record):
            seen.append(record)
            if len(seen) >= RECORDS:
                consumer.stop()

        consumer.run(handle, **how)

    return loop


def polling(consumer, seen):
    while len(seen) < RECORDS:
        seen += polled(consumer)


LOOPS = {"run": running(), "by key": running(concurrency=3, order_by="key"), "poll": polling}
SIGNALS = [[signal.SIGINT], [signal.SIGINT] * 2, [signal.SIGUSR1]]


def interrupted(rig, loop, interrupter):
    """What went wrong, if anything, with a new group whose only member was interrupted."""
    rig.group, seen, raised = unique("group"), [], True
    consumer = rig.consumer()
    with suppress(KeyboardInterrupt, SystemExit), interrupter:
        loop(consumer, seen)
        raised = False
    began = time.monotonic()
    consumer.close()
    if time.monotonic() - began > 25:
        return "close() waited for a timeout"
    if raised != interrupter.struck:
        return "the interrupt was swallowed"
    passed = {(*name, offset) for name, end in rig.committed().items() for offset in range(end)}
    if skipped := passed - set(map(place, seen)):
        return f"{len(skipped)} records were committed and never handled"
    return None


@pytest.mark.parametrize("loop", LOOPS)
@pytest.mark.parametrize(
    "most", [12, pytest.param(None, marks=[pytest.mark.slow, pytest.mark.timeout(3600)])]
)
def test_an_interrupt_at_any_place_loses_nothing(group, loop, most):
    fill(group, keyed(RECORDS, 6, partitions=2))
    survey = Interrupter()
    assert interrupted(group, LOOPS[loop], survey) is None
    chance, harm, struck = random.Random(loop), {}, 0
    targets = chance.sample(sorted(survey.places), most or len(survey.places))
    for target in targets:
        interrupter = Interrupter(target, numbers := chance.choice(SIGNALS))
        if wrong := interrupted(group, LOOPS[loop], interrupter):
            harm[(*target[:2], *(number.name for number in numbers))] = wrong
        struck += interrupter.struck
    assert not harm, "\n".join(map(str, harm.items()))
    assert struck > len(targets) / 2
