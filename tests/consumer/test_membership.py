"""How a `GroupConsumer` of either client joins, leads and is refused."""

import logging
import time
from contextlib import closing
from functools import partial

import confluent_kafka
import pytest
from kafka.coordinator.assignors import cooperative_sticky
from kafka.coordinator.assignors.range import RangePartitionAssignor
from kafka.coordinator.assignors.sticky.sticky_assignor import StickyPartitionAssignor

import assignors
from assignors import (
    CooperativeStickyAssignor,
    IdModAssignor,
    InvalidAssignmentError,
    WeightedAssignor,
)
from assignors.network import messages
from assignors.network.admin import Admin
from assignors.protocol import wire
from tests.consumer.support import Handler, stop

STRATEGIES = [
    *(
        getattr(assignors, f"{name}Assignor")
        for name in ("Range", "RoundRobin", "Sticky", "IdMod", "Copartitioned")
    ),
    partial(WeightedAssignor, load="rate"),
    RangePartitionAssignor,
    StickyPartitionAssignor,
    cooperative_sticky.CooperativeStickyAssignor,
]


@pytest.mark.parametrize("strategy", STRATEGIES, ids=lambda each: each().name)
def test_any_assignor_hands_over_without_a_duplicate(group, strategy):
    group.send(40)
    handler = Handler(seconds=0.005)
    first = group.start(handler, group.consumer(assignors=[strategy()]))
    group.wait(lambda: handler.seen)
    group.wait_for_shares(first, group.start(handler, group.consumer(assignors=[strategy()])))
    group.send(5)
    group.wait_until_committed()
    assert sorted(handler.seen, key=lambda entry: entry[1]) == sorted(group.sent)


def test_the_assignor_learns_of_the_rack_and_of_a_loss(group):
    class Spy(CooperativeStickyAssignor):
        def metadata(self, topics):
            sent.append(subscription := super().metadata(topics))
            return subscription

    sent = []
    consumer = group.start(print, group.consumer(assignors=[Spy], client_rack="eu-1a"))
    group.wait_for_shares(consumer)
    before = consumer.status().generation
    group.expel(consumer)
    group.wait(lambda: consumer.status().generation > before)
    assert [(each.rack_id, len(each.owned_partitions)) for each in sent] == [("eu-1a", 0)] * 2


def test_nothing_is_delivered_once_the_session_may_have_ended(group):
    """As in a process that is cut off from its coordinator, but not from its partitions."""
    handler = Handler()
    consumer = group.start(handler, group.consumer(session_timeout_ms=2000))
    group.wait_for_shares(consumer)
    cut = group.hold(consumer, messages.Heartbeat, messages.Join, messages.CommitOffsets)
    group.wait(lambda: group.state() == "Empty")
    group.send()
    group.wait(lambda: consumer.status().lag == 4)
    assert (handler.seen, consumer.status().state) == ([], "disconnected")
    cut.release()
    group.wait(lambda: sorted(handler.seen) == group.sent)


def test_delivery_goes_on_in_a_rebalance_that_outlasts_the_session_timeout(group):
    handler = Handler()
    member, peer = group.start(handler, group.consumer(session_timeout_ms=3000)), group.start(print)
    group.wait_for_shares(member, peer)
    group.hold(peer)
    group.start(print)
    group.wait(lambda: member.status().state == "rebalancing")
    time.sleep(3.2)
    sent = group.send(1, member.status().partitions)
    group.wait(lambda: sorted(handler.seen) == sorted(sent))
    assert member.status().state == "rebalancing"


def test_a_fenced_static_member_stops_with_an_error(group):
    first = group.start(print, group.consumer(group_instance_id="pod-0"))
    group.wait_for_shares(first)
    group.members.remove(first)
    group.wait_for_shares(group.start(print, group.consumer(group_instance_id="pod-0")))
    assert "instance id 'pod-0'" in str(first.outcome.exception(60))
    assert first.status().state == "failed"


@pytest.mark.parametrize(
    ("before", "after", "rebalances"),
    [
        (IdModAssignor(slot=1, slots=3), IdModAssignor(slot=1, slots=3), False),
        (WeightedAssignor(weight=2), WeightedAssignor(weight=2), False),
        (assignors.StickyAssignor, assignors.StickyAssignor, False),
        (IdModAssignor(slot=1, slots=3), IdModAssignor(slot=2, slots=3), True),
        (WeightedAssignor(weight=2), WeightedAssignor(weight=3), True),
        (CooperativeStickyAssignor(rack="a"), CooperativeStickyAssignor(rack="b"), True),
        (assignors.RangeAssignor, "one more topic", True),
    ],
)
def test_a_static_member_rebalances_only_if_it_returns_changed(rig, before, after, rebalances):
    def start(name, assignor, topics=None):
        return rig.start(print, rig.consumer(topics, [assignor], group_instance_id=name))

    leader = start("pod-0", before if isinstance(before, type) else type(before))
    rig.wait_for_shares(leader)
    old = start("pod-1", before)
    rig.wait_for_shares(leader, old)
    generation = leader.status().generation
    stop(old)
    old.close()
    if isinstance(after, str):
        rig.partitions.append((topic := rig.broker.create_topic(1), 0))
        new = start("pod-1", before, [rig.topic, topic])
    else:
        new = start("pod-1", after)
    rig.wait_for_shares(leader, new)
    assert (new.status().generation > generation) == rebalances


def test_a_static_leader_notices_a_topic_that_grew_while_it_was_away(rig):
    old = rig.start(print, rig.consumer(group_instance_id="pod-0"))
    rig.wait_for_shares(old)
    stop(old)
    old.close()
    rig.broker.grow_topic(rig.topic, 5)
    rig.partitions.append((rig.topic, 4))
    rig.wait_for_shares(rig.start(print, rig.consumer(group_instance_id="pod-0")))


def test_the_leader_outlives_subscriptions_that_make_no_sense(rig):
    if rig.broker.version in ("2.8", "3.9"):
        pytest.skip("this release's own coordinator fails on them")

    def sending(subscription):
        class Odd(CooperativeStickyAssignor):
            def metadata(self, topics):
                return subscription

        return rig.start(print, rig.consumer(assignors=[Odd]))

    version, null = wire.integer(0, 2), wire.integer(-1)
    leader = rig.start(print)
    rig.wait_for_shares(leader)
    sending(b"")
    sending(version + wire.integer(2**31 - 1))
    sending(version + null + null)
    sending(version + wire.integer(1) + wire.integer(-1, 2) + null)
    sending(version + wire.integer(1) + wire.integer(1, 2) + b"\xff" + null)
    names = wire.integer(2) + wire.string("no spaces!") + wire.string(rig.topic)
    misspelt = sending(version + names + null)

    def all_have_joined():
        group = admin.describe([rig.group], consumer_protocol=False)[rig.group]
        return (group.group_state, len(group.members)) == ("Stable", 7)

    # kafka-python's admin client raises on these subscriptions.
    with closing(Admin({"bootstrap_servers": rig.broker.bootstrap}, timeout=60)) as admin:
        rig.wait(all_have_joined)
    rig.wait_for_shares(leader, misspelt)


def test_a_plan_with_two_owners_is_never_sent_and_one_with_none_is_logged(rig, caplog):
    class FirstOnly(assignors.EagerAssignor):
        name = "first-only"

        def plan(self, group):
            return {member.id: {rig.topic: [0]} for member in group.members}

    leader = rig.start(print, rig.consumer(assignors=[FirstOnly]))
    rig.wait(lambda: leader.status().partitions)
    assert f"gives nobody {rig.topic}-1" in caplog.text
    rig.members.remove(leader)
    follower = rig.start(print, rig.consumer(assignors=[FirstOnly]))
    assert isinstance(leader.outcome.exception(60), InvalidAssignmentError)
    rig.wait(lambda: follower.status().partitions)  # It leads now.


def test_a_bug_in_the_membership_thread_is_raised(group):
    consumer = group.consumer()
    consumer._runtime.member.metadata.learn = lambda *_: consumer.no_such_attribute
    with pytest.raises(RuntimeError) as raised:
        consumer.run(print)
    assert isinstance(raised.value.__cause__, AttributeError)
    assert consumer.status().state == "failed"


@pytest.mark.parametrize(
    "strategy", [IdModAssignor, assignors.CopartitionedAssignor, CooperativeStickyAssignor]
)
def test_a_group_that_the_broker_assigns_for(group, strategy, caplog):
    """A member of the consumer protocol (KIP-848) converts the group."""
    if not group.broker.is_at_least("4.0"):
        pytest.skip("the consumer protocol came with Kafka 4.0")
    handler = Handler()
    ours = group.start(handler, group.consumer(assignors=[strategy]))
    group.send()
    group.wait_until_committed()
    where = {"bootstrap.servers": group.broker.bootstrap, "group.id": group.group}
    newcomer = group.enter_context(confluent_kafka.Consumer(where | {"group.protocol": "consumer"}))
    newcomer.subscribe([group.topic])
    if strategy is CooperativeStickyAssignor:
        group.wait(lambda: (newcomer.poll(0), len(ours.status().partitions) == 2)[1])
        sent = group.send(1, ours.status().partitions)
        group.wait(lambda: set(sent) <= set(handler.seen))
        assert caplog.text.count("the broker assigns") == 1
    else:
        assert f"ignores '{strategy.name}'" in str(ours.outcome.exception(60))
        assert len(handler.seen) == 4


def test_each_rebalance_is_one_line_and_is_in_the_status(group, caplog):
    caplog.set_level(logging.INFO, "assignors")
    first = group.start(print)
    group.wait_for_shares(first)
    status = first.status()
    (line,) = (each.message for each in caplog.records if each.name == "assignors.consumer")
    assert f"because this member is joining; gained {group.topic}[0,1,2,3], gave up nothing" in line
    assert (status.ready, status.generation) == (True, 1)
    assert status.last_rebalance.gained == set(group.partitions)
    assert abs(status.last_rebalance.at - time.time()) < 60
