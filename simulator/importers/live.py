"""A snapshot of a running cluster. Only requests that describe and list are sent."""

import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from kafka import TopicPartition, errors
from kafka.admin import OffsetSpec

from simulator.common.wording import listing, plural
from simulator.errors import InputError, quote, unknown
from simulator.importers.arguments import read_arguments
from simulator.importers.snapshot import (
    Advance,
    SeenGroup,
    SeenMember,
    SeenTopic,
    Snapshot,
    by_short_name,
    state_named,
)

T = TypeVar("T")

# Between the two rounds of a cooperative hand-over a group is briefly stable, with gaps.
_SECOND_LOOK_SECONDS = 2.0
_RETRIES = 20
_MOVING_COORDINATOR = ("CoordinatorLoadInProgress", "CoordinatorNotAvailable", "NotCoordinator")


def read_cluster(admin: Any, names: Sequence[str], seconds: float, advance: Advance) -> Snapshot:
    snapshot = Snapshot({}, {})
    described = {name: _describe(admin, name) for name in names}
    commits = {name: _retried(admin.list_group_offsets, name)[name] for name in names}
    advance(0.25)
    for name in names:
        snapshot.groups[name] = _group(name, described[name], commits[name], snapshot.notes)
    led = _read_topics(admin, snapshot)
    advance(0.25)
    committed = {at for offsets in commits.values() for at in offsets}
    latest = dict.fromkeys(committed & led, OffsetSpec.LATEST)
    ends = _retried(admin.list_partition_offsets, latest) if latest else {}
    if leaderless := [at for at in committed - led if at.topic in snapshot.topics]:
        snapshot.notes.append(f"no lag for {plural(len(leaderless), 'partition')} with no leader")
    for name, group in snapshot.groups.items():
        for at, commit in commits[name].items():
            if at in ends and commit.offset >= 0:
                lag = max(0, ends[at].offset - commit.offset)
                group.lag.setdefault(at.topic, {})[at.partition] = lag
    advance(0.25)
    if any(_has_gaps(group, snapshot) for group in snapshot.groups.values()):
        time.sleep(min(_SECOND_LOOK_SECONDS, seconds / 4))
        for name, group in snapshot.groups.items():
            if _has_gaps(group, snapshot) and _describe(admin, name) != described[name]:
                group.state = "rebalancing"
    advance(0.25)
    return snapshot


def _retried(request: Callable[..., T], *arguments: Any) -> T:
    for _ in range(_RETRIES):
        try:
            return request(*arguments)
        except errors.KafkaError as error:
            if not error.retriable:
                raise
            time.sleep(0.25)
    return request(*arguments)


def _describe(admin: Any, name: str) -> dict[str, Any]:
    def once() -> dict[str, Any]:
        described: dict[str, Any] = admin.describe_groups([name])[name]
        if any(sign in (described["error"] or "") for sign in _MOVING_COORDINATOR):
            raise errors.CoordinatorNotAvailableError(described["error"])
        return described

    described = _retried(once)
    error = described["error"] or ""
    if "Authorization" in error:
        raise errors.GroupAuthorizationFailedError(name)
    if described["group_state"] == "Dead" or "GroupIdNotFound" in error:
        raise InputError(_not_found(admin, name))
    if error:
        raise InputError(f"cannot describe group {quote(name)}: {error}")
    if described["protocol_type"] not in ("consumer", ""):
        kind = quote(described["protocol_type"])
        raise InputError(f"{quote(name)} is a {kind} group, not a group of consumers")
    return described


def _not_found(admin: Any, name: str) -> str:
    known = []
    with suppress(errors.KafkaError):
        known = sorted(group["group_id"] for group in admin.list_groups())
    if name in known:
        return (
            f"group {quote(name)} does not use the classic protocol, so kafka-python cannot "
            "describe it: pipe in the output of `kafka-consumer-groups.sh --describe` instead"
        )
    return unknown("group", name, known)


def _group(
    name: str, described: dict[str, Any], commits: Iterable[Any], notes: list[str]
) -> SeenGroup:
    state = state_named(described["group_state"])
    strategy = described["protocol_data"] or None
    members, unreadable = [], []
    shared: dict[frozenset[str], frozenset[str]] = {}
    for entry in described["members"]:
        member = SeenMember(
            entry["member_id"], entry["client_host"], entry.get("group_instance_id")
        )
        subscription, assignment = entry["member_metadata"], entry["member_assignment"]
        if isinstance(assignment, dict):
            for held in assignment["assigned_partitions"]:
                if partitions := {*held["partitions"], *member.owns.get(held["topic"], ())}:
                    member.owns[held["topic"]] = sorted(partitions)
        if isinstance(subscription, dict):
            topics = frozenset(subscription["topics"])
            member.rack = subscription.get("rack_id") or None
            read_arguments(member, strategy, subscription["user_data"] or "")
        else:
            topics = frozenset(member.owns)
            unreadable.append(member)
        member.topics = shared.setdefault(topics, topics)
        members.append(member)
    everything = frozenset(at.topic for at in commits).union(*shared, *(m.owns for m in members))
    if unreadable and state == "rebalancing":
        notes.append(f"{name} hides its subscriptions while it rebalances: took them from commits")
        for member in unreadable:
            member.topics = everything
    elif unreadable:
        notes.append(f"cannot read the subscription of {listing([m.id for m in unreadable])}")
    named = by_short_name(members)
    return SeenGroup(name, state, named, sorted(everything), {}, strategy, bool(unreadable))


def _read_topics(admin: Any, snapshot: Snapshot) -> set[TopicPartition]:
    """Fill in topics and racks, drop topics that do not exist; return partitions with a leader."""
    wanted = sorted({topic for group in snapshot.groups.values() for topic in group.topics})
    led = set()
    for topic in _retried(admin.describe_topics, wanted) if wanted else ():
        if topic["error_code"] == errors.TopicAuthorizationFailedError.errno:
            raise errors.TopicAuthorizationFailedError(topic["name"])
        if rows := sorted(topic["partitions"], key=lambda row: row["partition_index"]):
            placement = [tuple(row["replica_nodes"]) for row in rows]
            replicas = max(1, len(placement[0]))
            snapshot.topics[topic["name"]] = SeenTopic(len(rows), replicas, placement)
            led |= {
                TopicPartition(topic["name"], row["partition_index"])
                for row in rows
                if row["leader_id"] >= 0
            }
    snapshot.topics = dict(sorted(snapshot.topics.items()))
    if missing := [topic for topic in wanted if topic not in snapshot.topics]:
        snapshot.notes.append(f"left out topics that do not exist: {listing(missing)}")
        for group in snapshot.groups.values():
            group.topics = [topic for topic in group.topics if topic in snapshot.topics]
            existing = {m.topics: m.topics.difference(missing) for m in group.members.values()}
            for member in group.members.values():
                member.topics = existing[member.topics]
    brokers = _retried(admin.describe_cluster)["brokers"]
    snapshot.broker_racks = {broker["broker_id"]: broker["rack"] for broker in brokers}
    return led


def _has_gaps(group: SeenGroup, snapshot: Snapshot) -> bool:
    members = group.members.values()
    subscribed = frozenset[str]().union(*{member.topics for member in members})
    owned = sum(len(held) for member in members for held in member.owns.values())
    wanted = sum(snapshot.topics[topic].partitions for topic in subscribed)
    return group.state == "stable" and owned < wanted
