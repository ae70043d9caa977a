"""One group of ours, Java's, librdkafka's, kafka-python's and the last release's consumers."""

import json
import subprocess
import sys
import threading
import time
from contextlib import ExitStack

import pytest
from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor as Stock

from tests.support.broker import unique
from tests.support.members import Jvm, Member, start_member, strategy
from tests.support.released import released_source
from tests.support.waiting import wait_until

CLIENTS = ["group-consumer", "java", "librdkafka", "kafka-python", "released"]
PARTITIONS = 20
RELEASED = """
import json, sys, threading, time
from kafka import ConsumerRebalanceListener
from assignors import GroupConsumer

def teller(kind):
    return lambda self, moved: print(json.dumps([time.time(), kind, [*moved]]), flush=True)

kinds = {f"on_partitions_{kind}": teller(kind) for kind in ("assigned", "revoked", "lost")}
settings, topics = json.loads(sys.argv[1])
with GroupConsumer(**{key.replace(".", "_"): it for key, it in settings.items()}) as consumer:
    consumer.subscribe(topics, listener=type("Listener", (ConsumerRebalanceListener,), kinds)())
    threading.Thread(target=lambda: (sys.stdin.read(), consumer.stop()), daemon=True).start()
    consumer.run(id)
"""


class Released(Member):
    def __init__(self, config):
        super().__init__(None)
        self._config = config

    def subscribe(self, topics):
        command = [sys.executable, "-c", RELEASED, json.dumps([self._config, topics])]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._process = subprocess.Popen(command, cwd=released_source(), **pipes)
        self.pid = self._process.pid
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self):
        with self._process:
            for line in self._process.stdout:
                self._hear(*json.loads(line))
        self._hear(time.time(), "ended", None)

    def leave(self):
        self._process.stdin.close()


@pytest.fixture(scope="module")
def jvm(broker):
    with Jvm() as running:
        yield running


def two_owners(members):
    owners, found = {}, []
    changes = [
        (event, name)
        for name, member in members.items()
        for event in member.of_kind("assigned", "revoked", "lost")
    ]
    for event, name in sorted(changes, key=lambda change: change[0].at):
        for partition in event.detail:
            if event.kind != "assigned":
                owners.pop(partition, None)
            elif owners.setdefault(partition, name) != name:
                found.append((partition, owners[partition], name))
    return found


@pytest.mark.parametrize("leader", CLIENTS)
def test_the_group_settles_and_no_partition_ever_has_two_owners(broker, jvm, leader):
    topic = broker.create_topic(PARTITIONS)
    where = {
        "bootstrap.servers": broker.bootstrap,
        "group.id": unique("mixed"),
        "heartbeat.interval.ms": 200,
    }
    members = {}

    def start(client):
        if client == "released":
            return Released(where)
        chosen = {"group-consumer": {}, "kafka-python": {"partition.assignment.strategy": [Stock]}}
        config = chosen[client] if client in chosen else strategy(client, "cooperative-sticky")
        return start_member(client, where | config, jvm=jvm)

    def settled():
        assert not any(member.of_kind("died") for member in members.values())
        shares = [member.owned for member in members.values() if not member.ended]
        sizes = sorted(map(len, shares))
        return (
            sum(sizes) == len(frozenset().union(*shares)) == PARTITIONS
            and sizes[-1] - sizes[0] <= 1
        )

    with ExitStack() as stack:
        # The member that joins an empty group leads it for as long as it stays.
        for client in sorted(CLIENTS, key=lambda client: client != leader):
            members[client] = stack.enter_context(start(client))
            members[client].subscribe([topic])
            wait_until(settled, explain=lambda: {name: len(m.owned) for name, m in members.items()})
        leaver = members["released" if leader == "group-consumer" else "group-consumer"]
        leaver.leave()
        wait_until(lambda: leaver.ended and settled())
        assert two_owners(members) == []
