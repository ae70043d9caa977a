"""A group of assignors whose consumers are played by the test: no broker, real bytes."""

from assignors.protocol.client import Offsets, ReportedPartitions
from tests.sticky.generated import owners
from tests.support.groups import Peer, cluster_of, play_rebalance


class Consumer:
    """A `WatchingClient`."""

    rack = None

    def __init__(self, held):
        self.held, self.generation = held, 0
        self.asked = False
        self.observer = None

    def owned_partitions(self):
        return ReportedPartitions(self.held, self.generation)

    def request_rejoin(self):
        self.asked = True

    def watch(self, seconds, observer):
        self.every, self.observer = seconds, observer


class Table:
    """The members of a group. The first leads."""

    def __init__(self, topics):
        self.topics = topics
        self.peers, self.consumers = [], {}
        self.generation = self.now = 0
        self.ends = {}
        self.rounds = []
        self.repairs = []
        """For each rebalance that a member asked for, its time and how many partitions moved."""

    @property
    def shares(self):
        return {member: consumer.held for member, consumer in self.consumers.items()}

    def join(self, member, assignor, held=None, topics=None):
        self.peers.append(Peer(member, assignor, tuple(topics or self.topics)))
        self.consumers[member] = consumer = Consumer(held or {})
        assignor.attach(consumer)
        if held:
            assignor._remembered = consumer.owned_partitions()
        return self

    def leave(self, member):
        self.peers = [peer for peer in self.peers if peer.id != member]
        del self.consumers[member]

    def round(self, topics=None):
        """Returns whether anybody revoked something."""
        self.generation += 1
        before = owners(self.shares)
        given = play_rebalance(cluster_of(topics or self.topics), self.peers, self.generation)
        after = owners(given)
        assert len(after) == sum(len(ns) for share in given.values() for ns in share.values())
        assert all(before.get(partition, member) == member for partition, member in after.items())
        for member, consumer in self.consumers.items():
            consumer.held, consumer.generation = given[member], self.generation
            consumer.asked = False
        self.rounds.append(given)
        return not before.items() <= after.items()

    def settle(self):
        """At most two rounds, which leave nothing unread. Returns how many partitions moved."""
        before = owners(self.shares)
        assert not (self.round() and self.round()), "the second round revoked something"
        after = owners(self.shares)
        read = {topic for peer in self.peers for topic in peer.topics} & self.topics.keys()
        assert after.keys() == {(t, n) for t in read for n in range(self.topics[t])}
        return len(before.items() - after.items())

    def run(self, seconds, rates):
        """Write `rates(now)` records a second to each partition of t, and let members watch."""
        step = min(consumer.every for consumer in self.consumers.values())
        for _ in range(round(seconds / step)):
            self.now += step
            for number, rate in enumerate(rates(self.now)):
                self.ends[number] = self.ends.get(number, 0) + rate * step
            for consumer in self.consumers.values():
                ends = {("t", n): int(self.ends[n]) for n in consumer.held.get("t", ())}
                consumer.observer(self.now, {p: Offsets(end, end) for p, end in ends.items()})
            if any(consumer.asked for consumer in self.consumers.values()):
                self.repairs.append((self.now, self.settle()))
