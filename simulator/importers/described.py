"""The broker's description of a group, under either protocol, as a `SeenGroup`."""

from typing import Any

from assignors import IdModAssignor, WeightedAssignor
from assignors.network.consumer_group_api import CLASSIC_MEMBER_TYPE
from assignors.plugins.id_mod import read_slot_request
from assignors.plugins.weighted.messages import read_report
from assignors.protocol.codec import Assignment, read_assignment, read_subscription
from assignors.protocol.userdata import read_cooperative
from assignors.protocol.wire import GarbledError
from simulator.common.wording import listing
from simulator.importers.clients import client_by_ids, client_named, client_of
from simulator.importers.snapshot import (
    PartitionsByTopic,
    SeenGroup,
    SeenMember,
    ascending,
    by_short_name,
    state_named,
    without,
)


def classic_group(described: Any, notes: list[str]) -> SeenGroup:
    """From DescribeGroups. A rebalancing group shows its members, and nothing that they sent."""
    name, state = described.group_id, state_named(described.group_state)
    strategy = described.protocol_data or None
    members, unreadable, generations = [], [], []
    for entry in described.members:
        member = SeenMember(entry.member_id, entry.client_host, entry.group_instance_id)
        member.client_id, member.client = entry.client_id, client_named(entry.client_id)
        members.append(member)
        if state == "rebalancing":
            continue
        given = _assignment(bytes(entry.member_assignment))
        member.owns = ascending(given.assigned_partitions.items()) if given else {}
        try:
            sent = read_subscription(bytes(entry.member_metadata))
        except GarbledError:
            member.topics = frozenset(member.owns)
            unreadable.append(member.id)
            continue
        member.topics, member.rack = frozenset(sent.topics), sent.rack_id or None
        member.client = client_of(member.client_id, sent, given)
        member.revoking = without(ascending(sent.owned_partitions.items()), member.owns)
        generations.append(sent.generation_id)
        _read_arguments(member, strategy, sent.user_data)
    if unreadable:
        notes.append(
            f"cannot read the subscription of {listing(unreadable)}: took the topics that it owns"
        )
    group = _group(name, described.group_state, strategy, members)
    group.subscriptions_inferred = bool(unreadable) or state == "rebalancing"
    # Each member joined with the generation before this one, or with -1.
    group.epoch = max(generations) + 1 if max(generations, default=-1) >= 0 else None
    return group


def consumer_group(described: Any) -> SeenGroup:
    """From ConsumerGroupDescribe."""
    members = []
    matched: dict[str, set[str]] = {}
    for entry in described.members:
        member = SeenMember(entry.member_id, entry.client_host, entry.instance_id)
        member.client_id = entry.client_id
        member.rack, member.epoch = entry.rack_id or None, entry.member_epoch
        member.classic = entry.member_type == CLASSIC_MEMBER_TYPE
        member.client = client_by_ids(entry.client_id, "" if member.classic else member.id)
        member.topics = frozenset(entry.subscribed_topic_names)
        member.owns = _listed(entry.assignment)
        member.set_target(target := _listed(entry.target_assignment))
        if entry.subscribed_topic_regex:
            # The broker does not say what a pattern matches, but it assigns all of that.
            matched.setdefault(entry.subscribed_topic_regex, set()).update(target.keys())
        members.append(member)
    for entry, member in zip(described.members, members, strict=True):
        member.topics |= matched.get(entry.subscribed_topic_regex, set())
    group = _group(described.group_id, described.group_state, described.assignor_name, members)
    group.protocol = "consumer"
    group.epoch, group.assignment_epoch = described.group_epoch, described.assignment_epoch
    group.discount_absences()
    return group


def _group(name: str, state: str, strategy: str | None, members: list[SeenMember]) -> SeenGroup:
    shared: dict[frozenset[str], frozenset[str]] = {}
    for member in members:
        member.topics = shared.setdefault(member.topics, member.topics)
    topics = sorted(set[str]().union(*shared, *(member.owns for member in members)))
    return SeenGroup(name, state_named(state), by_short_name(members), topics, {}, strategy)


def _assignment(data: bytes) -> Assignment | None:
    try:
        return read_assignment(data)
    except GarbledError:
        return None  # Its leader left it out.


def _listed(assignment: Any) -> PartitionsByTopic:
    return ascending((each.topic_name, each.partitions) for each in assignment.topic_partitions)


def _read_arguments(member: SeenMember, strategy: str | None, user_data: bytes | None) -> None:
    strategy = strategy and strategy.removesuffix("-eager")
    if strategy == IdModAssignor.name:
        request = read_slot_request(read_cooperative(user_data)[1].data)
        member.slot, member.slots = request.slot, request.slots
    elif strategy == WeightedAssignor.name:
        member.weight = read_report(read_cooperative(user_data)[1].data).weight
