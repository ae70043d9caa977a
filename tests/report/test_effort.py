"""A comparison of a large group takes short cuts, and says which."""

import pytest

import simulator
from simulator.compare import effort


def settled(members, partitions, **group):
    owners = [number % members for number in range(partitions)]
    group |= {"members": members, "owners": {"t": owners}}
    return {"topics": {"t": partitions}, "groups": {"g": group}}


def test_a_backlog_in_lots_costs_what_it_does_record_by_record(monkeypatch):
    scenario = settled(3, 6, lag={"t": 20_000}, rate=500)
    scenario["events"] = [{"at": "12s", "crash": "member-0"}]
    monkeypatch.setattr(effort, "_MOST_LOTS", 1_300)
    comparison = simulator.compare(scenario, only=True, seeds=1)
    assert comparison.notes == ["The backlog was played in lots of 100 records."]

    coarse, exact = comparison.replay(comparison.current), simulator.run(scenario)
    assert len(coarse.trace.sent.key) == 1_200
    (repeats,) = coarse.hazards
    assert repeats.message.startswith("counted in lots of 100, ")
    assert repeats.records == coarse.groups["g"].records.duplicated
    coarse, exact = coarse.groups["g"], exact.groups["g"]
    assert coarse.paused_partition_ms == exact.paused_partition_ms
    assert coarse.records.by_partition == exact.records.by_partition
    assert comparison.current.figures.peak_lag == exact.records.peak_lag == 120_000
    assert (
        0 <= exact.records.duplicated - coarse.records.duplicated < 100 < exact.records.duplicated
    )


@pytest.mark.parametrize(
    "more", [{"producers": {"p": {"topic": "t", "rate": 1}}}, {"expect": {"forbid": ["loss"]}}]
)
def test_lots_are_not_used_where_one_record_can_change_the_verdict(monkeypatch, more):
    monkeypatch.setattr(effort, "_MOST_LOTS", 10)
    scenario = settled(1, 1, lag={"t": 1_000}) | more
    assert simulator.compare(scenario, only=True, seeds=1).notes == []


@pytest.mark.parametrize(
    ("asked", "played", "restarts"),
    [
        ((), "rolling-restart=2", 2),
        ("rolling-restart", "rolling-restart=2", 2),
        ("rolling-restart=3", "rolling-restart=3", 3),
        ("rolling-restart=all", "rolling-restart=all", 5),
    ],
)
def test_a_long_restart_is_cut_short_unless_its_length_is_given(
    monkeypatch, asked, played, restarts
):
    monkeypatch.setattr(effort, "RESTART_STEPS", 500)
    comparison = simulator.compare(settled(5, 10), what_if=asked, only=True)
    assert comparison.what_if == [played]
    assert comparison.current.figures.rebalances == 2 * restarts
    assert any("rolling-restart=all" in note for note in comparison.notes) == (restarts == 2)


def test_only_members_that_still_run_are_restarted():
    scenario = settled(3, 3) | {"events": [{"at": "1s", "leave": "member-0"}]}
    comparison = simulator.compare(scenario, what_if="rolling-restart=1", only=True, seeds=1)
    assert comparison.scenario.events[-1].member.name == "member-1"


@pytest.mark.parametrize(("quick", "asked", "played"), [(1e9, None, 3), (1, None, 1), (1, 2, 2)])
def test_a_long_run_gets_one_seed_unless_more_are_asked_for(monkeypatch, quick, asked, played):
    monkeypatch.setattr(effort, "QUICK_STEPS", quick)
    comparison = simulator.compare(settled(2, 2), only=True, seeds=asked)
    assert len(comparison.seeds) == played
    assert any("--seeds 3" in note for note in comparison.notes) == (played == 1)
