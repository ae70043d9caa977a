"""Producers, logs and delivery modes, and the rules `order`, `loss` and `duplicate`."""

from collections import Counter
from itertools import count

import pytest

import simulator
from simulator.analysis.rules.history import PastEvents
from simulator.engine.records import outbox
from simulator.engine.records.consumer import GUARANTEES
from simulator.engine.records.fetcher import BatchFiller
from simulator.trace import Truncated
from tests.engine.support import Dealer, broken, events, hazards, play, written

CRASH = [{"at": "4500ms", "crash": "a"}]
LOSE_LEADER = [{"at": "5s", "crash_broker": 1}]


def produce(until="10s", **producer):
    settings = {"topic": "t", "partitioner": "id-mod", "rate": 100, "keys": 8, **producer}
    return {"producers": {"p": settings}, "until": until}


def harm(result):
    records = result.groups["g"].records
    return records.lost, records.duplicated


def backlog(faults, **group):
    """From 2 s on, member a handles 100 records at 10 a second, in batches of 20."""
    return play("ab", faults, {"t": 1}, lag={"t": 100}, rate=10, batch_size=20, **group)


def replicated(faults, topic=(), until="20s", **producer):
    topics = {"t": {"partitions": 1, "replicas": 2, "placement": [[1, 2]], **dict(topic)}}
    cluster = {"cluster": {"replication_delay": "200ms", "broker_session_timeout": "1s"}}
    return play("a", faults, topics, top=produce(until, **producer) | cluster)


@pytest.mark.parametrize(
    ("delivery", "commit_interval", "expected", "hazard"),
    [
        ("at-most-once", "5s", (15, 0), {"loss"}),
        ("at-least-once", "5s", (0, 25), {"duplicate"}),
        ("at-least-once", "0", (0, 5), {"duplicate"}),
        ("effectively-once", "5s", (0, 0), set()),
    ],
)
def test_a_crash_in_mid_batch(delivery, commit_interval, expected, hazard):
    result = backlog(CRASH, delivery=delivery, commit_interval=commit_interval)
    assert (result.ok, harm(result), hazards(result)) == (True, expected, hazard)


def test_a_finding_names_the_offsets_the_key_and_the_event():
    [found] = backlog(CRASH, delivery="at-most-once").hazards
    assert found.records == 15
    for part in ("t[0], offsets 25-39", "no key", "a crashes at 0:04.500"):
        assert part in found.message


@pytest.mark.parametrize("delivery", GUARANTEES)
@pytest.mark.parametrize("assignor", ["range", "cooperative-sticky"])
@pytest.mark.parametrize("client", ["kafka-python", "incremental"])
def test_graceful_changes_harm_nothing(delivery, assignor, client):
    deploy = [{"at": "5s", "rolling_restart": "all", "down": "2s", "every": "7s"}]
    settings = {"delivery": delivery, "assignor": assignor, "client": client}
    result = play("ab", deploy, top=produce("20s"), rate=70, batch_size=50, **settings)
    assert not result.violations
    assert not result.hazards
    assert result.groups["g"].records.processed == 2_000


def test_a_member_that_is_cut_off_works_beside_its_successor_and_cannot_commit():
    cut = [{"at": "3s", "cut": "a", "for": "1m"}]
    result = backlog(cut, client="incremental")
    assert (harm(result), hazards(result)) == ((0, 100), {"overlap", "duplicate"})


def test_batches_longer_than_the_poll_interval_never_converge():
    hurried = {"max_poll_interval": "1500ms", "heartbeat_interval": "500ms"}
    result = backlog([], **hurried)
    assert broken(result) == {"convergence"}
    assert "max_poll_interval" in result.violations[0].message
    assert backlog([], delivery="at-most-once", **hurried).ok


def test_latest_skips_what_came_before_the_first_commit():
    result = play("a", top=produce(), offset_reset="latest")
    assert (result.ok, harm(result)) == (True, (101, 0))
    assert "offset_reset is latest" in result.hazards[0].message


def test_each_group_has_its_own_lag_and_commits():
    scenario = written("a", topics={"t": 1}, top=produce("1s"), lag={"t": 30})
    scenario["groups"] |= {"h": {"members": 1, "lag": {"t": 5}}, "i": {"members": 1}}
    processed = [group.records.processed for group in simulator.run(scenario).groups.values()]
    assert processed == [130, 105, 100]


def test_records_that_nobody_is_left_to_read_are_unread_and_not_lost():
    records = play("a", [{"at": "5s", "leave": "a"}], top=produce()).groups["g"].records
    assert (records.lost, records.processed + records.unread) == (0, 1_000)
    assert records.unread == records.lag[-1][1] > 490


@pytest.mark.parametrize(
    ("keys", "top_share"),
    [
        ({"count": 10}, 0.1),
        ({"count": 10, "distribution": "zipf"}, 0.341),
        ({"count": 10, "distribution": "hot", "share": 0.7}, 0.7),
    ],
)
def test_key_distributions(keys, top_share):
    drawn = Counter(play("a", top=produce("1s", rate=20_000, keys=keys)).trace.sent.key)
    assert (drawn.total(), sorted(drawn)) == (20_000, list(range(10)))
    assert drawn[0] / 20_000 == pytest.approx(top_share, abs=0.015)


def test_listed_records_go_through_the_real_partitioner():
    records = [{"value": {"id": 1}}, {"value": {"id": 6}}, {"value": {"id": 6}, "headers": {}}]
    result = play("a", top=produce(records=records))
    assert result.groups["g"].records.by_partition == {"t": {1: 1, 2: 2}}


@pytest.mark.parametrize(("acks", "lost"), [(0, 10), (1, 8), ("all", 0)])
def test_a_lost_leader_under_each_acks(acks, lost):
    result = replicated(LOSE_LEADER, acks=acks)
    assert (result.ok, harm(result)) == (True, (lost, 0))
    assert result.groups["g"].records.processed == 2_000 - lost


def test_retries_without_idempotence_duplicate_and_reorder():
    found = set()
    for at_ms in range(5_000, 5_200, 20):
        result = replicated([{"at": f"{at_ms}ms", "crash_broker": 1}], idempotence=False, keys=1)
        assert (result.ok, harm(result)[0]) == (True, 0)
        found |= hazards(result)
    assert found == {"duplicate", "order"}


def test_below_min_insync_replicas_writes_wait_and_then_fail():
    follower = {"at": "5s", "crash_broker": 2}
    waited = replicated([{**follower, "down": "10s"}], {"min_insync_replicas": 2})
    assert (waited.groups["g"].records.processed, waited.hazards) == (2_000, [])
    assert waited.groups["g"].records.delay_ms["max"] > 10_000
    failed = replicated([follower], {"min_insync_replicas": 2})
    totals = failed.to_json()["producers"]["p"]
    assert totals["sent"] - totals["failed"] == failed.groups["g"].records.processed < 500
    assert (failed.ok, harm(failed)) == (True, (0, 0))


@pytest.mark.parametrize("unclean", [False, True])
def test_only_an_unclean_election_erases_acknowledged_records(unclean):
    faults = [
        {"at": "3s", "slow_poll": "a", "for": "20s"},
        {"at": "4s", "crash_broker": 2, "down": "8s"},
        {"at": "8s", "crash_broker": 1, "down": "8s"},
    ]
    result = replicated(faults, {"unclean_election": unclean})
    assert result.ok
    assert (harm(result)[0] > 300) == unclean == bool(events(result, Truncated))


def test_deleting_a_topic_loses_what_was_unread():
    result = play("a", [{"at": "2s", "delete": "t"}], {"t": 1}, lag={"t": 90}, rate=1, batch_size=9)
    assert (result.ok, harm(result)) == (True, (81, 0))


@pytest.mark.parametrize("delivery", GUARANTEES)
def test_a_batch_from_a_deleted_topic_says_nothing_about_its_namesake(delivery):
    anew = [{"at": "2s", "delete": "t"}, {"at": "2001ms", "create": "t", "partitions": 1}]
    result = play("a", anew, {"t": 1}, produce(), rate=20, delivery=delivery)
    assert result.ok
    assert set(result.trace.logs["t"][0]) <= set(result.trace.handled["g"].record)


class Rotating:
    def __init__(self):
        self.turns = count()

    def partition(self, topic, key, key_bytes, value, value_bytes, cluster):
        return next(self.turns) % len(cluster.partitions_for_topic(topic))


def test_a_partitioner_that_ignores_the_key_breaks_order():
    [found] = play("ab", top=produce(), partitioner=Rotating).violations
    assert found.rule == "order"
    assert "several partitions. For key " in found.message


@pytest.mark.parametrize(
    ("choice", "problem"),
    [(lambda: 4, "returned 4, but t has 4"), (lambda: None, "None"), (lambda: 1 / 0, "ZeroDiv")],
)
def test_an_unusable_partitioner_is_bad_input(choice, problem):
    partitioner = type("Bad", (), {"partition": lambda *_: choice()})
    with pytest.raises(simulator.InputError, match=f"the partitioner of 'p' .*{problem}"):
        play("a", top=produce(), partitioner=partitioner)


@pytest.mark.parametrize(
    ("promised", "practised", "rule"),
    [
        ("at-least-once", "at-most-once", "loss"),
        ("effectively-once", "at-most-once", "loss"),
        ("at-most-once", "at-least-once", "duplicate"),
        ("effectively-once", "at-least-once", "duplicate"),
    ],
)
def test_a_consumer_that_breaks_its_promise(monkeypatch, promised, practised, rule):
    monkeypatch.setitem(GUARANTEES, promised, GUARANTEES[practised])
    assert broken(backlog(CRASH, delivery=promised)) == {rule}


def test_a_consumer_that_silently_skips_a_record_breaks_loss(monkeypatch):
    take = BatchFiller.fill_batch

    def skipping(self):
        for cursor in self._positions.readable:
            cursor.position += cursor.position == 20
        take(self)

    monkeypatch.setattr(BatchFiller, "fill_batch", skipping)
    [found] = backlog([]).violations
    assert (found.rule, found.records) == ("loss", 1)


def test_a_consumer_that_handles_its_batch_backwards_breaks_order(monkeypatch):
    take = BatchFiller.fill_batch

    def backwards(self):
        take(self)
        for run in self._batch._runs:
            run.records.reverse()

    monkeypatch.setattr(BatchFiller, "fill_batch", backwards)
    assert broken(play("a", top=produce())) == {"order"}


def test_a_producer_that_only_claims_acks_all_breaks_loss(monkeypatch):
    monkeypatch.setattr(outbox.ProducerBatches, "on_failure", lambda self: self._in_flight.clear())
    result = replicated([{"at": "5050ms", "crash_broker": 1}])
    assert broken(result) == {"loss"}


def test_two_owners_break_the_promise_of_at_most_once():
    class Generous(Dealer):
        def deal(self, cluster, members):
            return {member.member_id: {"t": [0, 1, 2, 3]} for member in members}

    result = play("ab", top=produce(), using=Generous, delivery="at-most-once")
    assert broken(result) >= {"single-owner", "duplicate"}


@pytest.mark.parametrize("static", [False, True])
def test_an_expulsion_excuses_disorder_only_until_the_member_is_back(static):
    result = play("ab", [{"at": "10s", "stall": "a", "for": "1m"}], static=static)
    history = PastEvents(result.trace.events)
    assert [history.was_removed("a", s * 1_000) for s in (20, 70, 90)] == [False, True, False]
    assert not history.was_removed("b", 70_000)


@pytest.mark.parametrize(("client", "loses"), [("incremental", True), ("group-consumer", False)])
def test_a_crash_soon_after_a_start_at_latest_loses_unless_that_was_committed(client, loses):
    settings = {"client": client, "offset_reset": "latest"}
    result = play("ab", CRASH, top=produce(start="3s"), **settings)
    assert bool(result.groups["g"].records.lost) == loses
