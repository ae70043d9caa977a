"""Consumers of several clients in one real group, and a ledger of who holds what."""

import json
import subprocess
import threading
import time
from collections import defaultdict
from contextlib import ExitStack

import confluent_kafka
from kafka import ConsumerRebalanceListener, KafkaConsumer
from kafka.admin import MemberToRemove

from tests.support.broker import unique
from tests.support.java import java_command
from tests.support.waiting import wait_until

HEARTBEAT_MS = 200
SESSION_MS = 30_000


class LiveGroup(ExitStack):
    """One group on one topic. Members are named by their client id."""

    def __init__(self, broker, partitions):
        super().__init__()
        self.broker = broker
        self.id = unique("group")
        self.topic = broker.create_topic(partitions)
        self.admin = self.enter_context(broker.admin())
        self.members = {}
        self._ledger = []

    def record(self, member, gained=(), lost=(), at_ns=None):
        self._ledger.append((at_ns or time.time_ns(), member, set(gained), set(lost)))

    def _history(self):
        held = defaultdict(set)
        for _, member, gained, lost in sorted(self._ledger, key=lambda entry: entry[0]):
            held[member] = held[member] - lost | gained
            yield member, gained, held

    def holdings(self):
        held = {}
        for _, _, held in self._history():  # noqa: B007
            pass
        return {member: sorted(held.get(member, ())) for member in self.members}

    def double_owners(self):
        return [
            (member, other, gained & partitions)
            for member, gained, held in self._history()
            for other, partitions in held.items()
            if other != member and gained & partitions
        ]

    def describe(self):
        return self.admin.describe_groups([self.id])[self.id]

    def wait_for_members(self, count):
        wait_until(lambda: len(self.describe()["members"]) == count, explain=self.describe)

    def settle(self, expected):
        """Wait for a stable group whose holdings equal `expected`, or satisfy it."""

        def settled():
            for member in self.members.values():
                member.raise_if_failed()
            group, held = self.describe(), self.holdings()
            stable = group["group_state"] == "Stable" and len(group["members"]) == len(held)
            return stable and (expected(held) if callable(expected) else held == expected)

        wait_until(settled, explain=lambda: f"{self.holdings()} {self.describe()}")

    def add(self, name, member_class, *arguments, **options):
        member = self.members[name] = member_class(self, name, *arguments, **options)
        self.callback(member.stop)
        return member

    def remove(self, name):
        self.members.pop(name).stop()

    def expel(self, name):
        """Remove a member behind its back, as the end of its session would."""
        member_id = self.members[name].consumer.group_metadata().member_id
        self.admin.remove_group_members(self.id, [MemberToRemove(member_id=member_id)])


class _Polling:
    """A thread that polls until it is stopped, and can be held between two polls."""

    def __init__(self, group, name):
        self._group, self._name = group, name
        self._running, self._idle = threading.Event(), threading.Event()
        self._stopping, self._failure = False, None
        self._running.set()
        self._thread = threading.Thread(target=self._loop, daemon=True)
        self._thread.start()

    def _loop(self):
        try:
            while not self._stopping:
                self._poll()
                if not self._running.is_set():
                    self._idle.set()
                    self._running.wait()
            self._close()
        except Exception as failure:
            self._failure = failure

    def _close(self):
        self.consumer.close()

    def _gained(self, partitions):
        self._group.record(self._name, gained=self._numbers(partitions))

    def _lost(self, partitions):
        self._group.record(self._name, lost=self._numbers(partitions))

    def _numbers(self, partitions):
        return [p.partition for p in partitions if p.topic == self._group.topic]

    def stall(self):
        self._running.clear()
        self._idle.wait()

    def resume(self):
        self._idle.clear()
        self._running.set()

    def stop(self):
        self._stopping = True
        self.resume()
        self._thread.join(60)

    def raise_if_failed(self):
        if self._failure:
            raise self._failure


class PythonMember(_Polling, ConsumerRebalanceListener):
    """A stock `KafkaConsumer`. Its listener only writes the ledger: the assignor hears nothing."""

    def __init__(self, group, name, *assignors, topic=None, **config):
        self.consumer = KafkaConsumer(
            bootstrap_servers=group.broker.bootstrap,
            group_id=group.id,
            client_id=name,
            partition_assignment_strategy=assignors,
            enable_auto_commit=False,
            heartbeat_interval_ms=HEARTBEAT_MS,
            **{"session_timeout_ms": SESSION_MS} | config,
        )
        self.consumer.subscribe([topic or group.topic], listener=self)
        # A rejoin that new metadata causes is abandoned when a poll times out, so learn it first.
        self.consumer.partitions_for_topic(topic or group.topic)
        super().__init__(group, name)

    def _poll(self):
        self.consumer.poll(timeout_ms=500)

    def _close(self):
        # A closing consumer leaves without telling its listener.
        self._lost(self.consumer.assignment())
        super()._close()

    on_partitions_assigned = _Polling._gained
    on_partitions_revoked = on_partitions_lost = _Polling._lost


class ConfluentMember(_Polling):
    def __init__(self, group, name, strategy):
        self.consumer = confluent_kafka.Consumer(
            {
                "bootstrap.servers": group.broker.bootstrap,
                "group.id": group.id,
                "client.id": name,
                "partition.assignment.strategy": strategy,
                "enable.auto.commit": False,
                "heartbeat.interval.ms": HEARTBEAT_MS,
                "session.timeout.ms": SESSION_MS,
            }
        )
        self.consumer.subscribe(
            [group.topic],
            on_assign=lambda _, partitions: self._gained(partitions),
            on_revoke=lambda _, partitions: self._lost(partitions),
        )
        super().__init__(group, name)

    def _poll(self):
        self.consumer.poll(0.2)


class JavaMember:
    def __init__(self, group, name, assignor_class):
        settings = group.broker.bootstrap, group.id, name, assignor_class, HEARTBEAT_MS
        command = java_command("GroupMember", *settings, group.topic)
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

        def relay():
            with self._process.stdout as lines:
                for line in lines:
                    group.record(name, **json.loads(line))

        self._relay = threading.Thread(target=relay, daemon=True)
        self._relay.start()

    def stop(self):
        self._process.stdin.close()
        self._process.wait(60)
        self._relay.join()

    def raise_if_failed(self):
        assert self._process.poll() is None, "Java's consumer exited"
