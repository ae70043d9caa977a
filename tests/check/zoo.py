"""Broken assignors, each one mistake away from a correct one, with the rule that it breaks."""

import itertools
import os
import sys

from kafka.coordinator.assignors.abstract import RebalanceProtocol
from kafka.protocol.consumer.metadata import ConsumerProtocolSubscription

from assignors import Assignor, CooperativeStickyAssignor
from tests.check.naive import Modulo, NeverMoves

ZOO = {}


def breaks(rule):
    def register(assignor):
        ZOO[assignor] = rule
        return assignor

    return register


# Wrong at once


@breaks("single-owner")
class EveryoneGetsEverything(Modulo):
    def owners(self, topic, number, readers):
        return readers


@breaks("coverage")
class CountsFromOne(Modulo):
    def numbers(self, cluster, topic):
        return super().numbers(cluster, topic)[1:]


@breaks("subscribed")
class OneTooMany(Modulo):
    def numbers(self, cluster, topic):
        return range(len(super().numbers(cluster, topic)) + 1)


@breaks("assignor-error")
class ReturnsNothing(Modulo):
    def assign(self, cluster, members):
        super().assign(cluster, members)


@breaks("handover")
class CooperativeInNameOnly(Modulo):
    def supported_protocols(self):
        return [RebalanceProtocol.COOPERATIVE]


# Wrong for some shapes of group


@breaks("subscribed")
class IgnoresSubscriptions(Modulo):
    def readers(self, topic, members):
        return sorted(members, key=lambda member: member.member_id)


@breaks("coverage")
class FirstMembersTopics(Modulo):
    def topics(self, cluster, members):
        return members[0].metadata.topics


@breaks("coverage")
class DropsTheRemainder(Modulo):
    def assign(self, cluster, members):
        self.size = len(members)
        return super().assign(cluster, members)

    def numbers(self, cluster, topic):
        numbers = super().numbers(cluster, topic)
        return numbers[: len(numbers) // self.size * self.size]


@breaks("assignor-error")
class OmitsIdleMembers(Modulo):
    def assign(self, cluster, members):
        assignments = super().assign(cluster, members)
        return {
            member: assigned
            for member, assigned in assignments.items()
            if assigned.assigned_partitions
        }


@breaks("assignor-error")
class TrustsTopicsToExist(Modulo):
    def numbers(self, cluster, topic):
        return sorted(cluster.partitions_for_topic(topic))


@breaks("assignor-error")
class ComparesMissingInstanceIds(Modulo):
    def readers(self, topic, members):
        readers = super().readers(topic, members)
        return sorted(readers, key=lambda member: (member.group_instance_id, member.member_id))


@breaks("assignor-error")
class ExpectsAnOrdinal(Modulo):
    def readers(self, topic, members):
        def ordinal(member):
            return int((member.group_instance_id or "0").rpartition("-")[2])

        return sorted(super().readers(topic, members), key=ordinal)


@breaks("assignor-error")
class AsciiNamesOnly(Modulo):
    def readers(self, topic, members):
        return sorted(super().readers(topic, members), key=lambda m: m.member_id.encode("ascii"))


@breaks("coverage")
class SkipsInternalTopics(Modulo):
    def topics(self, cluster, members):
        return sorted(cluster.topics().intersection(super().topics(cluster, members)))


@breaks("coverage")
class OwnRackOrNobody(Modulo):
    def __init__(self, rack=None):
        self.rack = rack

    def metadata(self, topics):
        return ConsumerProtocolSubscription(version=3, topics=sorted(topics), rack_id=self.rack)

    def assign(self, cluster, members):
        self.racks = [broker.rack for broker in cluster.brokers()]
        return super().assign(cluster, members)

    def owners(self, topic, number, readers):
        rack = self.racks[number % len(self.racks)]
        return [member for member in readers if member.metadata.rack_id in (rack, None)][:1]


@breaks("single-owner")
class OneDigitOfRank(Modulo):
    """Wrong only past ten members."""

    def owners(self, topic, number, readers):
        wanted = str(number % len(readers))[-1]
        return [member for rank, member in enumerate(readers) if str(rank)[-1] == wanted]


@breaks("coverage")
class ThirtyTwoBitMask(Modulo):
    def numbers(self, cluster, topic):
        mask = sum(1 << number for number in super().numbers(cluster, topic)) & 0xFFFFFFFF
        return [number for number in range(32) if mask >> number & 1]


@breaks("assignor-error")
class ExitsWhenCrowded(Modulo):
    def readers(self, topic, members):
        if len(members) > 3:
            sys.exit("too many members")
        return super().readers(topic, members)


# Wrong only after something has happened


@breaks("coverage")
class CachesPartitions(Modulo):
    """Wrong only after a topic grows."""

    def __init__(self):
        self.largest = {}

    def numbers(self, cluster, topic):
        numbers = super().numbers(cluster, topic)
        return numbers and numbers[: self.largest.setdefault(topic, len(numbers))]


@breaks("coverage")
class CachesTopics(Modulo):
    first = None

    def topics(self, cluster, members):
        now = super().topics(cluster, members)
        self.first = self.first or now
        return [topic for topic in now if topic in self.first]


@breaks("coverage")
class OnlyPartitionsWithLeaders(Modulo):
    def numbers(self, cluster, topic):
        return sorted(cluster.available_partitions_for_topic(topic) or ())


@breaks("assignor-error")
class RemembersStaticMemberIds(Modulo):
    """Wrong only for a static member that returns, as it does under a new member id."""

    def __init__(self):
        self.static = {}

    def owners(self, topic, number, readers):
        [owner] = super().owners(topic, number, readers)
        instance_id = owner.group_instance_id
        return [self.static.setdefault(instance_id, owner) if instance_id else owner]


@breaks("assignor-error")
class ThinksItAlwaysLed(Modulo):
    """Wrong only after a change of leader."""

    generation = 0

    def on_assignment(self, assignment, generation):
        self.generation = generation

    def assign(self, cluster, members):
        self.rounds_led = self.rounds_led + 1 if self.generation else 1
        return super().assign(cluster, members)


@breaks("subscribed")
class AdvertisesOldTopics(Modulo):
    ever = frozenset()

    def metadata(self, topics):
        self.ever |= topics
        return super().metadata(self.ever)


@breaks("assignor-error")
class TrustsGenerationsToBeConsecutive(Modulo):
    """Wrong only for a member that has missed a rebalance."""

    generation = None

    def on_assignment(self, assignment, generation):
        if self.generation is not None and generation > self.generation + 1:
            raise RuntimeError("missed a generation")
        self.generation = generation


# Wrong about owned partitions


@breaks("single-owner")
class BelievesEveryOwner(NeverMoves):
    def owners(self, topic, number, readers):
        return self.reported_owners(topic, number, readers) or super().owners(
            topic, number, readers
        )


@breaks("handover")
class OldestOwnerWins(NeverMoves):
    def reported_owners(self, topic, number, readers):
        return super().reported_owners(topic, number, readers)[::-1]


@breaks("coverage")
class WaitsForPhantoms(NeverMoves):
    """Hands over by the book, and so waits for a member that has nothing to revoke."""

    def owners(self, topic, number, readers):
        target = Modulo.owners(self, topic, number, readers)
        reported_owners = self.reported_owners(topic, number, readers)
        return target if all(owner is target[0] for owner in reported_owners) else []


@breaks("subscribed")
class KeepsDroppedTopics(NeverMoves):
    def assign(self, cluster, members):
        self.members = members
        return super().assign(cluster, members)

    def reported_owners(self, topic, number, readers):
        return super().reported_owners(topic, number, self.members)


@breaks("handover")
class ReportsOnlyItsFirstTopic(NeverMoves):
    def on_assignment(self, assignment, generation):
        super().on_assignment(assignment, generation)
        self.held = self.held[:1]


@breaks("single-owner")
class OwnsOnTheClass(BelievesEveryOwner):
    def on_assignment(self, assignment, generation):
        super().on_assignment(assignment, generation)
        OwnsOnTheClass.held = vars(self).pop("held")


# Wrong on our own base class


@breaks("convergence")
class MovesWhateverIsOwned(Assignor):
    name = "custom"

    def plan(self, group):
        plan = {member.id: {} for member in group.members}
        for readers, topics in group.by_subscribers():
            for topic in topics:
                for number in range(group.partitions[topic]):
                    owner = min(readers, key=lambda m: number in m.owned.get(topic, ()))
                    plan[owner.id].setdefault(topic, []).append(number)
        return plan


@breaks("coverage")
class SticksAndNothingElse(CooperativeStickyAssignor):
    def plan(self, group):
        if all(member.owned for member in group.members):
            return {member.id: dict(member.owned) for member in group.members}
        return super().plan(group)


# These never return, so they are tested apart.


class Loops(Modulo):
    def readers(self, topic, members):
        while len(members) > 1:
            pass
        return super().readers(topic, members)


class LoopsBeyondInterruption(Modulo):
    def readers(self, topic, members):
        if len(members) > 1:
            sum(itertools.repeat(0))
        return super().readers(topic, members)


class EndsItsProcess(Modulo):
    def readers(self, topic, members):
        if len(members) > 1:
            os._exit(7)
        return super().readers(topic, members)
