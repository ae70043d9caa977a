"""The consumer protocol (KIP-848), and migration. tests/conformance compares it with a broker."""

import tracemalloc

import pytest

import simulator
from simulator import trace
from simulator.engine.choices import Choices
from simulator.engine.coordinator import consumer
from simulator.engine.interfaces import CallFailed
from simulator.hosts.broker_assignors import BROKER_ASSIGNORS, UniformAssignor, uniform
from tests.engine import generated
from tests.engine.support import Dealer, broken, counts, events, hazards, times, written


def play(*arguments, cluster=None, using=None, top=None, **group):
    scenario = written(*arguments, top=top, **{"protocol": "consumer"} | group)
    scenario["cluster"] |= cluster or {}
    return simulator.run(scenario, using, optimum=False)


def states(result, member, since_ms=0):
    return [
        (each.at_ms, each.epoch, each.state, len(each.assigned), len(each.revoking))
        for each in events(result, trace.MemberReconciled, member=member)
        if each.at_ms >= since_ms
    ]


def conversions(result):
    return [each.protocol for each in events(result, trace.GroupConverted)]


def message(result):
    (hazard,) = result.hazards
    return hazard.message


def test_a_partition_moves_only_in_the_heartbeats_of_its_old_and_its_new_owner():
    result = play("a", [{"at": "12s", "join": "b"}])
    assert states(result, "a") == [
        (0, 2, "STABLE", 4, 0),
        (15_000, 2, "UNREVOKED_PARTITIONS", 2, 2),
        (15_000, 3, "STABLE", 2, 0),
    ]
    assert states(result, "b") == [
        (12_000, 3, "UNRELEASED_PARTITIONS", 0, 0),
        (17_000, 3, "STABLE", 2, 0),
    ]
    assert result.groups["g"].paused_partition_ms == 2 * 2_000


@pytest.mark.parametrize(
    ("client", "commit_interval", "revoked_s", "acknowledged_s"),
    [("java", "5s", 24, 32), ("java", 0, 16, 24), ("librdkafka", "5s", 16, 16)],
)
def test_a_busy_java_member_takes_a_poll_for_each_step(
    client, commit_interval, revoked_s, acknowledged_s
):
    busy = {"lag": {"t": 200}, "rate": 1, "batch_size": 8, "commit_interval": commit_interval}
    result = play("a", [{"at": "12s", "join": "b"}], client=client, **busy)
    held = [each.at_ms for each in events(result, trace.Held, member="a") if each.at_ms]
    assert (held[0], held[-1]) == (1_000 * revoked_s, 1_000 * acknowledged_s)
    assert not result.groups["g"].records.duplicated


def test_a_target_waits_for_the_assignment_interval_and_then_for_a_heartbeat():
    result = play("a", [{"at": "1s", "join": "b"}], cluster={"consumer_assignment_interval": "7s"})
    assert times(result, trace.TargetComputed) == [0, 10_000]


def test_an_emptied_group_levels_its_epochs_and_assigns_at_once():
    result = play("a", [{"at": "100ms", "restart": "a", "down": "100ms"}])
    assert [(t.at_ms, t.epoch) for t in events(result, trace.TargetComputed)] == [(0, 2), (200, 4)]


def test_a_topic_that_grows_is_noticed_at_the_next_heartbeat():
    result = play("a", [{"at": "11s", "grow": "t", "partitions": 6}])
    assert times(result, trace.TargetComputed) == [0, 15_000] and counts(result) == [6]


@pytest.mark.parametrize(("client", "at_ms"), [("java", 15_000), ("librdkafka", 11_000)])
def test_a_dropped_topic_is_revoked_without_waiting_for_a_target(client, at_ms):
    result = play(
        "a",
        [{"at": "11s", "subscribe": "a", "topics": ["u"]}],
        {"t": 2, "u": 1},
        cluster={"consumer_assignment_interval": "15s1ms"},
        client=client,
    )
    assert states(result, "a", 1)[0] == (at_ms, 2, "UNREVOKED_PARTITIONS", 1, 2)


def test_a_member_that_does_not_poll_keeps_what_it_must_revoke():
    result = play("a", [{"at": "10s", "slow_poll": "a", "for": "1m"}, {"at": "11s", "join": "b"}])
    assert states(result, "b")[-1][0] == 71_000 and not result.hazards


def test_a_member_that_cannot_acknowledge_is_removed_after_its_rebalance_timeout():
    incidents = [
        {"at": "9s", "slow_poll": "a", "for": "3s"},
        {"at": "9s", "join": "b"},
        {"at": "11s", "cut": "a", "for": "30s"},
    ]
    result = play("a", incidents, max_poll_interval="20s")
    assert times(result, trace.Removed, cause="rebalance timeout") == [30_000]
    assert result.ok and hazards(result) == {"overlap"} and counts(result) == [2, 2]


def test_a_member_that_is_cut_off_reads_on_and_returns_under_its_own_id():
    result = play("ab", [{"at": "1m", "cut": "a", "for": "2m"}])
    assert [each.error for each in events(result, trace.Refused)] == ["UNKNOWN_MEMBER_ID"]
    assert len({each.member_id for each in events(result, trace.Held, member="a")}) == 1
    assert result.ok and hazards(result) == {"overlap"} and counts(result) == [2, 2]


def test_a_static_member_returns_with_no_new_epoch_unless_its_topics_differ():
    restarts = [{"at": "1m", "restart": "a"}, {"at": "2m", "restart": "a", "topics": ["t", "u"]}]
    members = {"a": {"topics": ["t"]}, "b": {"topics": ["t"]}}
    result = play(members, restarts, {"t": 4, "u": 1}, static=True)
    assert [at_ms for at_ms in times(result, trace.GroupEpochRaised) if at_ms] == [125_000]
    assert not result.hazards and sum(counts(result)) == 5


def test_a_static_member_that_crashed_cannot_return_until_its_session_ends():
    crash = {"at": "1m", "restart": "a", "graceful": False}
    assert "UNRELEASED_INSTANCE_ID" in message(play("ab", [crash], static=True))
    assert not play("ab", [crash | {"down": "46s"}], static=True).hazards


def test_the_most_requested_assignor_wins_and_abstainers_do_not_count():
    result = play("abc", [{"at": "1m", "join": "d", "remote_assignor": "range"}])
    assert [each.assignor for each in events(result, trace.TargetComputed)][-2:] == [
        "uniform",
        "range",
    ]


@pytest.mark.parametrize("other", ["consumer", "classic"])
def test_a_group_can_start_settled(other):
    members = {"a": {"owns": {"t": "0-2"}}, "b": {"owns": {"t": 3}, "protocol": other}}
    assert counts(play(members)) == [1, 3]
    result = play(members, [{"at": "1m", "join": "c"}])
    assert result.ok and counts(result) == [1, 1, 2]


def test_quiet_time_costs_nothing():
    minute, month = (play("abc", [{"at": at, "leave": "a"}]) for at in ("1m", "30d"))
    assert len(minute.trace.events) == len(month.trace.events)


def test_a_client_without_the_protocol_is_refused():
    with pytest.raises(simulator.InputError, match="add `client: java`"):
        play("a", client="kafka-python")


# Migration


@pytest.mark.parametrize("assignor", ["range", "cooperative-sticky"])
def test_there_and_back_with_records_flowing_loses_and_repeats_none(assignor):
    deploys = [
        {"at": "30s", "rolling_restart": "all", "protocol": "consumer"},
        {"at": "3m", "rolling_restart": "all", "protocol": "classic"},
    ]
    top = {"producers": {"p": {"topic": "t", "rate": 10}}}
    settings = {"protocol": "classic", "client": "java", "commit_interval": 0, "assignor": assignor}
    result = play("abc", deploys, top=top, **settings)
    records = result.groups["g"].records
    assert conversions(result) == ["consumer", "classic"] and not result.hazards
    assert (records.lost, records.duplicated, records.unread) == (0, 0, 0) and records.processed
    assert events(result, trace.TargetComputed)[-1].assignor == assignor


@pytest.mark.parametrize(
    ("settings", "cluster", "reason"),
    [
        ({"assignor": {"name": "id-mod", "slots": 2}}, {}, "id-mod puts user data"),
        ({"assignor": "cooperative-sticky", "client": "librdkafka"}, {}, "puts user data"),
        ({}, {"migration_policy": "downgrade"}, "the migration policy is downgrade"),
    ],
)
def test_a_refused_conversion_kills_the_newcomer_and_spares_the_group(settings, cluster, reason):
    join = {"at": "1m", "join": "c", "protocol": "consumer", "client": "java"}
    result = play(
        "a", [{"at": "20s", "join": "b"}, join], cluster=cluster, protocol="classic", **settings
    )
    assert reason in message(result) and counts(result) == [2, 2] and not conversions(result)


def test_an_empty_group_converts_whatever_the_policy_but_a_running_one_takes_no_classic_member():
    incidents = [
        {"at": "1m", "restart": "a", "protocol": "consumer"},
        {"at": "2m", "join": "b", "protocol": "classic"},
    ]
    result = play("a", incidents, cluster={"migration_policy": "disabled"}, protocol="classic")
    assert conversions(result) == ["consumer"] and "policy is disabled" in message(result)


def test_classic_members_alone_never_make_the_broker_compute_a_target():
    incidents = [{"at": "1m", "join": "b", "protocol": "classic"}, {"at": "2m", "leave": "a"}]
    result = play("a", incidents, cluster={"migration_policy": "upgrade"})
    assert counts(result) == [2] and "only classic members are left" in message(result)


def test_a_static_classic_successor_downgrades_the_group_without_a_rebalance():
    deploy = {"at": "1m", "rolling_restart": "all", "protocol": "classic"}
    result = play("ab", [deploy], static=True)
    assert conversions(result) == ["classic"] and not events(result, trace.GenerationFormed)
    assert counts(result) == [2, 2] and not result.hazards


def test_a_classic_member_that_never_reports_a_revocation_is_found_out():
    class Clinging(Dealer):
        def metadata(self, topics):
            subscription = super().metadata(topics)
            return type(subscription)(1, subscription.topics, b"", [("t", [0, 1, 2, 3])])

    join = {"at": "1m", "join": "b", "protocol": "consumer"}
    assert broken(play("a", [join], protocol="classic", using=Clinging)) == {"convergence"}


def test_our_consumer_may_finish_its_record_before_it_revokes_in_a_converted_group():
    incidents = [
        {"at": "1m", "slow_poll": "a", "for": "20s"},
        {"at": "61s", "join": "b", "protocol": "consumer", "client": "java", "topics": ["t"]},
        {"at": "62s", "subscribe": "a", "topics": ["u"]},
    ]
    settings = {"protocol": "classic", "client": "group-consumer", "assignor": "cooperative-sticky"}
    result = play({"a": {"topics": ["t"]}}, incidents, {"t": 2, "u": 1}, **settings)
    assert result.ok and not result.hazards and counts(result) == [1, 2]


# The broker validates nothing, so the rules must.


def twice(target):
    return dict.fromkeys(target, frozenset().union(*target.values()))


def failing(target):
    raise CallFailed("assign", "raised on purpose")


@pytest.mark.parametrize(
    ("spoil", "rule"),
    [
        (twice, "single-owner"),
        (lambda target: {m: given - {("t", 0)} for m, given in target.items()}, "coverage"),
        (lambda target: target | {min(target): frozenset({("t", 9)})}, "subscribed"),
        (failing, "assignor-error"),
    ],
)
def test_a_broken_broker_side_assignor_is_blamed(spoil, rule, monkeypatch):
    class Spoilt(UniformAssignor):
        def assign(self, group):
            return spoil(UniformAssignor().assign(group))

    monkeypatch.setitem(BROKER_ASSIGNORS, "uniform", Spoilt)
    assert rule in broken(play("a", [{"at": "1m", "join": "b"}]))


# What makes large groups cheap


class Numbered(Choices):
    """Ids that do not depend on how many delays were drawn before."""

    count = 0

    def random_member_id(self, group, member):
        self.count += 1
        return f"{member}-{self.count}"


def test_skipping_heartbeats_that_only_raise_an_epoch_changes_nobodys_partitions(monkeypatch):
    def holdings(seed):
        scenario = generated.scenario(seed, protocols=("consumer",))
        scenario["cluster"]["network_delay"] = 0
        # Heartbeats of one millisecond may come in any order, so keep the members out of step.
        members = scenario["groups"]["g"].pop("members")
        joins = [{"at": "0", "join": name} | settings for name, settings in members.items()]
        scenario["events"] = [
            event | {"at": f"{int(event['at'].rstrip('ms')) + number * 37}ms"}
            for number, event in enumerate(joins + scenario["events"])
            if "failover" not in event
        ]
        for event in scenario["events"]:  # Ours answers a new epoch, which moves its heartbeats.
            if event.get("client") == "group-consumer":
                event["client"] = "java"
        result = simulator.run(scenario, optimum=False, choices=Numbered(seed))
        held = [(each.at_ms, each.member, each.partitions) for each in events(result, trace.Held)]
        return sorted(held, key=lambda each: each[:2]), len(result.trace.events)

    exact = [holdings(seed) for seed in range(100)]
    monkeypatch.setattr(consumer, "SMALL_GROUP", 0)
    quick = [holdings(seed) for seed in range(100)]
    assert [seed for seed in range(100) if exact[seed][0] != quick[seed][0]] == []
    assert sum(size for _, size in quick) < sum(size for _, size in exact)


def test_a_targets_changes_are_all_that_differs_from_the_one_before():
    for seed in range(100):
        scenario = generated.scenario(seed, protocols=("classic", "consumer"))
        parts = {}
        for target in events(simulator.run(scenario, optimum=False), trace.TargetComputed):
            whole = {part.member_id: part for part in target.assignments}
            if target.changes is not None:
                assert {
                    key: part for key, part in (parts | target.changes).items() if part
                } == whole
            parts = whole


def rolling_restart(members, partitions, **pace):
    return {
        "topics": {"a": partitions, "b": 3},
        "groups": {"g": {"members": members, "protocol": "consumer"}},
        "events": [{"at": "1m", "rolling_restart": "all", **pace}],
    }


def test_uniform_gives_the_same_targets_from_the_changes_as_from_the_whole_group(monkeypatch):
    scenarios = [generated.scenario(seed, protocols=("consumer",)) for seed in range(60)]
    scenarios += [rolling_restart(20, size, every="700ms") for size in (4, 17, 30, 57, 200)]

    def targets():
        return [events(simulator.run(s, optimum=False), trace.TargetComputed) for s in scenarios]

    from_changes = targets()
    monkeypatch.setattr(uniform._Shares, "catch_up", lambda self, group: False)
    assert from_changes == targets()


def test_a_rolling_restart_takes_memory_in_proportion_to_the_members():
    def peak(members):
        tracemalloc.start()
        try:
            simulator.run(rolling_restart(members, members), optimum=False)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(1_000) < 12 * peak(100)


@pytest.mark.parametrize("seed", [633, 705, 2418])
def test_our_consumer_is_not_taken_to_spin_when_it_joins_several_times_in_one_epoch(seed):
    scenario = generated.scenario(seed, protocols=("classic", "consumer"))
    assert not events(simulator.run(scenario, optimum=False), trace.Spinning)
