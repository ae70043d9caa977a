"""The generated histories find a fault that is planted in the consumer.

The losses that the consumer once had are planted by taking their fixes out. To save time, CI
searches for those among histories of few kinds of step. `make slow` uses the usual histories.
"""

import math
from unittest.mock import patch

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from assignors.delivery import commit_metadata
from assignors.delivery.commit_metadata import Progress
from assignors.delivery.committer import Committer
from assignors.delivery.guarantees.exactly_once import ExactlyOnce
from assignors.delivery.machine import ConsumerMachine
from assignors.delivery.partition import State
from assignors.delivery.policy import Policy
from assignors.delivery.positions import Positions
from assignors.membership.member import Member
from assignors.runtime.handler_tasks import AsyncHandling
from simulator.testing.clients.writer import SimulatedWriter
from tests.virtual import histories as drawn
from tests.virtual.application import Poll, Run
from tests.virtual.play import play
from tests.virtual.test_generated import KINDS


def drop_the_buffer_at_a_cut(self, partition, offset, cut, now, usual=Positions._go_on_from):
    if cut:
        self._owned.place(partition, Progress(offset), now)
    else:
        usual(self, partition, offset, cut, now)


def compare_the_cut_with_the_commit(self, partition, offset, epoch, usual=Positions._find_cut):
    if partition.state is State.LOCATING:
        offset = partition.committed.offset
    return usual(self, partition, offset, epoch)


def keep_the_lanes_of_poll(self, other, usual=Policy.buffers_like):
    return other.order_by is None or usual(self, other)


def keep_the_lanes_of_keys(self, other, usual=Policy.buffers_like):
    return self.order_by is None or usual(self, other)


def forget_the_gaps(progress, count, usual=commit_metadata.write):
    return usual(Progress(progress.offset), count)


def outlive_the_session(self, request):
    self.session_ends = math.inf


def commit_no_offsets(self, offsets, identity, usual=SimulatedWriter.commit):
    usual(self, {}, identity)
    self._sender.begin()
    usual(self, offsets, identity)


def nothing(*arguments):
    return None


BY_KEY = st.just(Run(concurrency=3, order_by="key"))
CANCELLED = st.just(Run(asynchronous=True, concurrency=3, attempts=1, dead_letter=True))
STUCK_KEYS = [drawn.step("fail_key", drawn.KEY)]
SWITCHES = [drawn.step("change", st.just(0), st.one_of(BY_KEY, st.just(Poll(most=1))))]

# Each has its patch, the kind of history that finds it, and a narrower kind that does so sooner.
LOSSES = {
    "a cut drops the buffer": (
        (Positions, "_go_on_from", drop_the_buffer_at_a_cut),
        "cut-logs",
        drawn.narrowly(drawn.CUTS[:1], mode=st.just(Run())),
    ),
    "a cut is compared with the commit, not with its list": (
        (Positions, "_find_cut", compare_the_cut_with_the_commit),
        "cut-logs",
        drawn.narrowly(drawn.CUTS[1:], STUCK_KEYS, mode=BY_KEY),
    ),
    "run keeps the lanes of poll": (
        (Policy, "buffers_like", keep_the_lanes_of_poll),
        "graceful",
        drawn.narrowly(SWITCHES, mode=st.just(Poll(most=1))),
    ),
    "poll keeps the lanes of run": (
        (Policy, "buffers_like", keep_the_lanes_of_keys),
        "graceful",
        drawn.narrowly(SWITCHES, mode=BY_KEY),
    ),
    "an interrupt leaves a change half done": (
        (ConsumerMachine, "recover_from_interrupt", nothing),
        "interrupts",
        drawn.narrowly(drawn.INTERRUPTS[1:], mode=BY_KEY),
    ),
    "a cancelled handler's error is its record's": (
        (AsyncHandling, "_is_cancelled", nothing),
        "interrupts",
        drawn.narrowly(drawn.INTERRUPTS[:1], mode=CANCELLED),
    ),
}
OTHERS = {
    "a partition goes before its commit": (
        (Committer, "is_committed", lambda *_: True),
        "graceful",
    ),
    "a commit forgets its gaps": ((commit_metadata, "write", forget_the_gaps), "graceful"),
    "a member outlives its session": ((Member, "_renew_session", outlive_the_session), "faults"),
    "a new topic goes unnoticed": ((Positions, "_is_replaced", nothing), "rewritten-logs"),
    "an abort reads nothing again": ((ExactlyOnce, "_relocate", nothing), "output-and-faults"),
    "offsets have a transaction apart": (
        (SimulatedWriter, "commit", commit_no_offsets),
        "output-and-faults",
    ),
}


class Found(BaseException):
    """Ends the search at once: Hypothesis would play the history again."""


def require_finding(mistake, histories):
    @settings(max_examples=5_000, phases=[Phase.generate])
    @given(histories)
    def search(history):
        try:
            with patch.object(*mistake):
                play(*history)
        except Exception:
            raise Found(history) from None

    with pytest.raises(Found) as found:
        search()
    play(*found.value.args[0])  # Without the fault, the same history passes.


@pytest.mark.parametrize("fault", LOSSES)
def test_a_loss_is_found_when_its_fix_is_taken_out(fault):
    mistake, _, histories = LOSSES[fault]
    require_finding(mistake, histories)


@pytest.mark.slow
@pytest.mark.parametrize("fault", LOSSES | OTHERS)
def test_the_usual_histories_find_a_planted_fault(fault):
    mistake, kind, *_ = (LOSSES | OTHERS)[fault]
    require_finding(mistake, KINDS[kind])
