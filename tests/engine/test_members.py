"""What the client models do, and what they tell their assignors."""

import pytest
from kafka.cluster import ClusterMetadata

from simulator import InputError
from simulator.trace import (
    GenerationFormed,
    Held,
    Paused,
    RebalanceStarted,
    Refused,
    Removed,
    Spinning,
    TargetComputed,
)
from tests.engine.support import Dealer, HastyDealer, counts, events, hazards, plans, play, times

JOIN = [{"at": "12s", "join": "c"}]
STICKY = "cooperative-sticky"


def test_eager_members_let_go_of_everything_before_they_join():
    result = play("ab", JOIN)
    assert [held.partitions for held in events(result, Held, cause="revoked")] == [set(), set()]


def test_a_cooperative_move_takes_two_generations():
    _, withheld, handed_over = plans(play("ab", JOIN, assignor=STICKY))
    assert withheld["c"] == {}
    assert len(handed_over["c"]["t"]) == 1


def test_a_list_with_one_eager_assignor_is_eager():
    assert events(play("ab", JOIN, assignor=[STICKY, "range"]), Held, cause="revoked")


def test_assignors_that_share_no_mode_are_bad_input():
    with pytest.raises(InputError, match="share no rebalance protocol"):
        play("a", using=["range", HastyDealer])


def test_only_kafka_python_pauses_during_a_cooperative_round():
    stock, java = (
        play("ab", JOIN, assignor=STICKY, client=client)
        for client in ("kafka-python", "incremental")
    )
    assert events(stock, Paused, cause="rebalance")
    assert not events(java, Paused)
    assert java.groups["g"].paused_partition_ms < stock.groups["g"].paused_partition_ms


@pytest.mark.parametrize(("client", "paused"), [("kafka-python", [53_000]), ("incremental", [])])
def test_only_kafka_python_stops_reading_when_it_gives_up_on_its_coordinator(client, paused):
    result = play("ab", [{"at": "10s", "cut": "a", "for": "2m"}], client=client)
    assert times(result, Paused, cause="cut") == paused


def busy_java_member(session_timeout):
    """It takes 8 s over each batch of a backlog when another member joins."""
    settings = {"session_timeout": session_timeout, "heartbeat_interval": "1s", "lag": {"t": 200}}
    settings |= {"client": "java", "assignor": STICKY, "rate": 1, "batch_size": 8}
    return play("a", [{"at": "5s", "join": "b"}], {"t": 2}, {"cluster": {}}, **settings)


def test_javas_rebalance_advances_one_step_with_each_poll():
    # As on Kafka 4.4, where the hand-over ends at 50 s.
    result = busy_java_member("30s")
    gained_ms = next(held.at_ms for held in events(result, Held, member="b") if held.partitions)
    assert gained_ms == pytest.approx(50_000, abs=1_500)
    assert not events(result, Removed)


def test_java_members_whose_batches_outlast_the_session_are_removed_in_turn():
    result = busy_java_member("4s")
    removed = [event.member for event in events(result, Removed, cause="session timeout")]
    assert removed[:3] == ["a", "b", "a"]
    assert hazards(result) == {"overlap", "duplicate"}


@pytest.mark.parametrize("client", ["kafka-python", "java", "librdkafka"])
def test_only_kafka_python_reads_its_backlog_after_a_freeze_that_cost_its_place(client):
    producers = {"p": {"topic": "t", "rate": 20, "keys": 100, "until": "90s"}}
    stall = [{"at": "20s", "stall": "a", "for": "1m"}]
    result = play("ab", stall, top={"producers": producers}, client=client, rate=100)
    assert (result.groups["g"].records.duplicated > 400) == (client == "kafka-python")


def test_a_slow_poller_leaves_and_holds_on_until_its_next_poll():
    result = play("ab", [{"at": "10s", "slow_poll": "a", "for": "1m"}], max_poll_interval="20s")
    assert times(result, Removed, cause="poll timeout") == [30_000]
    assert times(result, Held, member="a", cause="lost") == [70_000]
    assert (result.ok, hazards(result)) == (True, {"overlap"})


def spy(base):
    seen = []

    class Spy(base):
        def assign(self, cluster, members):
            seen.append((cluster, {m.member_id[0]: m.metadata for m in members}))
            return super().assign(cluster, members)

    return Spy, seen


@pytest.mark.parametrize(
    ("client", "told"),
    [("kafka-python", (0, [], -1, None)), ("incremental", (3, [[0, 1, 2, 3]], 1, "x"))],
)
def test_only_the_incremental_client_fills_in_the_subscription(client, told):
    assignor, seen = spy(HastyDealer)
    play("a", JOIN, using=assignor, client=client, rack="x")
    cluster, members = seen[1]
    sent = members["a"]
    owned = [entry.partitions for entry in sent.owned_partitions]
    assert (sent.version, owned, sent.generation_id, sent.rack_id) == told
    assert type(cluster) is ClusterMetadata


def test_an_attached_assignor_sees_what_its_member_really_holds():
    seen = []

    class Attached(HastyDealer):
        def attach(self, client):
            self.client = client

        def metadata(self, topics):
            seen.append((self.client.rack, *self.client.owned_partitions()))
            return super().metadata(topics)

    faults = [
        {"at": "5s", "subscribe": "a", "topics": ["t"]},
        {"at": "9s", "stall": "a", "for": "1m"},
    ]
    play("a", faults, {"t": 1, "u": 1}, using=Attached, rack="x", static=True)
    assert seen[:2] == [("x", {}, -1), ("x", {"t": [0]}, 1)]
    assert seen[-1] == ("x", {}, -1)


@pytest.mark.parametrize(
    ("client", "known"), [("kafka-python", [{"t"}, {"t", "u"}]), ("incremental", [{"t", "u"}])]
)
def test_a_stock_leader_learns_the_topics_of_others_a_round_late(client, known):
    assignor, seen = spy(Dealer)
    members = {"a": {"topics": "t"}, "b": {"topics": "u"}}
    result = play(members, topics={"t": 1, "u": 1}, using=assignor, client=client)
    assert [cluster.topics() for cluster, _ in seen] == known
    assert result.ok


def test_growth_waits_for_the_leaders_next_refresh():
    result = play("ab", [{"at": "10s", "grow": "t", "partitions": 6}], metadata_max_age="1m")
    assert times(result, RebalanceStarted) == [0, 62_000]
    assert counts(result) == [3, 3]


def test_a_missing_topic_is_noticed_as_soon_as_it_is_created():
    creation = [{"at": "10s", "create": "u", "partitions": 2}]
    result = play({"a": {"topics": ["t", "u"]}}, creation)
    assert times(result, GenerationFormed) == [1_000, 10_100]


@pytest.mark.parametrize(("client", "unread"), [("kafka-python", True), ("incremental", False)])
def test_a_restarted_static_leader_watches_topics_only_in_java(client, unread):
    changes = [{"at": "10s", "restart": "a"}, {"at": "1m", "grow": "t", "partitions": 5}]
    result = play("ab", changes, static=True, client=client)
    assert result.ok
    assert ("unread" in hazards(result)) == unread


def test_a_static_member_that_inherits_a_dropped_topic_spins_and_no_assignor_is_blamed():
    restart = [{"at": "10s", "restart": "b", "topics": "t"}]
    result = play("ab", restart, {"t": 2, "u": 2}, using=Dealer, static=True)
    assert [event.member for event in events(result, Spinning)] == ["b"]
    assert (result.ok, hazards(result)) == (True, {"unread"})


@pytest.mark.parametrize(
    "then",
    [{"restart": "b"}, {"crash": "b"}, {"leave": "b"}, {"stall": "b", "for": "2m"}],
    ids=lambda event: next(iter(event)),
)
def test_a_spinning_member_that_stops_or_freezes_sends_nothing_more(then):
    changes = [{"at": "10s", "restart": "b", "topics": "t"}, {"at": "30s"} | then]
    result = play("ab", changes, {"t": 2, "u": 2}, using=Dealer, static=True)
    assert result.ok
    assert [at for at in times(result, Refused, member="b") if at < 150_000] == (
        [] if "restart" not in then else times(result, Refused, error="UNKNOWN_MEMBER_ID")
    )


def test_a_starting_assignment_stands_until_something_happens():
    members = {"a": {"owns": {"t": "1-3"}}, "b": {"owns": {"t": 0}}}
    quiet = play(members, assignor=STICKY).groups["g"]
    assert (quiet.generations, quiet.final) == (0, {"a": {"t": [1, 2, 3]}, "b": {"t": [0]}})
    result = play(members, JOIN, assignor=STICKY)
    assert [plan.epoch for plan in events(result, TargetComputed)] == [1, 2, 3]
    assert (result.groups["g"].moves, result.groups["g"].final["b"]) == (1, {"t": [0]})


def test_racks_of_brokers_and_members_reach_the_assignor():
    members = {"a": {"rack": "y"}, "b": {"rack": "x"}}
    topics = {"t": {"partitions": 2, "placement": [[1], [2]]}}
    result = play(members, topics=topics, top={"brokers": {1: "x", 2: "y"}})
    assert result.groups["g"].final == {"a": {"t": [1]}, "b": {"t": [0]}}
