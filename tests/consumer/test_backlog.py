"""Slow handlers and long backlogs, with either client."""

import os
import socket
import struct
import sys
import time
from contextlib import suppress

import pytest
from confluent_kafka import KafkaError, KafkaException

from assignors import HandlerTimeoutError, IdModAssignor
from assignors.delivery import fetch_buffer
from tests.consumer.support import Handler, Rig, place, stop

SHORT_POLL_INTERVAL = {"max_poll_interval_ms": 3000, "session_timeout_ms": 3000}


@pytest.mark.parametrize("delivery", ["at-least-once", "at-most-once"])
def test_a_backlog_that_takes_longer_than_the_poll_interval_is_handled_once(group, delivery):
    group.send(100, group.partitions[:1])
    handler = Handler(seconds=0.05)
    group.start(handler, group.consumer(**SHORT_POLL_INTERVAL), delivery=delivery)
    group.wait(lambda: len(handler.seen) >= 100)
    assert handler.seen == group.sent


@pytest.mark.parametrize("concurrency", [1, 2])
def test_one_call_that_outlasts_the_poll_interval_is_reported_and_others_take_over(
    group, concurrency
):
    released, relief = group.gate(), Handler()
    (sent,) = group.send(1, group.partitions[:1])
    stuck = group.consumer(**SHORT_POLL_INTERVAL)
    group.start(Handler(lambda *_: released.wait()), stuck, concurrency=concurrency)
    group.members.remove(stuck)
    group.wait(lambda: stuck.status().state == "stuck")
    group.start(relief)
    group.wait(lambda: relief.seen == [sent])
    if concurrency == 1:
        released.set()
    error = stuck.outcome.exception(60)
    assert error.record_position == sent
    assert f"offset 0 of partition 0 of topic {group.topic}" in str(error)
    if group.client == "confluent":
        assert (type(error), error.args[0].code()) == (
            KafkaException,
            KafkaError._MAX_POLL_EXCEEDED,
        )
    else:
        assert type(error) is HandlerTimeoutError


@pytest.mark.parametrize("in_hand", [0, 1], ids=["stays", "moves"])
def test_only_a_partition_that_moves_waits_and_only_for_its_record_in_hand(group, in_hand):
    """Partitions 1 and 3 go to the newcomer, while the first member's handler stands still."""
    released, newcomer = group.gate(), Handler()
    group.send(3, [group.partitions[in_hand]])
    busy = Handler(lambda *_: released.wait())
    group.start(busy, group.consumer(assignors=[IdModAssignor(slot=0, slots=2)]))
    group.wait(lambda: busy.seen)
    waiting = group.send(3, [group.partitions[3]])
    second = group.start(newcomer, group.consumer(assignors=[IdModAssignor(slot=1, slots=2)]))
    group.wait(lambda: newcomer.seen == waiting)
    assert (group.partitions[1] in second.status().partitions) == (in_hand == 0)
    released.set()
    group.wait_until_committed()
    assert sorted(busy.seen + newcomer.seen) == sorted(group.sent)
    assert len(busy.seen) == (1 if in_hand else 3)


def test_what_is_finished_is_committed_while_the_next_record_is_in_hand(group):
    """So a SIGKILL repeats that record, and not the whole batch."""
    released = group.gate()
    group.send(50, group.partitions[:1])
    group.start(Handler(lambda _, count: count == 31 and released.wait()))
    group.wait(lambda: group.committed().get(group.partitions[0]) == 30)


def test_at_most_once_commits_about_a_second_ahead(group):
    group.send(200)
    ahead = []
    handler = Handler(lambda _, count: ahead.append(sum(group.committed().values()) - count), 0.1)
    consumer = group.start(handler, delivery="at-most-once")
    group.wait(lambda: len(ahead) > 20)
    stop(consumer)
    assert min(ahead) >= 0 and max(ahead) <= 15  # A second's work is at most ten.
    assert sum(group.committed().values()) == len(handler.seen)


@pytest.mark.parametrize("client", ["kafka-python", "confluent"])
def test_every_partition_gets_a_turn_long_before_another_is_drained(broker, client):
    with Rig(broker, 6, client) as group:
        group.send(2000)
        handler = Handler(seconds=0.02)
        group.start(handler)
        group.wait(lambda: len({number for _, number, _ in handler.seen}) == 6)
        assert len(handler.seen) < 200


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's TCP statistics")
def test_a_backlog_crosses_the_network_once(group):
    group.send(600, group.partitions[:1], os.urandom(10_000))
    handler, before = Handler(seconds=0.002), bytes_received()
    consumer = group.start(handler)
    group.wait(lambda: len(handler.seen) == 600)
    assert 6e6 < bytes_received() - before < 8e6
    stop(consumer)


def bytes_received():
    """On this process's open TCP connections, as Linux counts them."""
    total = 0
    for descriptor in os.listdir("/proc/self/fd"):  # noqa: PTH208
        with (
            suppress(OSError),
            socket.fromfd(int(descriptor), socket.AF_INET, socket.SOCK_STREAM) as each,
        ):
            total += struct.unpack_from(
                "Q", each.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 136), 128
            )[0]
    return total


def test_a_full_partition_does_not_keep_another_waiting(group, monkeypatch):
    monkeypatch.setattr(fetch_buffer, "PARTITION_RECORDS", 500)
    released = group.gate()
    group.send(6000, group.partitions[:1])
    handler = Handler(lambda record, _: handler.seen[-1][1] == 0 and released.wait())
    consumer = group.start(handler, concurrency=2)
    group.wait(lambda: handler.seen)
    time.sleep(0.5)
    (late,) = group.send(1, group.partitions[1:2])
    group.wait(lambda: late in handler.seen)
    assert consumer._runtime._machine.totals.records < 3000
    group.wait(lambda: consumer.status().lag == 6000)
    released.set()
    group.wait_until_committed()
    assert sorted(handler.seen) == sorted(group.sent)


def test_a_stuck_partition_that_has_overfilled_the_buffer_gives_some_back(group, monkeypatch):
    monkeypatch.setattr(fetch_buffer, "BYTES", 50_000)
    released = group.gate()
    group.send(200, group.partitions[:1], bytes(10_000))
    handler = Handler(lambda record, _: place(record)[1] == 0 and released.wait())
    group.start(handler, concurrency=2)
    group.wait(lambda: handler.seen)
    (late,) = group.send(1, group.partitions[1:2])
    group.wait(lambda: late in handler.seen)
    released.set()
    group.wait_until_committed()
    assert sorted(handler.seen, key=lambda entry: entry[1]) == group.sent


def test_leaving_does_not_wait_for_a_rebalance_that_a_peer_holds_up(group):
    handler = Handler()
    idle, peer = group.start(handler), group.start(handler)
    group.wait_for_shares(idle, peer)
    group.hold(peer)
    group.start(handler)
    group.wait(lambda: idle.status().state == "rebalancing")
    group.send(2, idle.status().partitions)
    group.wait_until_committed()  # Delivery and commits go on during a join.
    stop(idle)
    idle.close()
    described = group.describe()
    assert (described["group_state"], len(described["members"])) == ("PreparingRebalance", 2)
