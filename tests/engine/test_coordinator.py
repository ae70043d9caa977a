"""The coordinator's timers and states, against what Kafka's source says of them."""

import pytest

import simulator
from simulator.engine.choices import Choices
from simulator.engine.coordinator.classic_states import GroupState, StateChange, advance
from simulator.trace import (
    GenerationFormed,
    Inherited,
    RebalanceStarted,
    Refused,
    Removed,
    Stopped,
    TargetComputed,
)
from tests.engine.support import counts, events, hazards, play, times, written


def test_a_move_outside_the_table_is_a_fault_of_the_model():
    with pytest.raises(RuntimeError, match="LEADER_SYNCED cannot happen in EMPTY"):
        advance(GroupState.EMPTY, StateChange.LEADER_SYNCED)


@pytest.mark.parametrize(
    ("arrivals", "max_poll_interval", "formed_at_ms"),
    [
        ([], "5m", 1_000),
        (["500ms"], "5m", 2_000),
        (["500ms", "1500ms"], "5m", 3_000),
        (["500ms", "1500ms"], "2500ms", 2_500),
    ],
)
def test_each_window_with_an_arrival_earns_another(arrivals, max_poll_interval, formed_at_ms):
    joins = [{"at": at, "join": f"n{n}"} for n, at in enumerate(arrivals)]
    result = play("a", joins, max_poll_interval=max_poll_interval)
    assert times(result, GenerationFormed) == [formed_at_ms]


def test_members_learn_of_a_rebalance_from_their_next_heartbeat():
    result = play("a", [{"at": "11s", "join": "b"}])
    assert times(result, GenerationFormed) == [1_000, 13_000]


@pytest.mark.parametrize(
    "fault", [{"crash": "a"}, {"stall": "a", "for": "2m"}, {"cut": "a", "for": "2m"}]
)
def test_a_session_runs_from_the_last_heartbeat(fault):
    result = play("ab", [{"at": "1h1s", **fault}])
    last_heartbeat_ms = 3_599_000
    assert times(result, Removed, cause="session timeout") == [last_heartbeat_ms + 45_000]


@pytest.mark.parametrize("verb", ["stall", "cut", "slow_poll"])
def test_a_short_fault_costs_no_rebalance(verb):
    result = play("ab", [{"at": at, verb: "a", "for": "40s"} for at in ("10s", "51s", "92s")])
    assert result.groups["g"].generations == 1


def test_a_dynamic_member_leaves_and_a_static_one_must_expire():
    leave = [{"at": "10s", "leave": "a"}]
    assert times(play("ab", leave), Removed, cause="leave") == [10_000]
    assert times(play("ab", leave, static=True), Removed, cause="session timeout") == [53_000]


def test_a_dynamic_member_that_misses_the_join_is_removed():
    faults = [{"at": "10s", "stall": "a", "for": "30s"}, {"at": "11s", "join": "c"}]
    result = play("ab", faults, max_poll_interval="10s")
    assert times(result, Removed, member="a", cause="join timeout") == [21_000]
    assert counts(result) == [1, 1, 2]


def test_a_static_member_that_misses_the_join_stays_until_its_sync_is_overdue():
    faults = [{"at": "10s", "stall": "a", "for": "1m"}, {"at": "11s", "join": "c"}]
    result = play("ab", faults, max_poll_interval="10s", static=True)
    assert events(result, GenerationFormed)[1].absent == ("a",)
    assert {share.member for share in events(result, TargetComputed)[1].assignments} == {
        "a",
        "b",
        "c",
    }
    assert times(result, Removed, member="a", cause="sync timeout") == [31_000]


def test_a_member_that_waits_in_a_join_cannot_expire():
    faults = [{"at": "10s", "slow_poll": "a", "for": "2m"}, {"at": "11s", "join": "c"}]
    result = play("ab", faults)
    assert times(result, GenerationFormed)[1:] == [130_000]
    assert not events(result, Removed)


def test_an_issued_id_holds_the_join_up_until_it_expires():
    faults = [{"at": "10s", "join": "c"}, {"at": "10s", "crash": "c"}, {"at": "11s", "leave": "b"}]
    assert times(play("ab", faults), GenerationFormed)[1:] == [55_000]


def test_an_emptied_group_spends_a_generation_and_waits_again():
    result = play("a", [{"at": "10s", "restart": "a", "down": "5s"}])
    formed = [(event.at_ms, event.generation) for event in events(result, GenerationFormed)]
    assert formed == [(1_000, 1), (16_000, 3)]


def test_the_first_member_leads_until_it_goes():
    result = play("a", [{"at": "5s", "join": ["b", "c"]}, {"at": "20s", "leave": "a"}])
    first, second, third = (event.leader for event in events(result, GenerationFormed))
    assert first == second == "a" != third


def test_the_protocol_with_most_votes_among_the_shared_ones_wins():
    members = {
        "a": {"assignor": ["sticky", "range", "roundrobin"]},
        "b": {"assignor": ["sticky", "roundrobin", "range"]},
        "c": {"assignor": ["roundrobin", "range"]},
    }
    assert events(play(members), TargetComputed)[0].assignor == "roundrobin"


def test_a_joiner_with_no_shared_protocol_dies_and_disturbs_nobody():
    result = play("ab", [{"at": "10s", "join": "c", "assignor": "roundrobin"}])
    assert events(result, Stopped)[0].cause == "INCONSISTENT_GROUP_PROTOCOL"
    assert (result.ok, hazards(result), result.groups["g"].generations) == (True, {"refused"}, 1)


def test_a_static_restart_inherits_without_a_rebalance():
    result = play("ab", [{"at": "10s", "rolling_restart": "all"}], static=True)
    assert len(events(result, Inherited)) == 2
    assert (result.groups["g"].generations, result.groups["g"].moves) == (1, 0)


def test_a_static_restart_that_changes_the_vote_rebalances():
    restart = [{"at": "10s", "restart": "a", "assignor": ["roundrobin", "range"]}]
    result = play("a", restart, static=True, assignor=["range", "roundrobin"])
    assert [plan.assignor for plan in events(result, TargetComputed)] == ["range", "roundrobin"]


def test_a_second_process_with_one_instance_id_fences_the_first():
    result = play({"a": {"instance_id": "pod"}}, [{"at": "9s", "join": "b", "instance_id": "pod"}])
    assert times(result, Stopped, member="a", cause="FENCED_INSTANCE_ID") == [10_000]
    assert result.ok
    assert hazards(result) == {"overlap", "refused"}
    assert result.groups["g"].final == {"b": {"t": [0, 1, 2, 3]}}


def test_a_failover_leaves_a_stable_group_alone_and_restarts_its_sessions():
    assert play("ab", [{"at": "10s", "failover": "g", "for": "2m"}]).groups["g"].generations == 1
    result = play("ab", [{"at": "10s", "crash": "a"}, {"at": "40s", "failover": "g", "for": "5s"}])
    assert times(result, Removed) == [90_000]


def test_a_failover_forgets_a_rebalance_that_was_not_stored():
    faults = [{"at": "11500ms", "join": "c"}, {"at": "12s", "failover": "g", "for": "1s"}]
    result = play("ab", faults)
    assert [(e.member, e.error) for e in events(result, Refused)] == [("c", "UNKNOWN_MEMBER_ID")]
    assert times(result, RebalanceStarted) == [0, 11_500, 13_000]
    assert counts(result) == [1, 1, 2]


def test_one_group_changes_nothing_in_another():
    alone = written("abc", [{"at": "9s", "group": "g", "crash": "a"}], top={"cluster": {}})
    beside = {**alone, "groups": {"other": {"members": 5}, **alone["groups"]}}
    first, second = (simulator.run(each).trace.by_group()["g"] for each in (alone, beside))
    assert first == second


def test_choices_can_be_pinned():
    class Pinned(Choices):
        def member_id(self, group, member, instance_id):
            return {"a": "3", "b": "2", "c": "1"}[member]

        def successor(self, group, generation, member_ids):
            return "1"

        def break_tie(self, group, generation, protocols):
            return "roundrobin"

    members = {"a": {}, "b": {}, "c": {"assignor": ["roundrobin", "range"]}}
    scenario = written(members, [{"at": "9s", "leave": "a"}], assignor=["range", "roundrobin"])
    result = simulator.run(scenario, choices=Pinned())
    assert events(result, TargetComputed)[-1].leader == "c"
    assert result.groups["g"].final == {"b": {"t": [1, 3]}, "c": {"t": [0, 2]}}
