"""Plug-ins as people write them for other libraries, and with arguments that differ."""

import zlib

from aiokafka.coordinator.protocol import (
    ConsumerProtocolMemberAssignment,
    ConsumerProtocolMemberMetadata,
)

from assignors import Assignor


class Remembering:
    """For aiokafka, by duck typing. It is right only if each member has the class to itself."""

    name = "remembering"
    mine = []  # noqa: RUF012

    @classmethod
    def metadata(cls, topics):
        owned = ",".join(f"{topic}/{number}" for topic, number in cls.mine)
        return ConsumerProtocolMemberMetadata(0, list(topics), owned.encode())

    @classmethod
    def assign(cls, cluster, members):
        result = {member: [] for member in members}
        for topic in {topic for each in members.values() for topic in each.subscription}:
            readers = sorted(m for m in members if topic in members[m].subscription)
            for number in cluster.partitions_for_topic(topic) or ():
                label = f"{topic}/{number}".encode()
                owners = [m for m in readers if label in members[m].user_data.split(b",")]
                result[cls.choose(owners or [readers[number % len(readers)]])].append(
                    (topic, [number])
                )
        return {m: ConsumerProtocolMemberAssignment(0, got, b"") for m, got in result.items()}

    @classmethod
    def choose(cls, owners):
        return owners[0]

    @classmethod
    def on_assignment(cls, assignment):
        cls.mine[:] = assignment.partitions()


class TrustsOneOwner(Remembering):
    @classmethod
    def choose(cls, owners):
        (owner,) = owners
        return owner


class Tiered(Assignor):
    """Forgets a topic's first partition where premium and ordinary members meet."""

    name = "tiered"

    def __init__(self, premium):
        if premium not in (True, False):
            raise ValueError("premium is True or False")
        self.premium = premium

    def member_data(self):
        return bytes([self.premium])

    def plan(self, group):
        plan = {member.id: {} for member in group.members}
        for topic, count in group.partitions.items():
            readers = [member for member in group.members if topic in member.topics]
            tiers = {member.data for member in readers}
            plan[readers[0].id][topic] = list(range(len(tiers) - 1, count))
        return plan


def by_hash(key, everything, available):
    return everything[hash(key) % len(everything)]


class ByHash:
    def __call__(self, key, everything, available):
        return by_hash(key, everything, available)


def by_checksum(key, everything, available):
    return everything[zlib.crc32(key or b"") % len(everything)]


def among_the_available(key, everything, available):
    return by_checksum(key, available or everything, available)
