"""Rates from samples, against a consumer whose true rate is known."""

import pytest

from simulator.importers.rates import RateMeter
from simulator.importers.snapshot import Sample, SeenMember

TICK_S = 0.2


def measured(capacity, traffic, backlog, commit_every_s, late_s=0, start_s=10.1):
    """Twelve seconds of one member. Each commit covers what it had handled `late_s` before."""
    meter, member = RateMeter(), SeenMember("a", owns={"t": [0]})
    for tick in range(61):
        now = start_s + tick * TICK_S
        covered = now - now % commit_every_s - late_s
        handled = int(min(capacity * covered, backlog + traffic * covered))
        meter.add(
            Sample({"t": {0: handled}}, {"t": {0: int(backlog + traffic * now)}}, now), [member]
        )
    return meter.rates()


@pytest.mark.parametrize("commit_every_s", [0.01, 1, 5])
@pytest.mark.parametrize(
    ("capacity", "traffic", "backlog"),
    [(3.85, 1, 500), (100, 80, 600), (100, 150, 0), (9e4, 0, 10**9)],
)
def test_a_backlog_shows_the_capacity(capacity, traffic, backlog, commit_every_s):
    rates = measured(capacity, traffic, backlog, commit_every_s)
    assert rates.members["a"].capacity == pytest.approx(capacity, rel=0.06)
    assert rates.traffic["t"][0] == pytest.approx(traffic, rel=0.06)


@pytest.mark.parametrize(("commit_every_s", "late_s"), [(0.01, 0), (1, 0), (5, 0), (5, 3)])
def test_a_member_that_keeps_up_shows_none(commit_every_s, late_s):
    rates = measured(1_000, 80, 0, commit_every_s, late_s)
    assert rates.members["a"].capacity is None
    assert rates.backlog["t"][0] <= 80 * (TICK_S + late_s) + 1


@pytest.mark.parametrize("commit_every_s", [0.1, 0.19, TICK_S, 0.21, 0.4])
@pytest.mark.parametrize("start_s", [10.01, 10.1, 10.18, 10.195])
@pytest.mark.parametrize("traffic", [10, 80])
def test_nor_does_it_where_commits_keep_step_with_the_samples(commit_every_s, start_s, traffic):
    """A sample just before each commit sees as much lag as that commit then covers."""
    assert measured(1_000, traffic, 0, commit_every_s, 0.03, start_s).members["a"].capacity is None


@pytest.mark.parametrize("partitions", [2, 3, 4, 6])
def test_partitions_that_have_yet_to_be_committed_do_not_lower_the_capacity(partitions):
    """A new group works through them one after another, at 40 a second, and commits every 5 s."""
    meter, member = RateMeter(), SeenMember("a", owns={"t": list(range(partitions))})
    for tick in range(200):
        done = 200 * (tick // 25)
        begun = min(-(-done // 150), partitions)
        committed = dict.fromkeys(range(begun), 150)
        if begun:
            committed[begun - 1] = done - 150 * (begun - 1)
        ends = dict.fromkeys(range(partitions), 10_000)
        meter.add(Sample({"t": committed}, {"t": ends}, tick * TICK_S), [member])
        assert meter.pace("a").capacity in (None, pytest.approx(40))
    assert meter.pace("a").capacity
