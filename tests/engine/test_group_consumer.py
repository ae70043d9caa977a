"""`client: group-consumer`, which runs the production state machine."""

from random import Random

import pytest
from kafka.errors import RebalanceInProgressError

import simulator
from assignors.membership.classic import ClassicMember
from assignors.membership.ownership import Ownership
from simulator.analysis.settling import marked
from simulator.engine.clock import Clock
from simulator.engine.coordinator.classic import ClassicGroup
from simulator.trace import (
    GenerationFormed,
    Held,
    Paused,
    RebalanceStarted,
    Removed,
    Settled,
    Stopped,
)
from tests.engine import generated
from tests.engine.support import Dealer, broken, counts, events, hazards, times
from tests.engine.support import play as play_with_any_client

JOIN = [{"at": "12s", "join": "c"}]


def play(*arguments, assignor="cooperative-sticky", **settings):
    return play_with_any_client(*arguments, client="group-consumer", assignor=assignor, **settings)


def test_a_mistake_in_the_production_machine_breaks_a_rule(monkeypatch):
    assert play("ab", JOIN).ok
    monkeypatch.setattr(Ownership, "report", lambda self: frozenset())
    assert "handover" in broken(play("ab", JOIN))


def test_quiet_time_costs_nothing(monkeypatch):
    def cost(until):
        with monkeypatch.context() as patch:
            calls, step, at = [], ClassicMember.step, Clock.at
            patch.setattr(ClassicMember, "step", lambda *given: calls.append(1) or step(*given))
            patch.setattr(Clock, "at", lambda *given: calls.append(at(*given)))
            topics = {"topics": ["t", "later"]}
            changes = [{"at": until, "create": "later", "partitions": 1}]
            assert counts(play({"a": topics, "b": topics}, changes)) == [2, 3]
        return len(calls)

    assert cost("300d") <= cost("10m") + 5


@pytest.mark.parametrize("interval_ms", [70, 500, 3_000])
@pytest.mark.parametrize("after_ms", [5, 50, 400, 2_000, 60_000])
def test_after_a_rebalance_news_waits_for_a_third_of_the_time_since(interval_ms, after_ms):
    leave = [{"at": f"{2_000 + after_ms}ms", "leave": "b"}]
    settings = {"heartbeat_interval": f"{interval_ms}ms", "hand_over": False}
    first, second = times(play("ab", leave, **settings), GenerationFormed)
    assert first == 2_000
    assert 0 <= second - first - after_ms <= min(max(10, after_ms / 3 + 1), interval_ms)


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_a_hand_over_leaves_partitions_unread_for_a_moment_where_a_stop_takes_seconds(protocol):
    def paused_ms(**settings):
        changes = [{"at": "61300ms", "leave": "b"}]
        result = play("abcd", changes, {"t": 12}, protocol=protocol, **settings)
        assert result.ok and counts(result) == [4, 4, 4]
        return result.groups["g"].paused_partition_ms - quiet.groups["g"].paused_partition_ms

    quiet = play("abcd", [], {"t": 12}, protocol=protocol)
    assert paused_ms() <= 3 * 100 < 3 * 500 <= paused_ms(hand_over=False)


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
@pytest.mark.parametrize("members", ["a", "abc"])
def test_a_hand_over_ends_at_once_when_nobody_stays(protocol, members):
    result = play(members, [{"at": "61300ms", "leave": [*members]}], protocol=protocol)
    assert len(times(result, Stopped)) == len(members)
    assert max(times(result, Stopped)) <= 61_300 + 500


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_a_hand_over_does_not_wait_out_the_session_of_a_member_that_has_crashed(protocol):
    changes = [{"at": "60s", "crash": "a"}, {"at": "61s", "leave": "b"}]
    result = play("abc", changes, {"t": 6}, protocol=protocol)
    assert result.ok and times(result, Stopped, member="b")[0] <= 61_000 + 15_000


def test_a_session_runs_from_the_last_heartbeat():
    def removed_at(crash_ms):
        result = play("ab", [{"at": f"{crash_ms}ms", "crash": "b"}], heartbeat_interval="3s")
        return times(result, Removed, cause="session timeout")[0] - 45_000

    assert 2_300 <= removed_at(2_400) <= 2_400
    assert removed_at(36_400) == removed_at(38_400) == removed_at(39_400) - 3_000


def test_it_can_start_settled_and_its_leader_watches_the_topics_of_others():
    members = {"a": {"owns": {"t": "0-3"}, "topics": "t"}, "b": {"owns": {"u": 0}, "topics": "u"}}
    result = play(members, [{"at": "1h", "grow": "u", "partitions": 2}], {"t": 4, "u": 1})
    assert times(result, RebalanceStarted) == [3_605_000]
    assert result.groups["g"].final == {"a": {"t": [0, 1, 2, 3]}, "b": {"u": [0, 1]}}


@pytest.mark.parametrize("fault", [{"cut": "a"}, {"failover": "g"}])
def test_it_stops_reading_when_its_session_may_have_ended(fault):
    result = play("ab", [{"at": "10200ms", **fault, "for": "2m"}])
    [paused_ms] = times(result, Paused, member="a", cause="cut")
    assert 10_200 - 3_000 <= paused_ms - 45_000 <= 10_200
    assert counts(result) == [2, 2]


def test_only_a_partition_that_moves_waits_and_only_for_its_record_in_hand():
    # Records take 20 s each, in turn: t[0] until 21 s, then t[1] until 41 s.
    slow = {"topics": {"t": 2}, "lag": {"t": 3}, "rate": 0.05}
    free, in_hand = (play("a", [{"at": at, "join": "b"}], **slow) for at in ("5s", "25s"))
    assert [held.partitions for held in events(free, Held, member="b")][-1] == {("t", 1)}
    assert times(free, Held, member="b")[-1] <= 7_000
    assert 41_000 <= times(in_hand, Held, member="b")[-1] <= 44_000
    assert not free.hazards + in_hand.hazards


def test_it_commits_while_a_slow_peer_holds_up_the_join():
    changes = [{"at": "5s", "slow_poll": "b", "for": "1m"}, *JOIN, {"at": "30050ms", "crash": "a"}]
    members = {"a": {}, "b": {"client": "java"}}
    result = play(members, changes, lag={"t": 10_000}, rate=100, commit_interval=0)
    assert 0 < result.groups["g"].records.duplicated <= 110  # A second of its work.


def test_at_most_once_commits_about_a_second_ahead():
    crash = [{"at": "4250ms", "restart": "a", "graceful": False}]
    result = play("a", crash, lag={"t": 1_000}, rate=100, delivery="at-most-once")
    assert (result.ok, result.groups["g"].records.lost) == (True, 75)


def test_a_record_that_outlasts_the_poll_interval_ends_the_process():
    result = play("a", lag={"t": 2}, rate=0.1, max_poll_interval="4s")
    assert times(result, Stopped, cause="HandlerTimeoutError") == [11_000]
    assert "one record takes longer" in result.hazards[0].message


def test_a_static_member_that_returns_changed_causes_a_rebalance():
    def generations(**changed):
        restart = [{"at": "10s", "restart": "b", **changed}]
        members = {"a": {"topics": "t"}, "b": {"topics": "t"}}
        result = play(members, restart, {"t": 4, "u": 1}, static=True)
        assert (result.ok, result.hazards) == (True, [])
        return result.groups["g"].generations

    assert generations() == 1 < generations(topics=["t", "u"])


def test_it_will_not_deliver_where_the_broker_ignores_id_mod():
    members = {"new": {"protocol": "consumer", "client": "java"}}
    result = play(members, [{"at": "10s", "join": "old"}], assignor="id-mod")
    assert times(result, Stopped, member="old", cause="BrokerAssignsError") == [10_000]
    assert hazards(result) == {"refused"}
    assert not events(result, Held, member="old")


def test_it_logs_nothing_in_a_converted_group(caplog):
    members = {"new": {"protocol": "consumer", "client": "java"}}
    assert counts(play(members, [{"at": "10s", "join": "old"}])) == [2, 2]
    assert not caplog.records


def test_an_assignor_that_always_asks_to_rejoin_breaks_convergence():
    class Restless(Dealer):
        def attach(self, client):
            self.client = client

        def on_assignment(self, assignment, generation):
            if self.client.rack:
                self.client.request_rejoin()

    for restless in "ab":
        members = {"a": {}, "b": {}} | {restless: {"rack": "x"}}
        assert broken(play(members, using=Restless)) == {"convergence"}


def test_its_leader_mends_a_gap_in_the_starting_assignment():
    assert counts(play({"a": {"owns": {"t": 0}}, "b": {}})) == [2, 2]


def test_a_commit_that_keeps_failing_is_retried_at_a_steady_pace(monkeypatch):
    steps, step, check = [], ClassicMember.step, ClassicGroup.check_commit

    def counted(*given):
        steps.append(1)
        assert len(steps) < 2_000
        return step(*given)

    def refusing(group, *request):
        return RebalanceInProgressError() if group._step.now < 10_000 else check(group, *request)

    monkeypatch.setattr(ClassicMember, "step", counted)
    monkeypatch.setattr(ClassicGroup, "check_commit", refusing)
    assert play("a", lag={"t": 5}).trace.handled["g"].committed == {("t", n): 5 for n in range(4)}


def test_any_faults_with_a_starting_assignment_and_counted_records():
    for each in range(80):
        scenario, random = generated.scenario(each, records=True, broker_faults=True), Random(each)
        group, size = scenario["groups"]["g"], scenario["topics"]["x"]["partitions"]
        for member in group["members"].values():
            member["client"] = "group-consumer"
        if readers := [member for member in group["members"].values() if "x" in member["topics"]]:
            readers[0]["owns"] = {"x": list(range(size))}
        group |= {"lag": {"x": random.choice([0, 10**9])}, "concurrency": random.choice([1, 4])}
        scenario["producers"] = {"p": {"topic": "x", "partition_rates": random.choice([1, 3_000])}}
        result = simulator.run(scenario, optimum=False)
        assert result.ok, (scenario, result.violations)
        if result.groups["g"].final:
            assert type(marked(result.trace.events, result.trace.end_ms)[-1]) is Settled, scenario
