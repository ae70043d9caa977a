"""Hypothesis's strategies for what happens to a group of applications."""

from hypothesis import strategies as st

from assignors import Batch
from tests.virtual.application import Poll, Run
from tests.virtual.flavours import FLAVOURS
from tests.virtual.hostile import PASSING
from tests.virtual.play import KEYS, PARTITIONS, STRATEGIES, Setup


def one_of(*values):
    return st.sampled_from(values)


def step(name, *arguments):
    return st.tuples(st.just(name), *arguments)


WHO, PARTITION, KEY = (st.integers(0, most - 1) for most in (3, PARTITIONS, KEYS))
SHARE = one_of(0.8, 0.3, 0.0, 1.0)
SECONDS = one_of(0.05, 0.4, 0.0, 0.008, 1.5, 4.0)
POLL = st.builds(Poll, one_of(0.1, 0.0, 1.0), one_of(3, 1, 500))
RUN = st.builds(
    Run,
    asynchronous=st.booleans(),
    concurrency=one_of(3, 1, 8),
    order_by=one_of("key", None),
    batch=one_of(None, None, 3, Batch(5), Batch(8, max_wait=0.5)),
    attempts=one_of(None, 1, 2),
    dead_letter=st.booleans(),
)
SEND = step("send", one_of(20, 3, 40))


def application(mode):
    return [
        step("start", one_of(*FLAVOURS), mode),
        step("change", WHO, mode),
        step("change", WHO, mode),
        step("restart", WHO, mode),
        step("close", WHO),
        step("hand_over", WHO),
        step("pause", WHO, PARTITION),
        step("resume", WHO, PARTITION),
    ]


RECORDS = [SEND, step("leave_a_hole", PARTITION), step("expire", PARTITION, SHARE)]
HANDLERS = [
    step("fail_key", KEY),
    step("slow_key", KEY),
    step("fail_at_random", st.just(0.2)),
    step("mend_handlers"),
]
COMMITS = [step("commit", WHO, st.booleans())]
SEEKS = [step("seek", WHO, PARTITION, SHARE)]
FAULTS = [
    step("crash", WHO),
    step("stall", WHO, one_of(3, 15, 60)),
    step("cut", WHO, one_of(3, 15, 60)),
    step("network", one_of(0.25, 0.0, 0.6), st.just(PASSING)),
    step("wait", st.just(12)),
]
INTERRUPTS = [step("cancel"), step("interrupt", WHO, st.integers(1, 1_500))]
ERROR_CODES = [step("network", one_of(0.05, 0.3), st.just(("error code",)))]
REFILL = one_of(40, 0, 5)
CUTS = [
    step("truncate", PARTITION, SHARE, REFILL),
    step("truncate_while_away", WHO, PARTITION, SHARE, REFILL),
]
REWRITES = [*CUTS, step("make_again", one_of(0.0, 0.5, 8.0))]


def histories(*kinds, mode=RUN, **setup):
    """The application's calls, records that come and go, and these kinds of step."""
    return narrowly(application(mode), RECORDS, *kinds, mode=mode, **setup)


def narrowly(*kinds, mode, delivery=("at-least-once",), output=False):
    """A setup and its steps. Each kind is as likely as any other."""
    setup = st.builds(
        Setup,
        seed=st.integers(0, 2**20),
        protocol=one_of(*STRATEGIES),
        static=st.booleans(),
        delivery=one_of(*delivery),
        output=st.just(output),
        small_buffers=st.booleans(),
        records_per_read=one_of(500, 5),
        preemption=one_of(0.0, 0.3),
        old_broker=st.booleans(),
    )
    any_step = one_of(*kinds).flatmap(st.one_of)
    first = st.tuples(application(mode)[0], step("wait", one_of(3.1, 3.1, 0.0)))
    # Most steps meet a backlog, and calls in hand.
    rounds = st.tuples(st.one_of(SEND, SEND, st.none()), step("wait", SECONDS), any_step)
    rest = st.lists(rounds, min_size=4, max_size=12)
    steps = st.builds(lambda head, tail: [*head, *filter(None, sum(tail, ()))], first, rest)
    return st.tuples(setup, steps)


ANY_MODE = st.one_of(RUN, POLL)
