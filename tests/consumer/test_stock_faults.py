"""What a stock `KafkaConsumer` gets wrong on a real broker, each beside `GroupConsumer`.

When kafka-python mends one, its test here fails, and the docs must stop listing it.
"""

import threading

import pytest
from kafka import KafkaConsumer, TopicPartition
from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor as Theirs
from kafka.coordinator.assignors.range import RangePartitionAssignor
from kafka.errors import KafkaError
from kafka.serializer import JsonSerializer

from assignors import GroupConsumer
from tests.consumer.support import Listener, generation, joining
from tests.support.waiting import wait_until

EAGER = {"partition_assignment_strategy": [RangePartitionAssignor]}
COOPERATIVE = {"partition_assignment_strategy": [Theirs]}
both = pytest.mark.parametrize("kind", [KafkaConsumer, GroupConsumer])


@both
def test_a_join_that_ends_between_two_polls(rig, kind):
    """Stock throws it away. When it leads, its next join starts a rebalance, without end."""
    leader = rig.member(kind, **EAGER)
    rig.settle(leader)
    other = rig.member(**EAGER)
    rig.settle(leader, other)
    leader.subscribe([rig.topic], listener=(listener := Listener()))
    before = generation(leader)
    newcomer = rig.open_rebalance(leader, **EAGER)

    def rebalance_ended():
        if kind is GroupConsumer:
            return not joining(leader)
        # A follower that missed its sync would join again unpolled, and end the next one early.
        return leader._coordinator._join_task.is_done and not (joining(other) or joining(newcomer))

    for _ in range(3):
        rig.poll_until(rebalance_ended, other, newcomer)  # Meanwhile the leader is at work.
        rig.poll(leader, 100)

    assigned = [event for event, _ in listener.calls].count("assigned")
    expected = (0, 3) if kind is KafkaConsumer else (1, 1)
    assert (assigned, generation(leader) - before) == expected


@both
def test_a_subscription_change_whose_rebalance_outlasts_the_poll(rig, kind):
    """Stock forgets the rebalance, stops its heartbeats, is expelled, and reads on regardless."""
    extra = rig.broker.create_topic(1)
    other = rig.member(**EAGER)
    rig.settle(other)
    member = rig.member(kind, session_timeout_ms=4000 if kind is KafkaConsumer else 30_000, **EAGER)
    rig.settle(other, member)
    member.subscribe([rig.topic, extra])
    rig.poll_until(lambda: joining(member), member, timeout_ms=100)

    if kind is KafkaConsumer:
        rig.poll_until(lambda: other.assignment() == set(rig.partitions), other, member)
        rig.send(5)
        rig.poll_until(
            lambda: len(rig.read[other]) == 20 and len(rig.read[member]) == 10, *rig.members
        )
        assert set(rig.read[member]) < set(rig.read[other])
    else:
        rig.settle(member, other, partitions=[*rig.partitions, TopicPartition(extra, 0)])
        rig.send(5)
        rig.read_everything(member, other)
        assert rig.all_read() == sorted(rig.sent)


@both
def test_reading_during_a_cooperative_rebalance(rig, kind):
    member, idle = rig.member(kind, **COOPERATIVE), rig.member(**COOPERATIVE)
    rig.settle(idle, member)
    rig.send()
    rig.read_everything(member, idle)
    rig.hold(idle)
    rig.open_rebalance(member, **COOPERATIVE)

    sent = set(rig.send(3, member.assignment()))
    if kind is KafkaConsumer:
        for _ in range(10):
            rig.poll(member, 100)
        assert not sent & set(rig.read[member])
    else:
        rig.poll_until(lambda: sent <= set(rig.read[member]), member)
    assert joining(member)


@both
def test_a_commit_from_the_rebalance_listener(rig, kind):
    def commit(event, partitions):
        if event == "revoked":
            member.commit()

    member = rig.member(kind, listener=Listener(commit), enable_auto_commit=False, **COOPERATIVE)
    rig.settle(member)
    rig.send(2)
    rig.read_everything(member)
    newcomer = rig.member(**COOPERATIVE)

    if kind is KafkaConsumer:
        rig.poll_until(lambda: rig.state() == "PreparingRebalance", newcomer)
        with pytest.raises(KafkaError, match="rebalance callback"):
            rig.settle(member, newcomer)
        assert rig.committed() == {}
        member.subscribe([rig.topic])  # Or closing would call the listener again.
    else:
        rig.settle(member, newcomer)
        assert rig.committed() == dict.fromkeys(rig.partitions, 2)


@both
def test_the_poll_after_a_deserializer_error(rig, kind):
    """Stock spins for ever, unless the record is skipped or its partition paused."""
    partition = rig.partitions[0]
    rig.send(1, [partition], b"{not json")
    member = rig.member(kind, topics=[], value_deserializer=JsonSerializer())
    member.assign([partition])
    with pytest.raises(ValueError):
        rig.read_everything(member)

    if kind is KafkaConsumer:
        polling = threading.Thread(target=member.poll, args=(1,))
        polling.start()
        polling.join(0.3)
        stuck = polling.is_alive()
        member.pause(partition)
        wait_until(lambda: not polling.is_alive())
        assert stuck
    else:
        with pytest.raises(ValueError):
            rig.read_everything(member)
        assert member.position(partition) == 0
