"""Only fetches stand between a record and its handler, and a member asks little else."""

import time

import pytest

from tests.consumer.support import CLIENTS, Handler, Rig, field
from tests.consumer.traffic import fill, keyed
from tests.support.broker import start_cluster
from tests.support.proxy import Proxy

NEVER = 3600
DEFAULT_FETCHES = {"fetch_max_wait_ms": None}


@pytest.fixture
def proxy(broker):
    """One address for everything, so that a client may use one connection for everything."""
    with Proxy(broker, bootstrap_apart=False) as running:
        yield running


def reading(rig, proxy, handler, **how):
    """A member behind the proxy that has handled a record of each partition, and committed."""
    member = rig.start(
        handler, rig.consumer(bootstrap_servers=proxy.bootstrap, **DEFAULT_FETCHES), **how
    )
    rig.send()
    rig.wait_until_committed()
    return member


@pytest.mark.parametrize("api", ["Metadata", "OffsetCommit", "ListOffsets"])
def test_a_quiet_topic_is_delivered_while_other_replies_do_not_come(group, proxy, api):
    reading(group, proxy, handler := Handler())
    proxy.delay_replies(api, NEVER)
    for _ in range(4):
        time.sleep(0.4)
        group.send()
        group.wait(lambda: len(handler.seen) == len(group.sent), timeout=20)
    proxy.heal()
    proxy.sever()


@pytest.mark.parametrize("api", ["Metadata", "OffsetCommit"])
def test_a_backlog_far_away_is_delivered_while_other_replies_do_not_come(group, proxy, api):
    """At a round trip of 300 ms. benchmarks/network.py gives the rate."""
    reading(group, proxy, handler := Handler())
    proxy.delay(0.15)
    proxy.delay_replies(api, NEVER)
    fill(group, keyed(30_000, 4, partitions=4))
    group.wait(lambda: len(handler.seen) == len(group.sent), timeout=25)
    assert sorted(handler.seen, key=lambda each: each[1]) == sorted(group.sent)
    proxy.heal()
    proxy.sever()


@pytest.mark.slow
@pytest.mark.java
def test_a_frozen_broker_that_neither_leads_nor_coordinates_delays_no_record():
    with start_cluster(3) as cluster:
        leader = cluster.coordinator()
        others = [node.address for node in cluster.nodes[1:] if node is not leader]
        for client in CLIENTS:
            with Proxy(cluster) as proxy, Rig(cluster, 1, client) as rig:
                cluster.reassign({rig.partitions[0]: [cluster.nodes.index(leader)]})
                rig.new_producer()
                delays = []

                def note(record, delays=delays):
                    delays.append(time.time() - float(field(record, "value") or time.time()))

                reading(rig, proxy, note)
                proxy.freeze(*others)
                for _ in range(40):
                    rig.send(value=b"%f" % time.time())
                    time.sleep(0.3)
                rig.wait(lambda delays=delays: len(delays) == 41)
                proxy.thaw()
                assert max(delays) < 4, client  # A request's timeout would be longer.


def other_requests(proxy):
    counts = proxy.requests()
    del counts["Fetch"], counts["Heartbeat"]
    return counts


@pytest.mark.parametrize(("records_a_second", "most"), [(7, 2.2), (0, 0.6)], ids=["busy", "idle"])
def test_requests_a_second_besides_fetches_and_heartbeats(group, proxy, records_a_second, most):
    reading(group, proxy, Handler())
    time.sleep(1 if records_a_second else 3)
    began, before = time.monotonic(), other_requests(proxy)
    while time.monotonic() < began + 6:
        group.send(bool(records_a_second), group.partitions[:1])
        time.sleep(1 / 7)
    asked = other_requests(proxy) - before
    # Each kind of request may fall on both ends of the window.
    assert asked.total() <= most * (time.monotonic() - began) + len(asked), asked
