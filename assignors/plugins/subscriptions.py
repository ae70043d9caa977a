"""From kafka-python's cluster and members to the `Group` that a strategy reads."""

from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter
from typing import Literal, TypeAlias

from kafka.cluster import ClusterMetadata

from assignors.group import Group, Member, in_java_order
from assignors.internals.assignor import partition_metadata
from assignors.protocol.leader import DecodedMember

RackMatch: TypeAlias = Literal["replica", "leader"]


def group_of(
    cluster: ClusterMetadata, joined: Iterable[DecodedMember], rack_match: RackMatch
) -> Group:
    """The group without owned partitions, or topics that the leader has no metadata for."""
    subscriptions: dict[frozenset[str], frozenset[str]] = {}
    members = []
    latest: dict[int, tuple[Sequence[str], frozenset[str]]] = {}  # By the number of topics.
    for entry in joined:
        subscription = entry.metadata
        listed = subscription.topics or ()
        alike = latest.get(len(listed))
        if alike is None or (listed is not alike[0] and listed != alike[0]):
            topics = frozenset(listed)
            alike = latest[len(listed)] = listed, subscriptions.setdefault(topics, topics)
        # In kafka-python's object, reading a field that its version lacks is slow.
        rack = subscription.rack_id if subscription.version >= 3 else None
        members.append(Member(entry.member_id, alike[1], entry.group_instance_id, rack or None))

    wanted = frozenset().union(*subscriptions)
    counts = {
        topic: len(partitions)
        for topic in sorted(filter(None, wanted))
        if (partitions := cluster.partitions_for_topic(topic))
    }
    if len(counts) < len(wanted):
        existing: dict[frozenset[str], frozenset[str]] = {}
        for topics in subscriptions:
            known = frozenset(counts.keys() & topics)
            subscriptions[topics] = existing.setdefault(known, known)
        for member in members:
            member.topics = subscriptions[member.topics]
    return Group(in_java_order(members), counts, _rack_lookup(cluster, rack_match))


def _rack_lookup(
    cluster: ClusterMetadata, rack_match: RackMatch
) -> Callable[[str], Sequence[frozenset[str]] | None]:
    rack_of: dict[int, str] = {}
    known: dict[tuple[int, ...], frozenset[str]] = {}

    def lookup(topic: str) -> Sequence[frozenset[str]] | None:
        if not rack_of:
            rack_of.update((b.node_id, b.rack) for b in cluster.brokers() if b.rack is not None)
        if not rack_of:
            return None
        partitions = partition_metadata(cluster, topic)
        if rack_match == "leader":
            serving = [(partition.leader_id,) for partition in partitions]
        else:
            serving = [*map(tuple, map(attrgetter("replica_nodes"), partitions))]
        for brokers in set(serving).difference(known):
            known[brokers] = frozenset(rack_of[broker] for broker in brokers if broker in rack_of)
        return [*map(known.__getitem__, serving)]

    return lookup
