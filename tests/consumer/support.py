"""One group on the real broker, whose members poll only when the test says so.

A member that the test does not poll holds a round open, which makes races repeatable.
"""

import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from kafka import ConsumerRebalanceListener, KafkaConsumer, KafkaProducer, TopicPartition
from kafka.admin import MemberToRemove
from kafka.structs import MemberState

from assignors import GroupConsumer
from tests.support.broker import unique
from tests.support.waiting import wait_until

BRISK = {
    "auto_offset_reset": "earliest",
    "heartbeat_interval_ms": 100,
    "session_timeout_ms": 30_000,
    "fetch_max_wait_ms": 20,
    # So that a periodic commit never stands in for the one under test.
    "auto_commit_interval_ms": 3_600_000,
}


class Rig(ExitStack):
    def __init__(self, broker, partitions=4):
        super().__init__()
        self.broker = broker
        self.group = unique("group")
        self.topic = broker.create_topic(partitions)
        self.partitions = [TopicPartition(self.topic, number) for number in range(partitions)]
        self.read = defaultdict(list)
        self.sent = []
        self.members = []
        self._producer = KafkaProducer(bootstrap_servers=broker.bootstrap)
        self.callback(self._producer.close)

    def member(self, kind=GroupConsumer, *, topics=None, listener=None, **settings):
        settings = BRISK | {"group_id": self.group} | settings
        consumer = kind(bootstrap_servers=self.broker.bootstrap, **settings)
        self.callback(consumer.close, autocommit=False, timeout_ms=200)
        self.members.append(consumer)
        if topics != []:
            consumer.subscribe(topics or [self.topic], listener=listener)
            if kind is KafkaConsumer:
                # Learning of its topic only after it had joined would trip one of its faults.
                consumer.end_offsets(self.partitions)
        return consumer

    def send(self, each=1, partitions=None, value=b"", **fields):
        """Write `each` records to every partition, and return their places."""
        futures = [
            self._producer.send(topic, value, partition=number, **fields)
            for topic, number in partitions or self.partitions
            for _ in range(each)
        ]
        places = [place(future.get(60)) for future in futures]
        self.sent += places
        return places

    def poll(self, member, timeout_ms=10):
        for records in member.poll(timeout_ms).values():
            self.read[member] += map(place, records)

    def poll_until(self, condition, *members, timeout_ms=10):
        def polled():
            for member in members:
                self.poll(member, timeout_ms)
            return condition()

        return wait_until(polled, explain=lambda: [member.assignment() for member in members])

    def settle(self, *members, partitions=None):
        """Poll until every partition has one owner, every member has some, and none is joining."""

        def settled():
            shares = [member.assignment() for member in members]
            states = {(m.group_metadata().state, generation(m)) for m in members}
            owned = sorted(partition for share in shares for partition in share)
            stable = states == {(MemberState.STABLE, generation(members[0]))}
            return stable and all(shares) and owned == sorted(partitions or self.partitions)

        def keep_polling(member):
            try:
                while not (done or settled()):
                    assert time.monotonic() < deadline, [each.assignment() for each in members]
                    self.poll(member, 50)
            finally:
                done.append(member)

        # A thread each, because a stock consumer must be inside poll() when its round ends.
        deadline = time.monotonic() + 90
        while not settled():
            done = []
            with ThreadPoolExecutor(len(members)) as threads:
                list(threads.map(keep_polling, members))

    def read_everything(self, *members):
        self.poll_until(lambda: set(self.all_read()) >= set(self.sent), *members)

    def all_read(self):
        return sorted(entry for entries in self.read.values() for entry in entries)

    def open_round(self, member, **settings):
        """Have a newcomer start a round that `member` joins. It lasts until the rest poll."""
        newcomer = self.member(**settings)
        self.poll_until(lambda: joining(member), newcomer, member)
        return newcomer

    def describe(self):
        with self.broker.admin() as admin:
            return admin.describe_groups([self.group])[self.group]

    def state(self):
        return self.describe()["group_state"]

    def committed(self):
        with self.broker.admin() as admin:
            offsets = admin.list_group_offsets(self.group)[self.group]
        return {partition: entry.offset for partition, entry in offsets.items()}

    def expel(self, member):
        """Remove a member behind its back, as the end of its session would."""
        with self.broker.admin() as admin:
            gone = MemberToRemove(member_id=member.group_metadata().member_id)
            admin.remove_group_members(self.group, [gone])


class Listener(ConsumerRebalanceListener):
    """Notes every call, and passes it on to `also`."""

    def __init__(self, also=lambda event, partitions: None):
        self.calls = []
        self.also = also

    def on_partitions_assigned(self, assigned):
        self._note("assigned", assigned)

    def on_partitions_revoked(self, revoked):
        self._note("revoked", revoked)

    def on_partitions_lost(self, lost):
        self._note("lost", lost)

    def _note(self, event, partitions):
        self.calls.append((event, set(partitions)))
        self.also(event, partitions)


def place(record):
    return record.topic, record.partition, record.offset


def generation(member):
    return member.group_metadata().generation_id


def joining(member):
    return member.group_metadata().state == MemberState.REBALANCING
