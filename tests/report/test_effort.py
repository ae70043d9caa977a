"""A comparison of a large group takes short cuts, and says which."""

import pytest

import simulator
from simulator.compare import effort


def settled(members, partitions, **group):
    owners = [number % members for number in range(partitions)]
    group |= {"members": members, "owners": {"t": owners}}
    return {"topics": {"t": partitions}, "groups": {"g": group}}


def test_a_backlog_of_billions_is_compared_in_true_figures():
    scenario = settled(3, 6, lag={"t": 10**9}, rate=500)
    scenario["events"] = [{"at": "12s", "crash": "member-0"}]
    comparison = simulator.compare(scenario, only=True, seeds=1)
    assert (comparison.notes, comparison.current.figures.peak_lag) == ([], 6 * 10**9)
    assert comparison.replay(comparison.current).groups["g"].records.processed == 6 * 10**9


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


def test_the_slowest_strategies_play_in_a_large_group_only_if_asked_for(monkeypatch):
    monkeypatch.setattr(effort, "_MOST_PAIRS", 3)
    comparison = simulator.compare(settled(2, 2), ["kafka-python:sticky"], seeds=1)
    labels = {row.label for row in comparison.rows}
    assert "kafka-python:sticky" in labels and "kafka-python:cooperative-sticky" not in labels
    assert "kafka-python:cooperative-sticky did not play" in comparison.notes[0]
