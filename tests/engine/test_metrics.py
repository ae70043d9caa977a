"""Metrics against figures worked out by hand."""

from itertools import accumulate

import simulator
from simulator.analysis.metrics import Balance, Optimality, optimality
from tests.engine.support import play, written


def test_a_crash_pauses_its_partitions_until_another_member_has_them():
    # Last heartbeat at 8 s, expiry at 53 s, and b hears of it at 56 s.
    metrics = play("ab", [{"at": "10s", "crash": "a"}]).groups["g"]
    assert (metrics.generations, metrics.moves, metrics.paused_partition_ms) == (2, 2, 2 * 46_000)


def test_a_restart_of_the_only_member_counts_as_paused_and_a_farewell_does_not():
    assert play("a", [{"at": "9s", "restart": "a"}]).groups["g"].paused_partition_ms == 4 * 6_000
    farewell = play("a", [{"at": "9s", "leave": "a"}], top={"until": "1m"})
    assert farewell.groups["g"].paused_partition_ms == 0


def test_new_partitions_are_paused_until_they_are_assigned():
    result = play("a", [{"at": "11s", "grow": "t", "partitions": 7}], metadata_max_age="1m")
    assert result.groups["g"].paused_partition_ms == 3 * 50_000


def test_the_distance_from_the_optimum():
    scenario = written("bc", [{"at": "10s", "join": "a"}], {"t": 4, "u": 4})
    ranged = simulator.run(scenario, "range").groups["g"]
    assert (ranged.balance, ranged.optimum) == (Balance(2, 4), Optimality(2, 2, 1, 6, 2))
    sticky = simulator.run(scenario, "cooperative-sticky").groups["g"]
    assert (sticky.balance, sticky.optimum) == (Balance(2, 3), Optimality(2, 2, 0, 2, 2))
    assert simulator.run(scenario, optimum=False).groups["g"].optimum is None


def test_only_the_latest_changes_are_solved_once_the_budget_is_spent(monkeypatch):
    monkeypatch.setattr(optimality, "BUDGET", 100)
    result = simulator.run(written("abc", [{"at": "10s", "rolling_restart": "all"}]))
    assert (result.groups["g"].optimum.solved, result.groups["g"].optimum.changes) == (2, 7)


def test_lag_delay_and_load():
    records = play("a", topics={"t": 2}, lag={"t": [75, 25]}, rate=10).groups["g"].records
    assert (records.peak_lag, records.lag[0], records.lag[-1]) == (100, (0, 100), (11_000, 0))
    assert records.delay_ms == {"p50": 6_000, "p99": 10_900, "max": 11_000}
    assert (records.by_member, records.by_partition) == ({"a": 100}, {"t": {0: 75, 1: 25}})


def test_peak_lag_does_not_depend_on_the_length_of_the_run():
    traffic = {"producers": {"p": {"topic": "t", "until": "2m"}}}
    crash, late = {"at": "10s", "crash": "a"}, {"at": "12h", "join": "c"}
    short, long = (play("ab", events, top=traffic) for events in ([crash], [crash, late]))
    sent, handled = long.trace.sent.at_ms, long.trace.handled["g"]
    first = {r: at for at, r in sorted(zip(handled.at_ms, handled.record, strict=True))[::-1]}
    changes = sorted([(at, -1) for at in first.values()] + [(at, 1) for at in sent])
    by_hand = max(accumulate(change for _, change in changes))
    peaks = [result.groups["g"].records.peak_lag for result in (short, long)]
    assert peaks == [by_hand, by_hand] > [2_000]
