"""kafka-python's own interface on `GroupConsumer`: `poll`, the iterator, listeners and commits."""

import json
import re
import threading

import pytest
from kafka import (
    AsyncConsumerRebalanceListener,
    KafkaConsumer,
    KafkaProducer,
    TopicPartition,
    errors,
)
from kafka.serializer import JsonSerializer
from kafka.structs import OffsetAndMetadata

from assignors import CooperativeStickyAssignor, GroupConsumer, RangeAssignor
from assignors.network import messages
from tests.consumer.support import Handler, Listener, Rig, generation, joining, place
from tests.support.waiting import wait_until

either_mode = pytest.mark.parametrize("strategy", [CooperativeStickyAssignor, RangeAssignor])


@pytest.fixture
def mid_rebalance(rig):
    """A member that has read three records a partition since it joined, and what holds it there."""
    member, slow = rig.member(), rig.member()
    rig.settle(member, slow)
    held = rig.hold(slow)
    newcomers = [rig.open_rebalance(member), rig.member()]
    # With four members in this very rebalance, it takes a partition from the one under test.
    rig.poll_until(lambda: len(rig.describe()["members"]) == 4, *newcomers)
    rig.send(3, member.assignment())
    rig.read_everything(member)
    assert joining(member)
    return member, held, [slow, *newcomers]


def test_it_is_a_kafka_consumer_that_defaults_to_cooperative_sticky(rig):
    member = rig.member()
    rig.settle(member)
    assert isinstance(member, KafkaConsumer)
    assert rig.describe()["protocol_data"] == "cooperative-sticky"
    assert (member.config["group_id"], member.subscription()) == (rig.group, {rig.topic})
    assert member.partitions_for_topic(rig.topic) == {0, 1, 2, 3}
    with pytest.raises(errors.KafkaConfigurationError, match="grup_id"):
        GroupConsumer(grup_id="typo")
    with pytest.raises(errors.KafkaConfigurationError, match="heartbeat"):
        GroupConsumer(heartbeat_interval_ms=50_000)
    with pytest.raises(errors.IllegalStateError):
        member.assign(rig.partitions)


@either_mode
def test_polls_that_never_wait_join_and_hand_over(rig, strategy):
    first = rig.member(partition_assignment_strategy=[strategy])
    rig.send(2)
    rig.poll_until(lambda: len(rig.read[first]) == 8, first, timeout_ms=0)
    second = rig.member(partition_assignment_strategy=[strategy])
    rig.poll_until(lambda: len(second.assignment()) == 2, first, second, timeout_ms=0)
    rig.send(2)
    rig.poll_until(lambda: len(rig.all_read()) >= 16, first, second, timeout_ms=0)
    assert rig.all_read() == sorted(rig.sent)


def test_a_partition_stays_until_the_next_poll(rig):
    """The application may be working on its records."""
    member = rig.member()
    rig.send()
    rig.read_everything(member)
    newcomer = rig.member()
    rig.poll_until(lambda: generation(newcomer) > 0 and not joining(newcomer), newcomer)
    for _ in range(10):
        rig.poll(newcomer, 150)
    assert (len(member.assignment()), newcomer.assignment(), rig.committed()) == (4, set(), {})
    rig.settle(member, newcomer)
    assert all(rig.committed()[partition] == 1 for partition in newcomer.assignment())


def test_what_was_read_during_a_rebalance_is_committed_before_the_hand_over(rig, mid_rebalance):
    member, held, others = mid_rebalance
    held.release()
    rig.settle(member, *others)
    assert len(member.assignment()) == 1
    rig.send()
    rig.read_everything(member, *others)
    assert rig.all_read() == sorted(rig.sent)


@pytest.mark.parametrize("action", ["commit", "commit_async", "close", "unsubscribe"])
def test_a_commit_does_not_wait_for_a_rebalance(rig, mid_rebalance, action):
    member = mid_rebalance[0]
    owned = member.assignment()
    if future := getattr(member, action)():
        wait_until(future.succeeded)
    assert [rig.committed()[partition] for partition in owned] == [3, 3]
    assert rig.state() == "PreparingRebalance"


@pytest.mark.parametrize("action", ["commit", "close"])
def test_a_call_keeps_to_its_timeout_when_the_coordinator_is_silent(rig, action):
    member = rig.member()
    rig.send()
    rig.read_everything(member)
    commits = rig.hold(member, messages.CommitOffsets, messages.Leave)
    waited, wait = [], member._runtime._monitor.wait

    def note_timeouts(condition, seconds):
        if not (met := wait(condition, seconds)):
            waited.append(max(seconds, 0))
        return met

    member._runtime._monitor.wait = note_timeouts
    if action == "commit":
        with pytest.raises(errors.KafkaTimeoutError):
            member.commit(timeout_ms=300)
    else:
        member.close(timeout_ms=300)
    assert commits.requests
    assert sum(waited) <= 0.3  # Not a second timeout, or the default of 30 s.


def test_a_topic_dropped_during_a_rebalance_stops_at_once_and_is_committed(rig, mid_rebalance):
    member, held, others = mid_rebalance
    elsewhere, owned = rig.broker.create_topic(1), member.assignment()
    member.subscribe([elsewhere])
    late = rig.send(2, owned)
    for _ in range(5):
        rig.poll(member, 50)
    held.release()
    rig.settle(member, *others, partitions=[*rig.partitions, TopicPartition(elsewhere, 0)])
    rig.read_everything(member, *others)
    assert rig.all_read() == sorted(rig.sent)
    assert not set(late) & set(rig.read[member])


def test_the_iterator_commits_only_what_it_has_yielded(rig):
    rig.send(10)
    with rig.member() as member:
        taken = [place(next(member)) for _ in range(15)]
    successor = rig.member()
    rig.poll_until(lambda: len(rig.read[successor]) >= 25, successor)
    assert sorted(taken + rig.read[successor]) == sorted(rig.sent)


@pytest.mark.parametrize("loop", ["run", "iterator"])
def test_time_spent_joining_is_not_idle_time(default_broker, loop):
    with Rig(default_broker) as rig:
        rig.send(5)
        consumer, handler = rig.consumer(consumer_timeout_ms=500, fetch_max_wait_ms=None), Handler()
        consumer.run(handler) if loop == "run" else [*map(handler, consumer)]
        assert sorted(handler.seen) == rig.sent


def test_poll_commits_by_interval_or_not_at_all(rig):
    calls = []
    often = {
        "auto_commit_interval_ms": 50,
        "default_offset_commit_callback": lambda *call: calls.append(call),
    }
    member = rig.member(enable_auto_commit=False, **often)
    rig.send()
    rig.read_everything(member)
    rig.settle(member, other := rig.member(enable_auto_commit=False))
    member.close()
    other.close()
    assert rig.committed() == {}
    rig.poll_until(
        lambda: calls and rig.committed() == dict.fromkeys(rig.partitions, 1), rig.member(**often)
    )
    assert calls[0][1] is None


def test_positions_seeks_and_explicit_commits(rig):
    partition = rig.partitions[0]
    rig.send(5, [partition])
    member = rig.member(enable_auto_commit=False)
    rig.read_everything(member)
    assert (member.position(partition), member.highwater(partition)) == (5, 5)
    assert member.committed(partition) is None
    member.commit({partition: OffsetAndMetadata(2, "mine")})
    assert member.committed(partition, metadata=True)[:2] == (2, "mine")
    member.seek_to_beginning(partition)
    assert member.position(partition) == 0
    member.pause(partition)
    assert (member.poll(200), member.paused()) == ({}, {partition})
    member.resume(partition)
    assert [next(member).offset, member.position(partition)] == [0, 1]
    member.seek(partition, 3)
    assert next(member).offset == 3
    member.seek_to_end()
    member.commit_async(callback=lambda offsets, error: answers.append(error))
    answers = []
    assert member.position(partition) == 5
    rig.poll_until(lambda: answers == [None], member)
    with pytest.raises(ValueError, match="not assigned"):
        member.seek(TopicPartition("other", 0), 1)
    with pytest.raises(errors.OffsetMetadataTooLargeError):
        member.commit({partition: OffsetAndMetadata(2, "x" * 5000)})


def test_the_coordinator_metrics_are_filled(rig):
    member = rig.member()
    rig.send()
    rig.read_everything(member)
    member.commit()

    def figures():
        return member.metrics()["consumer-coordinator-metrics"]

    rig.poll_until(lambda: figures()["heartbeat-rate"] > 0, member)
    assert all(figures()[name] > 0 for name in ("join-time-max", "sync-rate", "commit-latency-avg"))
    assert figures()["assigned-partitions"] == 4
    assert figures()["last-heartbeat-seconds-ago"] < 30


def test_a_transaction_is_fenced_for_records_read_before_a_loss(rig):
    member = rig.member(enable_auto_commit=False)
    rig.send()
    rig.read_everything(member)
    settings = {"bootstrap_servers": rig.broker.bootstrap, "transactional_id": rig.group}
    producer = rig.enter_context(KafkaProducer(**settings))
    producer.init_transactions()

    def commit(offset):
        producer.begin_transaction()
        offsets = {rig.partitions[0]: OffsetAndMetadata(offset)}
        producer.send_offsets_to_transaction(offsets, member.group_metadata())
        producer.commit_transaction()

    commit(1)
    rig.expel(member)
    wait_until(lambda: member.status().generation == -1)
    with pytest.raises(errors.CommitFailedError):
        member.commit()
    with pytest.raises(errors.KafkaError):
        commit(2)
    assert member.committed(rig.partitions[0]) == 1


def test_a_loss_is_told_to_the_listener_and_commits_nothing(rig):
    member = rig.member(listener=(listener := Listener()))
    rig.send()
    rig.read_everything(member)
    rig.expel(member)
    rig.poll_until(lambda: len(listener.calls) == 3, member)
    everything = set(rig.partitions)
    assert listener.calls == [(event, everything) for event in ("assigned", "lost", "assigned")]
    assert rig.committed() == {}


def test_a_member_that_stops_polling_leaves_and_comes_back(rig):
    member = rig.member(max_poll_interval_ms=1500, listener=(listener := Listener()))
    rig.settle(member)
    wait_until(lambda: rig.state() == "Empty")
    rig.send()
    rig.read_everything(member)
    assert [event for event, _ in listener.calls[:3]] == ["assigned", "lost", "assigned"]


@either_mode
def test_a_listener_sees_its_partitions_before_they_go_and_may_seek_those_that_come(rig, strategy):
    positions = {}

    def note(event, partitions):
        if event == "revoked":
            positions.update({partition: member.position(partition) for partition in partitions})
        elif not rig.read[member]:
            for partition in partitions:
                member.seek(partition, 1)

    settings = {"partition_assignment_strategy": [strategy]}
    rig.send(2)
    member = rig.member(listener=Listener(note), **settings)
    rig.poll_until(lambda: len(rig.read[member]) >= 4, member)
    assert {offset for *_, offset in rig.read[member]} == {1}
    newcomer = rig.member(**settings)
    rig.settle(member, newcomer)
    assert [positions[partition] for partition in newcomer.assignment()] == [2, 2]


@pytest.mark.parametrize(
    ("error", "raised_as"),
    [(ZeroDivisionError, errors.KafkaError), (KeyboardInterrupt, KeyboardInterrupt)],
)
def test_a_listener_that_raises_does_not_undo_the_hand_over(rig, error, raised_as):
    def fail_once(event, partitions):
        if len(listener.calls) == 2:
            raise error

    member = rig.member(listener=(listener := Listener(fail_once)))
    rig.settle(member)
    newcomer = rig.member()
    with pytest.raises(raised_as):
        rig.poll_until(lambda: False, member, newcomer)
    rig.settle(member, newcomer)


def test_an_async_listener_may_commit(rig):
    class Async(AsyncConsumerRebalanceListener):
        async def on_partitions_assigned(self, assigned):
            await member.commit_async({rig.partitions[1]: OffsetAndMetadata(0)})

        async def on_partitions_revoked(self, revoked):
            member.commit({rig.partitions[0]: OffsetAndMetadata(1)})

    with rig.member(listener=Async(), enable_auto_commit=False) as member:
        rig.settle(member)
    assert rig.committed() == {rig.partitions[0]: 1, rig.partitions[1]: 0}


def test_a_pattern_and_a_topic_that_grows(rig):
    member = rig.member(topics=[], metadata_max_age_ms=300)
    member.subscribe(pattern=re.escape(rig.topic))
    rig.poll_until(lambda: len(member.assignment()) == 4, member, timeout_ms=0)
    before = generation(member)
    rig.broker.grow_topic(rig.topic, 6)
    rig.poll_until(lambda: len(member.assignment()) == 6, member, timeout_ms=0)
    assert generation(member) == before + 1
    rig.broker.create_topic(1, name=f"{rig.topic}-too")
    rig.poll_until(lambda: len(member.assignment()) == 7, member, timeout_ms=0)
    assert member.subscription() == {rig.topic, f"{rig.topic}-too"}


def test_it_subscribes_again_after_unsubscribing(rig):
    member = rig.member()
    rig.send()
    rig.read_everything(member)
    member.unsubscribe()
    assert (member.poll(10), member.subscription(), rig.state()) == ({}, None, "Empty")
    rig.send()
    member.subscribe([rig.topic])
    rig.read_everything(member)
    assert rig.all_read() == sorted(rig.sent)


@pytest.mark.parametrize(
    ("settings", "by_hand"), [({}, True), ({"group_id": None}, True), ({"group_id": None}, False)]
)
def test_reading_without_a_group_assignment(rig, settings, by_hand):
    member = rig.member(topics=[] if by_hand else None, **settings)
    if by_hand:
        member.assign(rig.partitions[:3])
        member.assign(rig.partitions)
        assert member.assignment() == set(rig.partitions)
    rig.send()
    rig.read_everything(member)
    member.close()
    assert rig.committed() == ({} if settings else dict.fromkeys(rig.partitions, 1))


@pytest.mark.parametrize("loop", ["poll", "iterator", "run"])
def test_a_record_that_cannot_be_deserialized_is_named_and_can_be_passed_alone(rig, loop):
    partition, seen = rig.partitions[0], []
    with KafkaProducer(bootstrap_servers=rig.broker.bootstrap, linger_ms=60_000) as one_batch:
        for offset in range(10):
            one_batch.send(rig.topic, b"{secret" if offset == 2 else b"%d" % offset, partition=0)
        one_batch.flush()
    member = rig.member(value_deserializer=JsonSerializer())

    def read_to_the_end():
        while 9 not in seen:
            if loop == "poll":
                seen.extend(record.value for record in member.poll(100).get(partition, ()))
            elif loop == "iterator":
                seen.append(next(member).value)
            else:
                member.run_once(lambda record: seen.append(record.value))

    for _ in range(2):
        with pytest.raises(
            json.JSONDecodeError, match=f"offset 2 of partition 0 of topic {rig.topic}"
        ) as raised:
            read_to_the_end()
        assert member.position(partition) == 2
    member.seek(partition, raised.value.record_position.offset + 1)
    read_to_the_end()
    assert seen == [0, 1, *range(3, 10)]


def test_a_deserializer_that_failed_in_passing_is_asked_again(rig):
    class Flaky(JsonSerializer):
        def deserialize(self, topic, headers, data):
            if failures:
                raise failures.pop()
            return data

    failures = [TimeoutError()]
    rig.send()
    member = rig.member(value_deserializer=Flaky())
    with pytest.raises(TimeoutError):
        rig.read_everything(member)
    rig.read_everything(member)
    assert rig.all_read() == rig.sent


def test_a_handlers_error_does_not_fail_a_consumer_with_partitions_of_its_own_choice(rig):
    rig.send()
    member = rig.member(topics=[])
    member.assign(rig.partitions)
    with pytest.raises(ZeroDivisionError):
        member.run(lambda record: 1 / 0)
    assert member.status().state == "stable"


def test_a_last_commit_that_is_refused_is_logged(rig, caplog):
    member = rig.member()
    rig.send()
    rig.read_everything(member)
    commits = rig.hold(member, messages.CommitOffsets)
    closing = threading.Thread(target=member.close)
    closing.start()
    request = wait_until(lambda: commits.requests)[0]
    monitor, refusal = member._runtime._monitor, errors.GroupAuthorizationFailedError()
    monitor.change(lambda now: monitor.machine.receive(request, refusal, now))
    closing.join()
    assert "GroupAuthorizationFailedError" in caplog.text
