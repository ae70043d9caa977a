"""One group of ours, Java's, librdkafka's, kafka-python's and the last release's consumers."""

import json
import subprocess
import sys
import threading
import time
from contextlib import ExitStack

import pytest
from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor as Stock

from tests.consumer.protocols import prepare_group
from tests.support.broker import unique
from tests.support.members import Jvm, Member, start_member, strategy
from tests.support.released import RELEASE, RELEASE_0_2, released_source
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
    def __init__(self, config, release=RELEASE):
        super().__init__(None)
        self._config, self._release = config, release

    def subscribe(self, topics):
        command = [sys.executable, "-c", RELEASED, json.dumps([self._config, topics])]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._process = subprocess.Popen(command, cwd=released_source(self._release), **pipes)
        self.pid = self._process.pid
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self):
        with self._process:
            for line in self._process.stdout:
                self._hear(*json.loads(line))
        self._hear(time.time(), "ended", None)

    def leave(self):
        self._process.stdin.close()

    hand_over = leave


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
        leaver.hand_over()
        wait_until(lambda: leaver.ended and settled())
        assert two_owners(members) == []


def test_a_group_moves_to_the_consumer_protocol_and_back_one_member_at_a_time(broker, jvm):
    """Release 0.2.0 cannot move, and stays in the group throughout."""
    topic, group = broker.create_topic(PARTITIONS), unique("moving")
    prepare_group(broker, group, "consumer")
    where = {"bootstrap.servers": broker.bootstrap, "group.id": group}
    classic = where | {"heartbeat.interval.ms": 200}
    clients = ["group-consumer", "java", "librdkafka", "group-consumer-confluent"]
    members, running = {}, {}

    def start(client, protocol):
        if client == "released":
            return Released(classic, RELEASE_0_2)
        if protocol == "consumer":
            return start_member(client, where | {"group.protocol": protocol}, jvm=jvm)
        chosen = {} if client == "group-consumer" else strategy(client, "cooperative-sticky")
        return start_member(client, classic | chosen, jvm=jvm)

    def settled():
        assert not [event for member in members.values() for event in member.of_kind("died")]
        shares = [member.owned for member in running.values()]
        return (
            sum(map(len, shares)) == PARTITIONS
            and max(map(len, shares)) - min(map(len, shares)) <= 1
        )

    def restart(client, protocol):
        if old := running.pop(client, None):
            old.hand_over()
            wait_until(lambda: old.ended)
        running[client] = members[len(members)] = stack.enter_context(start(client, protocol))
        running[client].subscribe([topic])
        wait_until(settled, explain=lambda: {name: len(m.owned) for name, m in running.items()})

    def group_type():
        with broker.admin() as admin:
            return next(g["group_type"] for g in admin.list_groups() if g["group_id"] == group)

    with ExitStack() as stack:
        # The release leads. librdkafka's user data would keep the broker from converting.
        for client in "released", *clients:
            restart(client, "classic")
        for protocol, order in ("consumer", clients), ("classic", reversed(clients)):
            for client in order:
                restart(client, protocol)
            assert group_type().lower() == protocol
        assert two_owners(members) == []


@pytest.mark.parametrize("client", ["java", "librdkafka", "group-consumer"])
def test_a_classic_member_loses_nothing_when_its_group_turns_classic_again(broker, jvm, client):
    """The group's epoch becomes its generation, and the broker refuses a member that lags.

    A hand-over waits for classic members. Ours also bears two leaves that wait for nobody.
    """
    topic, group = broker.create_topic(PARTITIONS), unique("rollback")
    prepare_group(broker, group, "consumer", heartbeat_ms=3_000)
    where = {"bootstrap.servers": broker.bootstrap, "group.id": group}
    is_ours = client == "group-consumer"
    kinds = [("group-consumer", {"group.protocol": "consumer"})] * (2 if is_ours else 1)
    kinds.append((client, {} if is_ours else strategy(client, "cooperative-sticky")))
    with ExitStack() as stack:
        members = []
        for kind, settings in kinds:
            members.append(stack.enter_context(start_member(kind, where | settings, jvm=jvm)))
            members[-1].subscribe([topic])
        wait_until(lambda: min(len(m.owned) for m in members) == PARTITIONS // len(members))
        *leaving, classic = members
        if is_ours:
            time.sleep(4)  # Until its fast heartbeats have ended.
        for member in leaving:
            (member.leave if is_ours else member.hand_over)()
        wait_until(lambda: len(classic.owned) == PARTITIONS)
        assert not classic.of_kind("lost")
        assert two_owners(dict(enumerate(members))) == []
