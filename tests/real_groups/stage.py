"""Real groups under traffic, for a test to play out a story on."""

import threading
import time
from contextlib import ExitStack, closing, contextmanager

import confluent_kafka
from kafka import KafkaProducer

from simulator.importers import read_live
from tests.support.broker import unique
from tests.support.members import start_member
from tests.support.waiting import wait_until

QUICK = {
    "heartbeat.interval.ms": 500,
    "session.timeout.ms": 30_000,
    "auto.commit.interval.ms": 500,
}


@contextmanager
def in_background(work):
    """Run `work(stop)` on a thread. Yields `stop`, an event that is set at the latest on exit."""
    stop = threading.Event()
    thread = threading.Thread(target=work, args=[stop])
    thread.start()
    try:
        yield stop
    finally:
        stop.set()
        thread.join()


@contextmanager
def traffic(broker, topic, rates):
    """Write `rates[p]` records a second to partition p. Yields the time of each, as it is acked."""
    producer = KafkaProducer(bootstrap_servers=broker.bootstrap, linger_ms=20)
    sent, started, acked = [0] * len(rates), time.monotonic(), []

    def write(stop):
        while not stop.wait(0.1):
            for partition, rate in enumerate(rates):
                while sent[partition] < rate * (time.monotonic() - started):
                    future = producer.send(topic, b"x", partition=partition)
                    future.add_callback(lambda _: acked.append(time.time()))
                    sent[partition] += 1

    with closing(producer), in_background(write):
        yield acked


def fill(broker, topic, counts):
    producer = confluent_kafka.Producer({"bootstrap.servers": broker.bootstrap})
    for partition, count in enumerate(counts):
        for _ in range(count):
            producer.produce(topic, b"x", partition=partition)
    assert producer.flush(60) == 0


class Stage(ExitStack):
    """One group. Members are named by their client id."""

    def __init__(self, broker, topics, jvm, config=QUICK):
        super().__init__()
        self.broker, self.topics, self.name = broker, topics, unique("group")
        self._jvm, self._config = jvm, config
        self.members, self.everyone = {}, []
        self._recipes = {}

    def start(self, name, client=None, handler_ms=0, **config):
        return self.join(name, self.prepare(name, client, handler_ms, **config))

    def prepare(self, name, client=None, handler_ms=0, **config):
        """Without a client, start it as before. A property of None keeps the client's default."""
        if client:
            self._recipes[name] = client, handler_ms, config
        client, handler_ms, config = self._recipes[name]
        config = self._config | {key.replace("_", "."): value for key, value in config.items()}
        if config.get("group.protocol") == "consumer":
            config = {k: v for k, v in config.items() if not k.startswith(("heartbeat", "session"))}
        config |= {"bootstrap.servers": self.broker.bootstrap, "group.id": self.name}
        config = {"client.id": name, "auto.offset.reset": "earliest"} | config
        config = {key: value for key, value in config.items() if value is not None}
        return self.enter_context(
            start_member(client, config, handler_ms=handler_ms, jvm=self._jvm)
        )

    def join(self, name, member):
        self.members[name] = member
        self.everyone.append((name, member))
        member.subscribe(self.topics)
        return member

    def stop(self, name):
        member = self.members.pop(name)
        member.leave()
        wait_until(lambda: member.ended)

    def settle(self):
        """Wait until every member has partitions, and the broker has nothing more to move."""

        def settled():
            owned = [member.owned for member in self.members.values()]
            if not all(owned) or sum(map(len, owned)) != len(frozenset().union(*owned)):
                return False
            group = read_live(self.broker.bootstrap, self.name, timeout=120, sample=0).groups
            return group[self.name].state == "stable" and len(group[self.name].members) == len(
                owned
            )

        wait_until(lambda: settled() or time.sleep(0.2), timeout=120)
