"""The slice that runs with the other tests. `python -m tests.conformance` plays them all."""

import time
from contextlib import nullcontext

import pytest

import simulator
from simulator.scenario import build_scenario
from tests.conformance.compare import disagreement
from tests.conformance.generate import generated
from tests.conformance.real import director, script
from tests.conformance.real.clusters import Cluster
from tests.conformance.suite import play_all, written
from tests.conformance.wrong_models import WRONG_MODELS

SLICE = {name for name, _ in WRONG_MODELS.values()} | {
    "crash-effectively-once",
    "static-cooperative",
    "static-leader-growth-incremental",
    "unknown-topic-incremental",
}


def small(**more):
    group = {"members": ["a"], "heartbeat_interval": "300ms"}
    cluster = {"initial_rebalance_delay": "0s"}
    return {"cluster": cluster, "topics": {"orders": 2}, "groups": {"billing": group}} | more


@pytest.mark.timeout(900)  # A busy machine has a run repeated, each time more slowly.
def test_the_simulator_agrees_with_the_broker_and_wrong_models_do_not(broker):
    """One test, so that the real runs overlap, and are made once however tests are shared out."""
    scenarios = {name: each for name, each in written().items() if name in SLICE}
    scenarios |= generated([0, 2])
    played = play_all(scenarios, len(scenarios), lambda _: nullcontext(Cluster(broker, 1)))
    runs = {name: (scenario, future.result()) for name, scenario, future in played}

    differences = [f"{name}\n{text}" for name, run in runs.items() if (text := disagreement(*run))]
    assert not differences, "\n".join(differences)

    for mistake, (name, wrong_model) in WRONG_MODELS.items():
        with wrong_model:
            assert disagreement(*runs[name]), f"{name} does not show that it is wrong if {mistake}"


@pytest.mark.timeout(900)
def test_a_run_whose_cue_came_late_is_repeated(broker, monkeypatch):
    scenario = build_scenario(small(events=[{"at": "1m", "stall": "a", "for": "1s"}]))
    naps, play_cue = [director.MARGIN + 0.1], director.Director._play

    def late_once(self, cue):
        if isinstance(cue, script.Recover) and naps:
            time.sleep(naps.pop())
        play_cue(self, cue)

    monkeypatch.setattr(director.Director, "_play", late_once)
    monkeypatch.setattr(director, "STRETCHES", (1,) * 8)
    recording = director.play(scenario, Cluster(broker, 1))
    assert any("the cue at 61000 ms" in slip for slip in recording.slips)
    assert not disagreement(scenario, recording)


def test_every_scenario_can_be_played_and_simulated():
    assert len(written()) >= 25
    assert written().keys() >= SLICE
    for name, scenario in (written() | generated(range(60))).items():
        assert script.acts(scenario), name
        assert simulator.run(scenario, optimum=False).groups["billing"].generations, name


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
