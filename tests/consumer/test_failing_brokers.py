"""Brokers that die, freeze and hand over, with both clients in each group."""

import logging
import time
from contextlib import ExitStack

import pytest
import sqlalchemy as sa
from kafka import TopicPartition

from assignors import CooperativeStickyAssignor
from assignors.sql import ProcessedRecords
from tests.consumer.support import CLIENTS, Handler, Rig, stop
from tests.support.broker import start_cluster, start_replicated_cluster
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.java, pytest.mark.timeout(600)]
SESSION = 18


def test_three_brokers(tmp_path, caplog):
    """One cluster serves every story, since it is slow to start."""
    racks = lambda node: {"broker.rack": f"rack-{node['node.id']}"}  # noqa: E731
    with start_replicated_cluster(racks) as cluster:
        leaders_move_under_a_backlog(cluster, tmp_path)
        replicas_move_to_other_racks(cluster)
        the_coordinator_freezes_during_a_join(cluster)
        the_coordinator_is_killed(cluster, caplog)


def leaders_move_under_a_backlog(cluster, folder):
    with Rig(cluster, 1, replicas=3) as rig:
        runs = []
        for rig.client in CLIENTS:
            engine = sa.create_engine(f"sqlite:///{folder}/{rig.client}.db")
            marks = ProcessedRecords(engine, records_per_transaction=100)
            for how in (
                {"delivery": "at-most-once"},
                {"delivery": "effectively-once", "processed": marks},
            ):
                runs.append(handler := Handler(seconds=0.02))
                rig.start(handler, rig.consumer(group_id=f"{rig.group}-{len(runs)}"), **how)
        for leader in (1, 2, 3):
            rig.send(20)
            cluster.reassign(
                {rig.partitions[0]: sorted((1, 2, 3), key=lambda node: node != leader)}
            )
        rig.send(3)
        rig.wait(lambda: all(rig.sent[-1] in handler.seen for handler in runs))
        assert all(handler.seen == rig.sent for handler in runs)


def replicas_move_to_other_racks(cluster):
    with Rig(cluster, 2) as rig:
        members = [
            rig.start(print, rig.consumer(assignors=[CooperativeStickyAssignor(rack=f"rack-{n}")]))
            for n in (1, 2)
        ]
        for order in (rig.partitions, rig.partitions[::-1]):
            cluster.reassign({TopicPartition(*name): [node] for node, name in enumerate(order, 1)})
            local = [[name] for name in order]
            rig.wait(lambda local=local: [[*m.status().partitions] for m in members] == local)


def both_clients(rig, handler):
    members = []
    for rig.client in CLIENTS:
        members.append(rig.start(handler, rig.consumer(session_timeout_ms=SESSION * 1000)))
    rig.wait_for_shares(*members)
    return members


def the_coordinator_freezes_during_a_join(cluster):
    with Rig(cluster, 3, replicas=3) as rig, ExitStack() as thaw:
        frozen = cluster.coordinator()
        # Only membership is under test: the clients take their own time over a frozen leader.
        others = [number for number in (1, 2, 3) if cluster.nodes[number] is not frozen]
        cluster.reassign(dict.fromkeys(rig.partitions, others))
        members = both_clients(rig, handler := Handler())
        rig.send()
        joins = rig.hold(members[0])
        members.append(rig.start(handler, rig.consumer(session_timeout_ms=SESSION * 1000)))
        rig.wait(lambda: joins.requests and members[1].status().state == "rebalancing")
        frozen.freeze()
        thaw.callback(frozen.thaw)
        joins.release()
        # All three are in one generation again, while the old coordinator is still frozen.
        rig.wait_for_shares(*members)
        thaw.close()
        rig.send()
        rig.wait(lambda: set(handler.seen) == set(rig.sent))
        assert len(handler.seen) == len(rig.sent)


def the_coordinator_is_killed(cluster, caplog):
    def in_sync():
        with cluster.admin() as admin:
            (topic,) = admin.describe_topics(["__consumer_offsets"])
            return len(topic["partitions"][0]["isr_nodes"]) == 3

    wait_until(in_sync)
    with Rig(cluster, 4, replicas=3) as rig:
        members = both_clients(rig, handler := Handler(seconds=0.05))
        rig.send(60)
        caplog.clear()
        cluster.coordinator().kill()
        rig.wait(lambda: any(each.status().state == "disconnected" for each in members))
        rig.wait(
            lambda: all(
                sum(p.committed or 0 for p in each.status().partitions.values()) == 120
                for each in members
            )
        )
        assert sorted(handler.seen) == rig.sent
        ours = [
            each
            for each in caplog.records
            if not each.threadName.startswith("kafka-io-kafka-python")
        ]
        assert len([each for each in ours if each.levelno >= logging.WARNING]) < 60, caplog.text


def test_ending_does_not_wait_for_a_dead_broker_when_everything_is_committed():
    with start_cluster() as cluster, Rig(cluster) as rig:
        members = both_clients(rig, Handler())
        rig.send()
        rig.wait(
            lambda: all(p.committed == 1 for m in members for p in m.status().partitions.values())
        )
        cluster.nodes[0].kill()
        for member in members:
            began = time.monotonic()
            stop(member)
            member.close()
            assert time.monotonic() - began < 15  # No request's timeout, which is 30 s, has run.
