"""The slice that runs with the other tests. `python -m tests.conformance` plays them all."""

import time
from contextlib import nullcontext

import pytest

import simulator
from simulator import trace
from simulator.scenario import build_scenario
from tests.conformance import timing
from tests.conformance.compare import compare
from tests.conformance.generate import generated
from tests.conformance.real import director, script
from tests.conformance.real.clusters import Cluster
from tests.conformance.real.observer import Observer
from tests.conformance.recording import Recording, Seen
from tests.conformance.suite import play_all, written
from tests.conformance.wrong_models import WRONG_MODELS

SLICE = {name for name, _ in WRONG_MODELS.values()} | {"crash-effectively-once"}


def small(**more):
    group = {"members": ["a"], "heartbeat_interval": "300ms"}
    cluster = {"initial_rebalance_delay": "0s"}
    return {"cluster": cluster, "topics": {"orders": 2}, "groups": {"billing": group}} | more


@pytest.mark.timeout(900)  # A busy machine has a run repeated, each time more slowly.
def test_the_simulator_agrees_with_the_broker_and_wrong_models_do_not(broker):
    """One test, so that the real runs overlap, and are made once however tests are shared out."""
    scenarios = {name: each for name, each in written().items() if name in SLICE}
    played = play_all(scenarios, len(scenarios), lambda _: nullcontext(Cluster(broker, 1)))
    # To its end before any result: collected on the proxy's thread, it would wait for that thread.
    runs = {name: (scenarios[name], future.result()) for name, future in [*played]}

    differences = {name: compare(*run).difference for name, run in runs.items()}
    assert not any(differences.values()), "\n".join(f"{n}\n{d}" for n, d in differences.items())

    for mistake, (name, wrong_model) in WRONG_MODELS.items():
        with wrong_model:
            verdict = compare(*runs[name], tries=50)  # `make conformance` tries harder.
        assert verdict.difference, f"{name} agrees even if {mistake}"


@pytest.mark.timeout(900)
def test_a_run_whose_cue_came_late_is_repeated(broker, monkeypatch):
    scenario = build_scenario(small(events=[{"at": "1m", "stall": "a", "for": "1s"}]))
    naps, play_cue = [director.MARGIN + 0.1], director.Director._play

    def late_once(self, cue):
        if isinstance(cue, script.Recover) and naps:
            time.sleep(naps.pop())
        return play_cue(self, cue)

    monkeypatch.setattr(director.Director, "_play", late_once)
    monkeypatch.setattr(director, "SLOWDOWNS", (1,) * 8)
    recording = director.play(scenario, Cluster(broker, 1), jvm=None)
    assert any("the cue at 61000 ms" in slip for slip in recording.slips)
    assert not compare(scenario, recording).difference


@pytest.mark.timeout(900)
def test_a_late_refusal_of_a_commit_is_a_difference_and_no_reason_to_repeat(broker, monkeypatch):
    """The member's first commit is answered with UNKNOWN_MEMBER_ID, as if it had joined since."""
    group = {"members": ["a"], "heartbeat_interval": "300ms", "commit_interval": "200ms"}
    scenario = build_scenario(small(groups={"billing": group | {"lag": {"orders": 1}}}))
    see, codes = Observer.after, [25]

    async def refuse_once(self, exchange):
        if exchange.api == "OffsetCommit" and exchange.reply.Topics and codes:
            exchange.queued, exchange.reply.Topics[0].Partitions[0].ErrorCode = True, codes.pop()
        return await see(self, exchange)

    monkeypatch.setattr(Observer, "after", refuse_once)
    monkeypatch.setattr(director, "MARGIN", 60)
    recording = director.play(scenario, Cluster(broker, 1), jvm=None)
    assert not recording.slips
    difference = compare(scenario, recording, tries=3).difference
    assert "-act 1: a is refused with: UNKNOWN_MEMBER_ID" in difference
    assert "a's commit was refused after it had begun to rejoin" in difference


@pytest.mark.parametrize(
    ("simulated", "real", "expected"),
    [
        (0, [0, 0, 3], timing.BOTH_ZERO),
        (12, [9, 10, 11], timing.CLOSE),
        (0, [0, 2, 3], timing.IN_RANGE),
        (1, [0, 0, 0], timing.OFF),
    ],
)
def test_a_timed_figure_counts_unless_both_sides_are_zero(simulated, real, expected):
    assert timing.verdict(simulated, real) == expected


@pytest.mark.parametrize(("counts", "kind"), [((2, 2), "a tie"), ((1, 3), "not a tie")])
def test_a_real_target_that_is_not_a_tie_is_a_difference(counts, kind, monkeypatch):
    """The real run is a stand-in that tells only its target, so nothing else can differ."""
    group = {"members": ["a", "b"], "client": "java", "assignor": "sticky"}
    scenario = build_scenario({"topics": {"orders": 4}, "groups": {"billing": group}})
    events = simulator.run(scenario, seed=0).trace.events
    target = next(event for event in events if isinstance(event, trace.TargetComputed))
    first, second = sorted(target.assignments)
    swapped = [*sorted(second.partitions), *sorted(first.partitions)]
    real = {first.member_id: swapped[: counts[0]], second.member_id: swapped[counts[0] :]}
    seen = [Seen(0, 0, m.member, "named", {"member_id": m.member_id}) for m in (first, second)]
    seen.append(Seen(0, 0, "a", "target", {"epoch": target.epoch, "assignments": real}))
    monkeypatch.setattr("tests.conformance.compare.difference", lambda *_: "")

    verdict = compare(scenario, Recording({"billing": seen}, [], 0))

    assert verdict.targets == {kind: 1}
    assert bool(verdict.difference) == (kind == "not a tie")


def test_every_scenario_can_be_played_and_simulated():
    assert len(written()) >= 25
    assert written().keys() >= SLICE
    for name, scenario in (written() | generated(range(30))).items():
        assert script.acts(scenario), name
        assert simulator.run(scenario, optimum=False).trace.events, name


def test_long_gaps_divide_the_acts():
    events = [{"at": "1m", "stall": "a", "for": "7s"}, {"at": "1m", "join": "b"}]
    acts = script.acts(build_scenario(small(events=events)))
    times = [[[cue.at_ms for cue in instant] for instant in act] for act in acts]
    assert times == [[[0]], [[60_000, 60_000], [67_000]]]


@pytest.mark.parametrize(
    ("more", "problem"),
    [
        ({"groups": {"billing": {"members": 2}}}, "race"),
        ({"groups": {"billing": {"members": {"a": {"owns": {"orders": 0}}}}}}, "settled"),
        ({"events": [{"at": "1m", "failover": "billing"}]}, "fail over"),
        ({"events": [{"at": "1m", "crash_broker": 1}]}, "coordinator"),
    ],
)
def test_what_cannot_be_played_is_refused(more, problem):
    with pytest.raises(script.Unplayable, match=problem):
        script.acts(build_scenario(small(**more)))
