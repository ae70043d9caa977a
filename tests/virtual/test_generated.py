"""The real consumer, in virtual time, through histories that Hypothesis draws.

`make histories` draws many more, from a new seed each time.
"""

import os

import pytest
from hypothesis import given, settings

from tests.virtual import histories as drawn
from tests.virtual.application import Poll, Run
from tests.virtual.histories import (
    ANY_MODE,
    COMMITS,
    CUTS,
    ERROR_CODES,
    FAULTS,
    HANDLERS,
    INTERRUPTS,
    REWRITES,
    SEEKS,
)
from tests.virtual.play import Setup, play

CASES = int(os.environ.get("HISTORIES", 0))
WITH_OUTPUT = {"delivery": ("exactly-once", "exactly-once", "at-least-once"), "output": True}
KINDS = {
    "graceful": drawn.histories(HANDLERS, COMMITS, mode=ANY_MODE),
    "at-most-once": drawn.histories(HANDLERS, delivery=["at-most-once"]),
    "seeks": drawn.histories(HANDLERS, COMMITS, SEEKS, mode=ANY_MODE),
    "faults": drawn.histories(HANDLERS, FAULTS, COMMITS, mode=ANY_MODE),
    "faults-at-most-once": drawn.histories(HANDLERS, FAULTS, delivery=["at-most-once"]),
    "interrupts": drawn.histories(HANDLERS, INTERRUPTS, INTERRUPTS, mode=ANY_MODE),
    "error-codes": drawn.histories(HANDLERS, ERROR_CODES, FAULTS, mode=ANY_MODE),
    "cut-logs": drawn.histories(HANDLERS, CUTS, CUTS, mode=ANY_MODE),
    "rewritten-logs": drawn.histories(HANDLERS, REWRITES, FAULTS, COMMITS, mode=ANY_MODE),
    "output": drawn.histories(HANDLERS, **WITH_OUTPUT),
    "output-and-the-rest": drawn.histories(
        HANDLERS, FAULTS, REWRITES, INTERRUPTS, ERROR_CODES, SEEKS, **WITH_OUTPUT
    ),
    "output-and-faults": drawn.histories(HANDLERS, FAULTS, FAULTS, **WITH_OUTPUT),
}


@pytest.mark.timeout(0 if CASES else 300)
@pytest.mark.parametrize("kind", KINDS)
def test_every_guarantee_holds(kind):
    @settings(max_examples=CASES or 20, derandomize=not CASES)
    @given(KINDS[kind])
    def holds(history):
        play(*history)

    holds()


def test_a_second_cut_is_noticed_before_any_record_after_the_first_is_read():
    for seed in range(4):
        cuts = [("truncate", 0, 0.8, 40), ("wait", 0.01 + 0.004 * seed), ("truncate", 0, 0.3, 40)]
        begun = [("start", "kafka-python", Poll(1.0, 500)), ("wait", 3.1), ("send", 40, 0)]
        play(Setup(seed), [*begun, ("wait", 0.5), *cuts])


def test_a_transaction_that_is_refused_for_one_partitions_metadata_shortens_that():
    setup = Setup(delivery="exactly-once", output=True)
    start = "start", "kafka-python", Run(concurrency=3, order_by="key")
    play(
        setup,
        [
            ("limit_metadata", 24),
            start,
            ("fail_key", 0),
            ("send", 60, 0),
            ("send", 9, 1, 1),
            ("wait", 9),
        ],
    )
