"""A snapshot as a scenario that starts where the real groups stand."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from simulator import limits
from simulator.common.wording import listing, plural
from simulator.errors import InputError
from simulator.importers.index import GroupIndex
from simulator.importers.settings import GroupSettings, rounded
from simulator.importers.snapshot import SeenGroup, SeenMember, SeenTopic, Snapshot
from simulator.scenario.ranges import format_ranges
from simulator.scenario.settings import ClientKind
from simulator.scenario.starting import NO_OWNER

_SHORT_LIST = 32
_MOST_PLACED = 50_000
_MOST_OWNS = 20_000
"""Pairs of member and topic, past which the terser `owners` is written."""


def scenario_data(
    snapshot: Snapshot, *, rate: float | None = None, client: ClientKind | None = None
) -> tuple[dict[str, Any], list[str]]:
    """The scenario as plain data, and notes on where it departs from the snapshot.

    `rate` and `client` hold for every member, whatever was measured or recognised.
    """
    for group in snapshot.groups.values():
        if group.unknown_owners:
            raise InputError(group.unknown_owners)
    notes: list[str] = []
    read = {name: _topics_read(group) for name, group in snapshot.groups.items()}
    topics = {name: snapshot.topics[name] for name in sorted(set().union(*read.values()))}
    if not topics:
        message = f"found no topic that {listing(list(read))} reads"
        if any(group.state == "rebalancing" for group in snapshot.groups.values()):
            message += ": it is rebalancing, so try again when it is stable"
        raise InputError(message)
    data: dict[str, Any] = _cluster(snapshot, topics, notes) | {"groups": {}}
    caveats = []
    for name, group in snapshot.groups.items():
        settings = GroupSettings(group, rate, client)
        data["groups"][name] = _group(GroupIndex(group, snapshot), settings, read[name], topics)
        notes += (f"{name}: {note}" if len(read) > 1 else note for note in settings.notes)
        caveats += settings.caveats
    if producers := _producers(snapshot, topics):
        data["producers"] = producers
    return ({"description": " ".join(caveats)} if caveats else {}) | data, notes


def _producers(snapshot: Snapshot, topics: dict[str, SeenTopic]) -> dict[str, Any]:
    measured = (group.rates.traffic for group in snapshot.groups.values() if group.rates)
    traffic = {topic: rates for each in measured for topic, rates in each.items()}
    written = {
        name: _each([rounded(traffic[name].get(p, 0)) for p in range(topic.partitions)])
        for name, topic in topics.items()
        if name in traffic
    }
    return {name: {"topic": name, "partition_rates": r} for name, r in written.items() if r}


def _topics_read(group: SeenGroup) -> list[str]:
    subscribed = frozenset[str]().union(*{member.topics for member in group.members.values()})
    return sorted(subscribed) if subscribed else group.topics


def _cluster(snapshot: Snapshot, topics: dict[str, SeenTopic], notes: list[str]) -> dict[str, Any]:
    # Where replicas lie matters to an assignor only through racks.
    racked = any(snapshot.broker_racks.values())
    placed = racked and sum(topic.partitions for topic in topics.values()) <= _MOST_PLACED
    if racked and not (placed and all(topic.placement for topic in topics.values())):
        notes.append("spread some replicas evenly over the brokers, not as they really lie")
    brokers = dict(snapshot.broker_racks)
    for topic in topics.values():
        brokers |= {key: None for row in topic.placement for key in row if key not in brokers}
    written: dict[str, Any] = {}
    for name, topic in topics.items():
        replicas = min(topic.replicas, len(brokers) if racked else limits.REPLICAS.most)
        if placed and topic.placement and all(topic.placement):
            rows = [list(dict.fromkeys(row)) for row in topic.placement]
            written[name] = {"partitions": topic.partitions, "placement": rows}
        elif replicas > 1:
            written[name] = {"partitions": topic.partitions, "replicas": replicas}
        else:
            written[name] = topic.partitions
    return ({"brokers": dict(sorted(brokers.items()))} if racked else {}) | {"topics": written}


def _group(
    index: GroupIndex, settings: GroupSettings, read: list[str], topics: dict[str, SeenTopic]
) -> dict[str, Any]:
    group, section, notes = index.group, dict(settings.shared), settings.notes
    if len(read) < len(group.topics):
        left = sorted(set(group.topics).difference(read))
        notes.append(f"left out {listing(left)}: there are commits, but nobody subscribes")
    subscriptions = Counter(member.topics for member in group.members.values())
    usual = max(subscriptions, key=subscriptions.__getitem__, default=frozenset(read))
    if len(usual) < len(topics):
        section["topics"] = sorted(usual)
    if group.state != "stable":
        now = "has no members" if group.state == "empty" else "is rebalancing"
        notes.append(f"the group {now}, so the scenario has no starting assignment")
    owned = _owned(index, notes) if group.state == "stable" else {}
    terse = sum(map(len, owned.values())) > _MOST_OWNS
    section["members"] = {
        name: member_section(member, settings, usual, None if terse else owned.get(name))
        for name, member in group.members.items()
    }
    if terse:
        section["owners"] = _owners(index, read)
    if uncommitted := sum(sum(each.values()) for each in group.uncommitted().values()):
        notes.append(f"wrote no lag where there is no commit, for {plural(uncommitted, 'record')}")
    waiting = group.rates.backlog if group.rates else group.lag
    lags = {
        topic: _each([waiting.get(topic, {}).get(p, 0) for p in range(topics[topic].partitions)])
        for topic in read
    }
    if lag := {topic: written for topic, written in lags.items() if written}:
        section["lag"] = lag
    return section


def _owned(index: GroupIndex, notes: list[str]) -> dict[str, dict[str, list[int]]]:
    """What each member owns, less what a scenario cannot start with."""
    if dropped := sum(index.counts.values()) - sum(map(len, index.owner.values())):
        notes.append(
            f"dropped {plural(dropped, 'owned partition')} with another owner, or that do not "
            "exist or are not subscribed to; `groupsim audit` lists them"
        )
    return index.undisputed()


def _owns(owned: dict[str, list[int]]) -> dict[str, int | str]:
    return {
        topic: held[0] if len(held) == 1 else format_ranges(held)
        for topic, held in sorted(owned.items())
    }


def _owners(index: GroupIndex, topics: list[str]) -> dict[str, str]:
    places: dict[str | None, str] = {name: str(n) for n, name in enumerate(index.group.members)}
    places[None] = NO_OWNER
    return {
        topic: ",".join(places[owner.get(number)] for number in range(index.sizes[topic]))
        for topic in topics
        if (owner := index.owner[topic])
    }


def member_section(
    member: SeenMember,
    settings: GroupSettings,
    usual: frozenset[str],
    held: dict[str, list[int]] | None = None,
) -> dict[str, Any]:
    section = settings.own(member)
    # Members mostly share one object, which spares comparing thousands of topics.
    if member.topics is not usual and member.topics != usual:
        section["topics"] = sorted(member.topics)
    if held is not None:
        section["owns"] = _owns(held)
    return {key: value for key, value in section.items() if value is not None}


def _each(numbers: Sequence[float]) -> float | str | Sequence[float]:
    """A number for each partition, as briefly as a scenario can say it."""
    if min(numbers) == max(numbers):
        return numbers[0]
    return numbers if len(numbers) <= _SHORT_LIST else ",".join(map(str, numbers))
