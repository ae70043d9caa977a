"""Backlogs and steady traffic, whose records are counted and never listed; and `overload`."""

from random import Random

import pytest

import simulator
from simulator.engine.choices import Choices
from simulator.engine.clock import Clock
from simulator.engine.records import periods
from tests.engine import generated
from tests.engine.support import broken, hazards, play

BILLION = 10**9


def steady(rates, until="10m", **producer):
    return {
        "producers": {"p": {"topic": "t", "partition_rates": rates, **producer}},
        "until": until,
    }


def records(result):
    return result.groups["g"].records


@pytest.fixture
def steps(monkeypatch):
    """Everything that is put on the simulator's agenda."""
    planned, at = [], Clock.at
    monkeypatch.setattr(Clock, "at", lambda *arguments: planned.append(at(*arguments)))
    return planned


@pytest.mark.parametrize("client", ["kafka-python", "java", "group-consumer"])
def test_five_billion_drain_exactly_and_in_few_steps(steps, client):
    lags = [3 * BILLION + 7, BILLION, 0, BILLION - 7]
    drained = records(play("a", lag={"t": lags}, client=client))
    assert drained.by_partition == {"t": {0: lags[0], 1: lags[1], 3: lags[3]}}
    assert (drained.peak_lag, drained.processed, drained.lag[-1][1]) == (
        5 * BILLION,
        5 * BILLION,
        0,
    )
    assert drained.delay_ms["max"] - 5 * BILLION == pytest.approx(1_000, abs=2)
    assert drained.delay_ms["max"] - drained.delay_ms["p50"] == pytest.approx(2.5 * BILLION, abs=2)
    assert len(steps) < 1_000


@pytest.mark.parametrize(
    ("delivery", "lost", "duplicated"),
    [("at-most-once", 250, 0), ("at-least-once", 0, 2_250), ("effectively-once", 0, 0)],
)
def test_a_crash_days_into_a_backlog_costs_what_it_would_at_the_start(delivery, lost, duplicated):
    # Batches of 500 ms and commits every 5 s, both counted from the first assignment at 1 s.
    crash = [{"at": "3d3250ms", "restart": "a", "graceful": False}]
    result = play("a", crash, {"t": 1}, lag={"t": BILLION}, delivery=delivery)
    assert (result.ok, records(result).lost, records(result).duplicated) == (True, lost, duplicated)
    assert records(result).processed == BILLION - lost


def test_keyed_records_wait_behind_a_backlog(steps):
    keyed = {"producers": {"p": {"topic": "t", "rate": 10}}, "until": "10s"}
    result = play("a", topics={"t": 1}, top=keyed, lag={"t": BILLION})
    assert (result.ok, records(result).processed) == (True, BILLION + 100)
    assert records(result).peak_lag == BILLION + 11
    assert min(result.trace.handled["g"].at_ms) > BILLION
    assert len(steps) < 1_000


def test_a_day_of_steady_traffic_takes_few_steps(steps):
    result = play("ab", top=steady([40_000, 0, 0.5, 30_000], "1d", start="10s"), rate=50_000)
    sent = result.to_json()["producers"]["p"]["sent"]
    assert sent == records(result).processed == 70_000.5 * 86_390
    assert (result.ok, result.hazards, records(result).delay_ms["max"]) == (True, [], 1)
    assert len(steps) < 100


def test_the_lag_that_a_crash_builds_and_the_time_to_work_it_off():
    # t[0] is unread from 100 s until b takes it at 146 s; then b gains 800 records a second.
    result = play("ab", [{"at": "100s", "crash": "a"}], {"t": 2}, steady(100), commit_interval=0)
    assert records(result).peak_lag == pytest.approx(4_600, abs=2)
    recovered_ms = next(at for at, lag in records(result).lag if at > 146_000 and lag < 5)
    assert recovered_ms == pytest.approx(146_000 + 4_600 / 0.8, abs=1_200)


def test_deleting_a_topic_ends_its_steady_traffic():
    result = play("a", [{"at": "11s", "delete": "t"}], {"t": 1}, steady(30), rate=10, batch_size=1)
    assert result.to_json()["producers"]["p"]["sent"] == 330
    assert (records(result).processed, records(result).lost) == (101, 229)


def test_a_group_is_not_charged_for_the_backlog_of_another():
    scenario = {"topics": {"t": 1}, "events": [{"at": "0s", "delete": "t"}]}
    scenario["groups"] = {
        name: {"members": 1, "lag": {"t": n}} for name, n in (("g", 5), ("h", 90))
    }
    assert [group.records.lost for group in simulator.run(scenario).groups.values()] == [5, 90]


class Punctual(Choices):
    def delays(self, group, member, most_ms):
        return lambda: 1


def test_fast_forwarding_agrees_with_batch_after_batch(monkeypatch):
    def outcome(seed):
        scenario, random = generated.scenario(seed, records=True, broker_faults=True), Random(seed)
        group = scenario["groups"]["g"]
        group |= {"lag": {"x": 900, "y": 1_500}, "rate": 300, "concurrency": random.choice([1, 3])}
        scenario["producers"] = {"p": {"topic": "x", "partition_rates": random.choice([0, 3, 40])}}
        result = simulator.run(scenario, choices=Punctual(seed), optimum=False)
        found = records(result)
        assert result.ok, (scenario, result.violations)
        owed = found.processed + found.lost + found.unread
        return owed, (found.lost, found.duplicated, found.peak_lag, result.trace.end_ms)

    fast = [outcome(seed) for seed in range(25)]
    monkeypatch.setattr(periods, "plan", lambda *_, **__: None)
    slow = [outcome(seed) for seed in range(25)]
    assert [owed for owed, _ in fast] == [owed for owed, _ in slow]
    # A rebalance that meets another batch boundary can take a different course.
    near = [
        a == pytest.approx(b, rel=0.05, abs=45) for (_, a), (_, b) in zip(fast, slow, strict=True)
    ]
    assert sum(near) >= 23


@pytest.mark.parametrize(
    ("concurrency", "lags", "seconds"),
    [(1, [90] * 4, 36), (2, [90] * 4, 18), (9, [90] * 4, 9), (4, [300, 20, 20, 20], 30)],
)
@pytest.mark.parametrize("scale", [1, 10**6])
def test_handlers_work_side_by_side_but_never_on_one_partition(concurrency, lags, seconds, scale):
    lag = {"t": [n * scale for n in lags]}
    result = play("a", lag=lag, rate=10, batch_size=20, concurrency=concurrency)
    assert records(result).delay_ms["max"] == pytest.approx(1_000 + seconds * scale * 1_000, abs=2)


KEYED = {"producers": {"p": {"topic": "t", "rate": 14, "keys": 1_000}}, "until": "10m"}


@pytest.mark.parametrize("traffic", [KEYED, steady(3.5)])
def test_more_records_than_the_members_can_handle_are_an_overload(traffic):
    [found] = play("a", top=traffic, rate=11.5).hazards
    assert (found.rule, found.members) == ("overload", ("a",))
    assert "a gets 14 a second on t[0-3], and can handle 11.5" in found.message
    forbidden = traffic | {"expect": {"forbid": "overload"}}
    assert broken(play("a", top=forbidden, rate=11.5)) == {"overload"}
    assert not play("ab", top=traffic, rate=11.5).hazards
    assert not play("a", top=traffic, rate=11.5, concurrency=2).hazards


def test_a_hot_partition_overloads_any_number_of_handlers():
    [found] = play("a", top=steady([1, 12, 1, 1]), rate=10, concurrency=4).hazards
    assert (found.rule, found.partitions) == ("overload", (("t", 1),))


@pytest.mark.parametrize(
    "settings",
    [
        {"lag": {"t": 10**6}},
        {"events": [{"at": "5m", "restart": "a", "down": "6m"}]},
        {"events": [{"at": "10m", "leave": "a"}]},
    ],
)
def test_a_backlog_or_a_passing_shortage_is_no_overload(settings):
    assert "overload" not in hazards(play("ab", top=steady(3.5), rate=11.5, **settings))


@pytest.mark.parametrize(
    ("top", "problem"),
    [
        (steady([1, 2]), "one rate for all of 't' or 4, not 2"),
        (steady("fast"), "is not a rate"),
        (steady(-1), "a rate is 0, or"),
        (steady("nan"), "a rate is 0, or"),
        (steady(1, keys=5), "drop `keys`"),
        (steady(10**11), "over the limit"),
        ({"producers": steady(1)["producers"] | {"q": {"topic": "t"}}}, "has one producer"),
    ],
)
def test_unusable_rates_are_refused(top, problem):
    with pytest.raises(simulator.InputError, match=problem):
        play("a", top=top)
