"""A member's own requests, through a network or to a broker that is slow, strict or faulty."""

import logging
import random
import threading
import time
from collections import Counter
from contextlib import closing, suppress

import confluent_kafka
import pytest
from kafka import TopicPartition, errors

from assignors import CooperativeStickyAssignor, confluent
from assignors.membership.factory import new_member
from assignors.network.connections import Connections, bootstrap_addresses
from assignors.network.messages import AssignorCall
from assignors.network.settings import MemberSettings
from assignors.network.wire import Wire
from tests.consumer.support import Handler, Rig, generation, stop
from tests.support.waiting import wait_until


def reading(rig, proxy, handler, **settings):
    """A member behind the proxy that has handled and committed its first records."""
    member = rig.start(handler, rig.consumer(bootstrap_servers=proxy.bootstrap, **settings))
    rig.send()
    rig.wait_until_committed()
    return member


def test_a_throttled_member_waits_and_stays_ready(rig, proxy, caplog):
    handler, states = Handler(), Counter()
    member = reading(rig, proxy, handler, heartbeat_interval_ms=200)
    first_generation, before = generation(member), proxy.requests()
    for api in "Heartbeat", "OffsetCommit":
        proxy.edit_replies(api, times=1_000, throttle_time_ms=700)
    began = time.monotonic()

    def has_been_throttled():
        states[member.status().state] += 1
        return (proxy.requests() - before)["Heartbeat"] >= 4

    rig.send()
    rig.wait(has_been_throttled)
    rig.wait_until_committed()
    sent = proxy.requests() - before
    assert sent["Heartbeat"] <= 2 + (time.monotonic() - began) / 0.7
    assert (set(states), generation(member), sent["FindCoordinator"]) == (
        {"stable"},
        first_generation,
        0,
    )
    assert not [each for each in caplog.records if "coordinator" in each.getMessage()]


@pytest.mark.slow
def test_under_a_brokers_own_quota_it_stays_ready_and_handles_everything(old_broker):
    with Rig(old_broker) as rig:
        old_broker.set_quota(rig.group, request_percentage=0.05)
        handler, states = Handler(), set()
        consumer = rig.consumer(client_id=rig.group, fetch_max_wait_ms=None)
        rig.wait_for_shares(rig.start(handler, consumer))
        route = consumer._runtime.member.route

        def has_been_throttled():
            rig.send()
            states.add(consumer.status().state)
            return route.throttled_until > began + 3

        began = time.monotonic()
        rig.wait(has_been_throttled)
        old_broker.set_quota(rig.group, request_percentage=None)
        rig.wait_until_committed()
        assert states == {"stable"} and sorted(handler.seen) == sorted(rig.sent)


def test_a_join_is_not_sent_down_a_connection_that_a_firewall_has_forgotten(rig, proxy):
    proxy.forget_idle(2.5)
    settings = {"bootstrap_servers": proxy.bootstrap, "heartbeat_interval_ms": 500}
    staying, leaving = (rig.start(Handler(), rig.consumer(**settings)) for _ in "ab")
    rig.wait_for_shares(staying, leaving)
    time.sleep(3)
    joins = proxy.requests()["JoinGroup"]
    leaving.close()
    rig.wait_for_shares(staying)
    assert proxy.requests()["JoinGroup"] <= joins + 1


def test_a_join_whose_reply_is_lost_is_sent_again(rig, proxy):
    settings = {"session_timeout_ms": 6_000, "heartbeat_interval_ms": 200}
    member = reading(rig, proxy, Handler(), **settings)
    member_id = member.group_metadata().member_id
    proxy.lose_replies("JoinGroup")
    rig.wait_for_shares(member, rig.start(Handler()))
    assert member.group_metadata().member_id == member_id


def test_it_backs_off_from_an_address_that_accepts_and_closes(rig, proxy, caplog):
    """The member alone, so that the reader's connections are not counted."""
    config = {"bootstrap_servers": proxy.bootstrap}
    settings = MemberSettings(group_id=rig.group, bootstrap_servers=bootstrap_addresses(config))
    member = new_member(settings, [CooperativeStickyAssignor], random.random)
    member.subscribe([rig.topic])
    member.join()

    def carry_requests():
        for request in member.step(time.monotonic()):
            if isinstance(request, AssignorCall):
                member.receive(request, request.function(), time.monotonic())
            else:
                connections.send(request)
        for request, outcome in connections.poll(0.01):
            member.receive(request, outcome, time.monotonic())

    caplog.set_level(logging.INFO)
    proxy.accept_and_close()
    with closing(Connections(config, Wire(settings))) as connections:
        wait_until(lambda: carry_requests() or "cannot reach the coordinator" in caplog.text)
        assert proxy.connections() <= 20
        assert sum(each.thread == threading.get_ident() for each in caplog.records) == 1
        proxy.heal()
        wait_until(lambda: carry_requests() or member.stable)


def test_an_unknown_server_error_to_any_request_is_tried_again(rig, proxy, caplog):
    apis = ["FindCoordinator", "SyncGroup", "Heartbeat", "OffsetFetch", "ListOffsets"]
    for api in *apis, "OffsetCommit":
        proxy.fail_replies(api, errors.UnknownError, times=2)
    handler = Handler()
    member = reading(rig, proxy, handler)
    rig.wait(lambda: min(proxy.requests()[api] for api in (*apis, "OffsetCommit")) > 2)
    stop(member)
    assert sorted(handler.seen) == sorted(rig.sent)
    assert caplog.text.count("will be sent again") == 1


def test_a_commit_to_a_group_that_is_not_found_means_removal(rig, proxy):
    member = reading(rig, proxy, Handler())
    before = member.group_metadata().member_id
    proxy.fail_replies("OffsetCommit", errors.GroupIdNotFoundError)
    rig.send()
    rig.wait(lambda: member.group_metadata().member_id not in ("", before))


@pytest.mark.parametrize("kafka", ["broker", "old_broker"])
def test_offsets_of_a_deleted_topic_are_never_committed_to_its_successor(broker, old_broker, kafka):
    with Rig({"broker": broker, "old_broker": old_broker}[kafka], partitions=1) as rig:
        consumer = rig.member(enable_auto_commit=False, metadata_max_age_ms=3_600_000)
        for _ in range(2):  # The second commit is by topic id, where the broker takes that.
            rig.send(5)
            rig.read_everything(consumer)
            consumer.commit()
        rig.send(5)
        rig.read_everything(consumer)
        consumer.pause(*rig.partitions)
        rig.broker.delete_topic(rig.topic)
        rig.broker.create_topic(1, name=rig.topic)
        time.sleep(1)  # For so long, the last check holds.
        with suppress(errors.UnknownTopicIdError):
            consumer.commit()
        assert rig.committed().get(TopicPartition(rig.topic, 0), 0) <= 0


def test_it_works_on_librdkafkas_mock_cluster():
    producer = confluent_kafka.Producer({"test.mock.num.brokers": 3, "log_level": 0})
    node = next(iter(producer.list_topics().brokers.values()))
    for number in range(10):
        producer.produce("orders", b"%d" % number)
    producer.flush()
    config = {"bootstrap.servers": f"{node.host}:{node.port}", "group.id": "billing"}
    consumer, read = confluent.GroupConsumer(config | {"auto.offset.reset": "earliest"}), []
    with closing(consumer):
        consumer.subscribe(["orders"])
        wait_until(lambda: read.extend(consumer.consume(10, 0.1)) or len(read) == 10)
        committed = consumer.commit(asynchronous=False)
    assert sum(max(each.offset, 0) for each in committed) == 10
