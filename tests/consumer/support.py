"""One group on a real broker, with members of either client.

Settings are the defaults, but for `auto_offset_reset="earliest"` and short waits for fetches.
"""

import threading
import time
from collections import defaultdict
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pytest
from kafka import ConsumerRebalanceListener, KafkaConsumer, KafkaProducer, TopicPartition
from kafka.admin import MemberToRemove
from kafka.structs import MemberState

from assignors import CooperativeStickyAssignor, GroupConsumer, confluent
from assignors.network import messages
from tests.support.broker import unique
from tests.support.waiting import wait_until

CLIENTS = ["kafka-python", "confluent"]
every_delivery = pytest.mark.parametrize(
    "delivery", ["at-most-once", "at-least-once", "effectively-once"]
)

_SETTINGS = {"auto_offset_reset": "earliest", "fetch_max_wait_ms": 50}
_POLLING = {
    "heartbeat_interval_ms": 100,
    # So that a periodic commit never stands in for the one under test.
    "auto_commit_interval_ms": 3_600_000,
}
_LIBRDKAFKA_NAMES = {"fetch_max_wait_ms": "fetch.wait.max.ms"}


class Rig(ExitStack):
    def __init__(self, broker, partitions=4, client="kafka-python", replicas=1):
        super().__init__()
        self.broker, self.client = broker, client
        self.group = unique("group")
        self.topic = broker.create_topic(partitions, replicas=replicas)
        self.partitions = [TopicPartition(self.topic, number) for number in range(partitions)]
        self.read = defaultdict(list)
        self.sent = []
        self.members, self._gates = [], []
        self.new_producer()

    def __exit__(self, *exception):
        for gate in self._gates:
            gate.set()
        return super().__exit__(*exception)

    def gate(self):
        """An event for handlers to wait on. It is set before the consumers are closed."""
        self._gates.append(threading.Event())
        return self._gates[-1]

    def new_producer(self):
        self._producer = KafkaProducer(bootstrap_servers=self.broker.bootstrap, linger_ms=5)
        self.callback(self._producer.close, timeout=1)

    def consumer(self, topics=None, assignors=(CooperativeStickyAssignor,), **settings):
        """A subscribed `GroupConsumer` of the rig's client. A setting of None is left out."""
        where = {"bootstrap_servers": self.broker.bootstrap, "group_id": self.group}
        settings = {k: v for k, v in (where | _SETTINGS | settings).items() if v is not None}
        if self.client == "confluent":
            config = {_LIBRDKAFKA_NAMES.get(k, k.replace("_", ".")): v for k, v in settings.items()}
            consumer = confluent.GroupConsumer(config | {"log_level": 0}, assignors)
        else:
            strategy = {"partition_assignment_strategy": assignors} if assignors else {}
            consumer = GroupConsumer(**strategy, **settings)
        self.callback(consumer.close)
        consumer.subscribe(topics or [self.topic])
        return consumer

    def start(self, handler, consumer=None, **how):
        """Run a consumer on a thread. The result's `outcome` is a future of what `run` does."""
        consumer = consumer or self.consumer()
        consumer.outcome = outcome = Future()

        def run():
            try:
                outcome.set_result(consumer.run(handler, **how))
            except BaseException as error:
                outcome.set_exception(error)

        threading.Thread(target=run, daemon=True).start()
        self.members.append(consumer)
        return consumer

    def wait(self, condition, timeout=90):
        """Also fails if a consumer that was started has failed."""

        def met():
            for outcome in (getattr(member, "outcome", None) for member in self.members):
                if outcome and outcome.done():
                    outcome.result()
            return condition()

        explain = lambda: [m.status() for m in self.members if hasattr(m, "status")]  # noqa: E731
        return wait_until(met, timeout=timeout, explain=explain)

    def wait_for_shares(self, *consumers):
        """Until they own every partition once, each has some, and none is rebalancing."""

        def shared():
            statuses = [consumer.status() for consumer in consumers]
            owned = sorted(name for status in statuses for name in status.partitions)
            calm = all(status.state == "stable" and status.partitions for status in statuses)
            return calm and owned == sorted(self.partitions)

        self.wait(shared)

    def wait_until_committed(self):
        ends = {(topic, number): offset + 1 for topic, number, offset in sorted(self.sent)}
        self.wait(lambda: ends.items() <= self.committed().items())

    def member(self, kind=GroupConsumer, *, topics=None, listener=None, **settings):
        """A kafka-python consumer for the test to poll."""
        settings = _SETTINGS | _POLLING | {"group_id": self.group} | settings
        consumer = kind(bootstrap_servers=self.broker.bootstrap, **settings)
        self.callback(consumer.close, autocommit=False, timeout_ms=200)
        self.members.append(consumer)
        if topics != []:
            consumer.subscribe(topics or [self.topic], listener=listener)
            if kind is KafkaConsumer:
                # Learning of its topic only after it had joined would trip one of its faults.
                consumer.end_offsets(self.partitions)
        return consumer

    def hold(self, consumer, *kinds):
        """Keep a consumer's requests of these kinds from the broker, until `release` is called."""
        return self.enter_context(Held(consumer, kinds or messages.Join))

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

    def open_rebalance(self, member, **settings):
        """Have a newcomer start a rebalance, and see `member` join it."""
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
            gone = MemberToRemove(member_id=member._runtime.member.member_id)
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


class Held:
    def __init__(self, consumer, kinds):
        self.requests = []
        self._kinds = kinds
        self._connections = connections = consumer._runtime._thread._connections
        send, poll = connections.send, connections.poll

        def send_unless_held(request):
            (self.requests.append if isinstance(request, self._kinds) else send)(request)

        def poll_after_sending(seconds):
            while self.requests and not self._kinds:
                send(self.requests.pop(0))
            return poll(seconds)

        connections.send, connections.poll = send_unless_held, poll_after_sending

    def release(self):
        self._kinds = ()
        with suppress(OSError):
            self._connections.wake()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.release()


class Handler:
    """Notes each record's place, and then calls `also` with the record and the number seen."""

    def __init__(self, also=lambda record, count: None, seconds=0):
        self.seen = []
        self.also, self.seconds = also, seconds
        self._counting = threading.Lock()

    def __call__(self, record, connection=None):
        with self._counting:
            self.seen.append(place(record))
            count = len(self.seen)
        time.sleep(self.seconds)
        self.also(record, count)

    @property
    def offsets(self):
        return [offset for *_, offset in self.seen]


def stop(*consumers):
    for consumer in consumers:
        consumer.stop()
    for consumer in consumers:
        consumer.outcome.result(60)


def field(record, name):
    found = getattr(record, name)
    return found() if callable(found) else found


def place(record):
    return field(record, "topic"), field(record, "partition"), field(record, "offset")


def generation(member):
    return member.group_metadata().generation_id


def joining(member):
    return member.group_metadata().state == MemberState.REBALANCING
