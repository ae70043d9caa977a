"""`GroupConsumer` under KIP-848, on a real broker."""

from collections import Counter, defaultdict

import pytest
from confluent_kafka import KafkaException
from kafka import KafkaProducer, OffsetAndMetadata, TopicPartition, errors

from assignors import RangeAssignor
from tests.consumer.protocols import ProtocolRig, either_client
from tests.consumer.support import Handler, Listener, Rig, every_delivery, field, stop
from tests.support.proxy import Proxy


@every_delivery
@either_client
def test_each_guarantee_holds_through_a_join_and_a_leave(broker, client, delivery, how):
    with ProtocolRig(broker, "consumer", client) as rig:
        handler = Handler(seconds=0.002)
        first = rig.start(handler, **how)
        rig.wait_for_shares(first)
        rig.send(60)
        second = rig.start(handler, concurrency=3, **how)
        rig.wait_for_shares(first, second)
        rig.send(20)
        first.hand_over()
        rig.wait_for_shares(second)
        rig.wait(lambda: len(handler.seen) >= len(rig.sent))
        stop(second)
        assert Counter(handler.seen) == Counter(rig.sent)
        offsets = defaultdict(list)
        for _, partition, offset in handler.seen:
            offsets[partition].append(offset)
        assert all(each == sorted(each) for each in offsets.values())


def test_a_listener_hears_only_of_what_moves_and_the_status_has_the_epoch(broker):
    with ProtocolRig(broker, "consumer") as rig:
        listener, first = Listener(), rig.consumer(group_remote_assignor="range")
        first.subscribe([rig.topic], listener=listener)
        rig.wait_for_shares(rig.start(Handler(), first))
        second = rig.start(Handler(), rig.consumer(group_remote_assignor="range"))
        rig.wait_for_shares(first, second)
        calls = [call for call in listener.calls if call[1]]
        assert calls == [("assigned", set(rig.partitions)), ("revoked", second.assignment())]
        assert {each.partition for each in second.assignment()} in ({0, 1, 2}, {3, 4, 5})
        status = first.status()
        assert status.generation == first.group_metadata().generation_id > 1
        assert status.last_rebalance.given_up == second.assignment()


def test_a_transaction_commits_offsets_under_its_group_metadata(broker):
    with ProtocolRig(broker, "consumer", partitions=1) as rig:
        consumer = rig.consumer(enable_auto_commit=False)
        rig.send(3)
        rig.read_everything(consumer)
        producer = KafkaProducer(bootstrap_servers=broker.bootstrap, transactional_id=rig.group)
        rig.callback(producer.close)
        producer.init_transactions()
        producer.begin_transaction()
        offsets = {rig.partitions[0]: OffsetAndMetadata(3, "", -1)}
        producer.send_offsets_to_transaction(offsets, consumer.group_metadata())
        producer.commit_transaction()
        rig.wait_until_committed()


@either_client
def test_a_pattern_follows_topics_that_come_grow_and_are_made_again(broker, client):
    with ProtocolRig(broker, "consumer", client, partitions=1, heartbeat_ms=500) as rig:
        setting = (
            "topic_metadata_refresh_interval_ms" if client == "confluent" else "metadata_max_age_ms"
        )
        refresh = {setting: 300}
        consumer, name = rig.consumer(**refresh), f"{rig.topic}-later"
        pattern = f"^{rig.topic}-.*"
        consumer.unsubscribe()
        if client == "confluent":
            consumer.subscribe([pattern])
        else:
            consumer.subscribe(pattern=pattern)
        values = []
        rig.start(lambda record: values.append(field(record, "value")), consumer)

        def is_read(value, partition):
            rig.new_producer()
            rig.send(1, [TopicPartition(name, partition)], value)
            rig.wait(lambda: value in values)

        rig.wait(lambda: consumer.status().state == "stable")
        broker.create_topic(1, name=name)
        is_read(b"new", 0)
        broker.grow_topic(name, 2)
        is_read(b"grown", 1)
        broker.delete_topic(name)
        broker.create_topic(1, name=name)
        is_read(b"again", 0)
        assert values == [b"new", b"grown", b"again"]


def test_lost_replies_cost_neither_an_assignment_nor_a_record(broker):
    with Proxy(broker) as proxy, ProtocolRig(broker, "consumer", heartbeat_ms=500) as rig:
        handler = Handler()
        proxy.hang_up_on("ConsumerGroupHeartbeat")
        settings = {"bootstrap_servers": proxy.bootstrap, "group_instance_id": "a"}
        first = rig.start(handler, rig.consumer(**settings))
        rig.wait_for_shares(first)
        rig.send(5)
        proxy.hang_up_on("ConsumerGroupHeartbeat", times=2)
        proxy.fail_replies("OffsetCommit", errors.StaleMemberEpochError, times=2)
        rig.wait_for_shares(first, rig.start(handler))
        rig.wait_until_committed()
        assert Counter(handler.seen) == Counter(rig.sent)


def test_a_static_member_that_restarts_after_a_crash_waits_for_its_place(broker, caplog):
    timers = {"heartbeat_ms": 300, "session_ms": 2_000}
    with Proxy(broker) as proxy, ProtocolRig(broker, "consumer", **timers) as rig:
        crashing = rig.consumer(bootstrap_servers=proxy.bootstrap, group_instance_id="a")
        rig.wait_for_shares(rig.start(Handler(), crashing))
        proxy.freeze()
        rig.wait_for_shares(rig.start(Handler(), rig.consumer(group_instance_id="a")))
        crashing.stop()
        proxy.thaw()
        assert "has the instance id 'a'" in caplog.text


@either_client
def test_a_strategy_is_refused_with_the_reason(broker, client):
    with Rig(broker, 1, client) as rig, pytest.raises(Exception, match="the broker assigns"):
        rig.consumer(assignors=[RangeAssignor], group_protocol="consumer")


@either_client
def test_an_older_broker_is_named_as_the_cause(old_broker, client):
    with Rig(old_broker, 1, client) as rig:
        consumer = rig.consumer(assignors=None, group_protocol="consumer")
        with pytest.raises((errors.UnsupportedVersionError, KafkaException), match=r"Kafka 4\.0"):
            consumer.run(Handler())
