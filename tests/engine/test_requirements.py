"""A requirement is judged or the run says that it was not; and the limits that a run has."""

import pytest

import simulator
from simulator import limits
from simulator.engine import divergence
from simulator.report.text import render
from tests.engine import generated
from tests.engine.support import broken, play

JOIN = [{"at": "10s", "join": "d"}]
STICKY = {"expect": {"require": "sticky"}}


@pytest.mark.parametrize("racks", [{}, {"brokers": {1: "x"}}])
@pytest.mark.parametrize("rack", [{}, {"rack": "x"}])
def test_needless_moves_fail_with_racks_or_without(racks, rack):
    [found] = play("abc", JOIN, {"t": 12}, STICKY | racks, assignor="roundrobin", **rack).violations
    assert "takes 9 partitions from live owners, where the best balance needs 3" in found.message


def test_a_move_to_the_right_rack_is_not_needless():
    topics = {"t": {"partitions": 2, "placement": [[1], [2]]}}
    members = {"a": {"rack": "y", "owns": {"t": 0}}, "b": {"rack": "x", "owns": {"t": 1}}}
    top = STICKY | {"brokers": {1: "x", 2: "y"}}
    result = play(members, JOIN, topics, top, assignor="cooperative-sticky")
    assert (result.ok, result.groups["g"].moves) == (True, 2)


def test_a_large_group_is_judged():
    [found] = play("abc", JOIN, {"t": 28_008}, STICKY, assignor="roundrobin").violations
    assert (
        "takes 21,006 partitions from live owners, where the best balance needs 7,002"
        in found.message
    )


def test_a_change_with_several_causes_is_judged():
    both = [*JOIN, {"at": "10001ms", "leave": "a"}]
    assert broken(play("abc", both, {"t": 12}, STICKY, assignor="roundrobin")) == {"sticky"}


def test_an_optimal_assignor_meets_both_requirements_whatever_befalls_it():
    for seed in range(100):
        scenario = generated.scenario(seed) | {"expect": {"require": ["balanced", "sticky"]}}
        result = simulator.run(scenario, "cooperative-sticky", optimum=False)
        assert result.ok, (scenario, result.violations)


def test_a_change_too_large_to_judge_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "OPTIMUM_ARCS", limits.OPTIMUM_ARCS._replace(most=10))
    with pytest.raises(
        simulator.InputError, match="generation 2 of g is over the limit of 10 arcs"
    ):
        play("abc", JOIN, {"t": 12}, STICKY, assignor="roundrobin")


def test_a_run_with_nothing_to_judge_says_so():
    result = play({"a": {"owns": {"t": "0-3"}}, "b": {}}, top={"expect": {"require": "balanced"}})
    [note] = result.to_json()["notes"]
    assert note.startswith("In g, `balanced` was not judged")
    assert any("was not judged" in line.text for line in render(result))


def test_a_run_says_when_an_assignor_was_shown_its_offsets_less_often():
    def notes(until):
        traffic = {"producers": {"p": {"topic": "t", "partition_rates": 1}}, "until": until}
        return play("a", top=traffic, assignor={"name": "weighted", "load": "lag"}).notes

    assert notes("1m") == []
    assert "was shown its offsets every 7m12s" in notes("10d")[0]


def test_a_run_that_would_pass_the_limit_on_memory_is_refused(monkeypatch):
    scenario = {"topics": {"t": 1_000_000}, "groups": {f"g{n}": {"members": 1} for n in range(9)}}
    scenario["producers"] = {"p": {"topic": "t"}}
    with pytest.raises(simulator.InputError, match="bytes of memory for one run"):
        simulator.run(scenario)
    monkeypatch.setattr(limits, "MEMORY", limits.MEMORY._replace(most=50_000))
    assert play(20).ok
    with pytest.raises(simulator.InputError, match="bytes of memory for one run"):
        play(20, [{"at": "1m", "rolling_restart": "all"}])


def test_a_group_that_rebalances_for_every_batch_of_a_huge_backlog_is_stopped(monkeypatch):
    monkeypatch.setattr(divergence, "MOST_REBALANCES_WITH_PROGRESS", 300)
    slow = {"rate": 10, "max_poll_interval": "5s", "delivery": "at-most-once"}
    assert broken(play("a", lag={"t": 10**9}, **slow)) == {"convergence"}
