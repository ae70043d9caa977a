"""Both strategies in the simulator, and the hook through which it lets an assignor measure."""

import random

import pytest
from hypothesis import HealthCheck, given, settings

from assignors import CooperativeStickyAssignor, WeightedAssignor
from simulator import run, trace
from simulator.testing import check_assignor, histories


@pytest.fixture(scope="module")
def stuck():
    return run("hot-partitions").groups["billing"]


@pytest.mark.parametrize("assignor", ["weighted", "weighted(load=rate)", "weighted(load=lag)"])
def test_a_simulated_group_repairs_itself(assignor, stuck):
    result = run("hot-partitions", assignor)
    cured = result.groups["billing"]
    assert result.ok
    assert cured.records.peak_lag <= stuck.records.peak_lag / 2
    assert not any({0, 1} <= set(share["orders"]) for share in cured.final.values())


def test_weights_in_a_scenario_reach_the_assignor():
    members = {"small": {}, "large": {"weight": 3}}
    result = run(
        {"topics": {"t": 8}, "groups": {"g": {"assignor": "weighted", "members": members}}}
    )
    final = result.groups["g"].final
    assert (len(final["small"]["t"]), len(final["large"]["t"])) == (2, 6)


@pytest.mark.parametrize(
    ("assignor", "require"),
    [("weighted", ["balanced", "sticky"]), ("copartitioned", "copartitioned")],
)
def test_check_finds_nothing(assignor, require):
    assert check_assignor(assignor, require=require, cases=40).ok


def test_no_history_breaks_a_rule_under_loads_that_change_at_every_reading():
    def erratic():
        figure = random.Random(0).choice
        return WeightedAssignor(tolerance=0, load=lambda *_: figure([0, 1, 5, 100, None]))

    assert check_assignor(erratic, cases=40).ok


@settings(max_examples=60, derandomize=True, deadline=None, suppress_health_check=HealthCheck)
@given(histories())
def test_no_rebalance_of_any_history_puts_a_bundle_on_two_members(history):
    events = run(history, "copartitioned", optimum=False).trace.events
    for plan in (
        event for event in events if isinstance(event, trace.TargetComputed) and event.known
    ):
        owner = {p: share.member for share in plan.assignments for p in share.partitions}
        for count in set(plan.known.values()):
            joined = {topic for topic in plan.known if plan.known[topic] == count}
            if any(joined.issubset(share.topics) for share in plan.assignments):
                for number in range(count):
                    assert len({owner.get((topic, number)) for topic in joined}) == 1


class Restless(CooperativeStickyAssignor):
    """Anybody's assignor may watch."""

    seen = None

    def attach(self, client):
        super().attach(client)
        client.watch(10, self.observe)

    def observe(self, now, offsets):
        self.seen.append((now, offsets))
        self._client.request_rejoin()

    def member_data(self):
        return b"%d" % len(self.seen)


def test_a_watch_shows_offsets_and_ends_with_the_producers(monkeypatch):
    monkeypatch.setattr(Restless, "seen", [])
    scenario = {
        "topics": {"t": 1},
        "groups": {"g": {"members": ["a"], "rate": 5, "batch_size": 1}},
        "producers": {"p": {"topic": "t", "rate": 10}},
        "until": "200s",
    }
    result = run(scenario, Restless)
    assert result.ok and result.groups["g"].generations == 21
    assert [now for now, _ in Restless.seen] == [*range(10, 201, 10)]
    position, end = Restless.seen[-1][1]["t", 0]
    assert end == 2000 and 900 < position < 1000


def test_an_observer_that_raises_is_blamed(monkeypatch):
    monkeypatch.setattr(Restless, "seen", ())
    [violation] = run("hot-partitions", Restless).violations
    assert violation.rule == "assignor-error" and "AttributeError" in violation.message
