"""Assignors that are correct and little else. All but the last use kafka-python alone."""

import random
import struct
from collections import defaultdict

from kafka.coordinator.assignors.abstract import AbstractPartitionAssignor, RebalanceProtocol
from kafka.protocol.consumer.metadata import (
    ConsumerProtocolAssignment,
    ConsumerProtocolSubscription,
)

from assignors import Assignor


class Modulo(AbstractPartitionAssignor):
    """Partition p of each topic goes to subscriber p mod n. Each step can be overridden."""

    name = "custom"

    def metadata(self, topics):
        return ConsumerProtocolSubscription(0, sorted(topics), b"")

    def on_assignment(self, assignment, generation):
        pass

    def assign(self, cluster, members):
        assignments = {member.member_id: defaultdict(list) for member in members}
        for topic in self.topics(cluster, members):
            readers = self.readers(topic, members)
            for number in self.numbers(cluster, topic):
                for owner in self.owners(topic, number, readers):
                    assignments[owner.member_id][topic].append(number)
        return {
            member_id: ConsumerProtocolAssignment(0, sorted(assigned.items()), b"")
            for member_id, assigned in assignments.items()
        }

    def topics(self, cluster, members):
        return sorted({topic for member in members for topic in member.metadata.topics})

    def readers(self, topic, members):
        readers = [member for member in members if topic in member.metadata.topics]
        return sorted(readers, key=lambda member: member.member_id)

    def numbers(self, cluster, topic):
        return sorted(cluster.partitions_for_topic(topic) or ())

    def owners(self, topic, number, readers):
        return [readers[number % len(readers)]]


class OneTakesAll(Modulo):
    def owners(self, topic, number, readers):
        return readers[:1]


class Lottery(Modulo):
    def owners(self, topic, number, readers):
        return [random.choice(readers)]


class AsListed(Modulo):
    def readers(self, topic, members):
        return [member for member in members if topic in member.metadata.topics]


class SharedTurn(Modulo):
    turn = 0

    def owners(self, topic, number, readers):
        SharedTurn.turn += 1
        return [readers[self.turn % len(readers)]]


class Chatty(Modulo):
    def assign(self, cluster, members):
        print("assigning")
        return {
            member: assigned.encode()
            for member, assigned in super().assign(cluster, members).items()
        }


class NeverMoves(Modulo):
    """Cooperative, by leaving each partition with the newest member that reports it for good."""

    held = ()
    generation = -1

    def supported_protocols(self):
        return [RebalanceProtocol.COOPERATIVE]

    def metadata(self, topics):
        owned = [
            ConsumerProtocolSubscription.TopicPartition(topic=topic, partitions=numbers)
            for topic, numbers in self.held
        ]
        return ConsumerProtocolSubscription(
            version=1,
            topics=sorted(topics),
            user_data=struct.pack(">i", self.generation),
            owned_partitions=owned,
        )

    def on_assignment(self, assignment, generation):
        self.held = [(entry.topic, entry.partitions) for entry in assignment.assigned_partitions]
        self.generation = generation

    def reported_owners(self, topic, number, readers):
        """Newest first."""
        reporting = [
            member
            for member in readers
            for entry in member.metadata.owned_partitions
            if entry.topic == topic and number in entry.partitions
        ]
        return sorted(
            reporting, key=lambda member: -struct.unpack(">i", member.metadata.user_data)[0]
        )

    def owners(self, topic, number, readers):
        return self.reported_owners(topic, number, readers)[:1] or super().owners(
            topic, number, readers
        )


class LastTakesAll(Assignor):
    name = "custom"

    def plan(self, group):
        plan = defaultdict(dict)
        for readers, topics in group.by_subscribers():
            for topic in topics:
                plan[readers[-1].id][topic] = list(range(group.partitions[topic]))
        return plan


NAIVE = [Modulo, OneTakesAll, Lottery, AsListed, SharedTurn, Chatty, NeverMoves, LastTakesAll]
