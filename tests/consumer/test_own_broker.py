"""What needs a broker of its own: a log that is cut, a standby cluster, and low limits."""

import logging
import os
import struct
import time
from collections import Counter
from contextlib import ExitStack

import pytest
from kafka.structs import OffsetAndMetadata

from assignors import Retry
from tests.consumer.support import CLIENTS, Handler, Rig, field, stop
from tests.consumer.traffic import assigned, fill, keyed
from tests.support.broker import start_cluster
from tests.support.proxy import Proxy

pytestmark = pytest.mark.java
each_client = pytest.mark.parametrize("client", CLIENTS)
BY_KEY = {"concurrency": 4, "order_by": "key", "retry": Retry(max_backoff=0.2)}


@pytest.fixture(scope="module")
def private():
    with start_cluster(settings={"offset.metadata.max.bytes": 256}) as cluster:
        yield cluster


def cut_log(node, partition, end):
    """Drop the records from offset `end` on, while the broker is down. A batch must begin there."""
    segment = node.properties["log.dirs"] / f"{partition.topic}-{partition.partition}"
    segment /= f"{0:020}.log"
    data, start = segment.read_bytes(), 0
    while (batch := struct.unpack_from(">qi", data, start))[0] != end:
        start += 12 + batch[1]
    os.truncate(segment, start)


def numbered(name, numbers):
    return [(0, b"%d" % number, b"%s %d" % (name, number)) for number in numbers]


def values(records):
    return {value for *_, value in records}


def cut_ahead_of_a_slow_handler(rig, proxy, written_since=0):
    """Each story yields where to cut its log and what to write then, and goes on after that."""
    fill(rig, kept := numbered(b"old", range(5000)))
    fill(rig, numbered(b"lost", range(10)))
    handled, fast = [], rig.gate()

    def handle(record):
        handled.append(field(record, "value"))
        fast.wait(0.1)

    consumer = rig.consumer(bootstrap_servers=proxy.bootstrap, reconnect_backoff_max_ms=200)
    rig.start(handle, consumer)
    rig.wait(lambda: len(handled) > 5)
    yield 5000, (new := numbered(b"new", range(written_since)))
    fast.set()
    rig.wait(lambda: rig.committed()[rig.partitions[0]] >= 5000)
    fill(rig, last := numbered(b"last", range(1)))
    rig.wait(lambda: values(last) <= set(handled))
    assert len(values(kept + new) - set(handled)) == 0


def cut_and_half_filled_again(rig, proxy):
    """The log now ends before the position, but the new records begin before that end."""
    return cut_ahead_of_a_slow_handler(rig, proxy, written_since=5)


def cut_below_what_a_commit_lists_as_done(rig, proxy):
    fill(rig, numbered(b"old", range(500)))
    fill(rig, numbered(b"lost", range(500, 1000)))
    handled = []

    def fail_at_five(record):
        assert field(record, "offset") != 5
        handled.append(record)

    first = rig.start(fail_at_five, **BY_KEY)
    rig.wait(lambda: len(handled) == 999)
    stop(first)
    first.close()
    yield 500, (new := numbered(b"new", range(600)))
    rig.start(lambda record: handled.append(field(record, "value")), **BY_KEY)
    rig.wait(lambda: rig.committed() == {rig.partitions[0]: 1100})
    assert len((values(new) | {b"old 5"}) - set(handled[999:])) == 0


CUTS = [
    cut_ahead_of_a_slow_handler,
    cut_and_half_filled_again,
    cut_below_what_a_commit_lists_as_done,
]


@pytest.fixture(scope="module")
def after_a_cut(private):
    """One restart serves every story."""
    (node,) = private.nodes
    with Proxy(private) as proxy, ExitStack() as stack:
        stories, cuts = {}, []
        for story in CUTS:
            for client in CLIENTS:
                rig = stack.enter_context(Rig(private, 1, client))
                stories[story, client] = story(rig, proxy)
                cuts.append((rig, *next(stories[story, client])))
        proxy.accept_and_close()  # Until the logs have their new records.
        node.kill()
        for rig, end, _ in cuts:
            cut_log(node, rig.partitions[0], end)
        node.start()
        private.wait_until_serving()
        for rig, _, records in cuts:
            fill(rig, records)
        proxy.heal()
        time.sleep(5)  # For the clients to find the cuts, while their buffers are full.
        yield stories


@each_client
@pytest.mark.parametrize("story", CUTS)
def test_all_that_is_left_of_a_log_is_handled(private, after_a_cut, story, client):
    if story is cut_below_what_a_commit_lists_as_done and not private.is_at_least("4.0"):
        pytest.skip("a lone broker keeps its leader epoch through a crash, and so hides this cut")
    next(after_a_cut[story, client], None)


@each_client
def test_a_standby_cluster_is_read_from_its_own_commit(broker, proxy, private, client):
    with Rig(broker, 1, client) as rig, Rig(private, 1, client) as standby:
        standby.topic = private.create_topic(1, name=rig.topic)
        fill(rig, keyed(1000, 1))
        fill(standby, keyed(1005, 1))
        with private.admin() as admin:
            mirrored = {rig.partitions[0]: OffsetAndMetadata(1000, "", -1)}
            admin.alter_group_offsets(rig.group, mirrored)
        rig.start(handler := Handler(), assigned(rig, bootstrap_servers=proxy.bootstrap))
        rig.wait_until_committed()
        proxy.switch_to(private)
        standby.group = rig.group
        rig.wait(lambda: standby.committed() == {rig.partitions[0]: 1005})
        assert handler.offsets[:1000] == list(range(1000))
        # What is fetched before the change of cluster is noticed comes again.
        assert set(handler.offsets[1000:]) == set(range(1000, 1005))


@each_client
def test_a_low_limit_on_commit_metadata_narrows_the_window(private, client, caplog):
    """600 unfinished records cannot be listed in 256 characters."""
    with Rig(private, 1, client) as rig:
        fill(rig, keyed(1200, 2))
        handled, mended = Counter(), rig.gate()

        def handle(record):
            assert field(record, "key") != b"0" or mended.is_set()
            handled[field(record, "offset")] += 1

        def warnings():
            ours = [each for each in caplog.records if each.levelno >= logging.WARNING]
            return [each.message for each in ours if "metadata" in each.message.lower()]

        first = rig.start(handle, **BY_KEY)
        rig.wait(warnings)
        stop(first)
        first.close()
        assert len(warnings()) == 1

        # Its successor meets the same limit, and goes on from what could be committed.
        before = handled.total()
        second = rig.start(handle, **BY_KEY)
        rig.wait(lambda: len(warnings()) > 1 or second.status().lag)
        mended.set()
        rig.wait_until_committed()
        assert sorted(handled) == list(range(1200))
        assert handled.total() - 1200 < before


@pytest.mark.slow
def test_an_idle_partitions_commit_does_not_expire_under_assign():
    settings = {"offsets.retention.minutes": 1, "offsets.retention.check.interval.ms": 500}
    with start_cluster(settings=settings) as cluster, ExitStack() as stack:
        *rigs, unattended = [
            stack.enter_context(Rig(cluster, 1, c)) for c in [*CLIENTS, CLIENTS[0]]
        ]
        for rig in [*rigs, unattended]:
            rig.send(3)
            rig.start(Handler(), assigned(rig))
            rig.wait_until_committed()
        stop(*unattended.members)
        unattended.members[0].close()
        unattended.wait(lambda: not unattended.committed(), timeout=120)
        time.sleep(2)
        assert [rig.committed() for rig in rigs] == [{rig.partitions[0]: 3} for rig in rigs]
