"""A snapshot as a scenario that starts where the real groups stand."""

from collections import Counter
from collections.abc import Collection, Iterator
from typing import Any

from simulator import limits
from simulator.common.wording import listing, plural
from simulator.errors import InputError
from simulator.importers.snapshot import UNNAMED, SeenGroup, SeenMember, SeenTopic, Snapshot
from simulator.importers.standing import Standing
from simulator.scenario.plugins import ASSIGNORS
from simulator.scenario.ranges import format_ranges
from simulator.scenario.starting import NO_OWNER

_SHORT_LIST = 32
_MOST_PLACED = 50_000
_MOST_OWNS = 20_000
"""Pairs of member and topic, past which the terser `owners` is written."""
_INCREMENTAL_CLIENTS = ("consumer-", "rdkafka-")
_NEVER_SENT = {"weighted": "load= or tolerance=", "copartitioned": "together="}
_UNKNOWN_WITHOUT_USER_DATA = _NEVER_SENT | {
    "id-mod": "slot= or slots=",
    "weighted": "weight=, load= or tolerance=",
}


def scenario_data(snapshot: Snapshot) -> tuple[dict[str, Any], list[str]]:
    """The scenario as plain data, and notes on where it departs from the snapshot."""
    notes: list[str] = []
    read = {name: _topics_read(group) for name, group in snapshot.groups.items()}
    topics = {name: snapshot.topics[name] for name in sorted(set().union(*read.values()))}
    if not topics:
        moving = any(group.state == "rebalancing" for group in snapshot.groups.values())
        raise InputError(
            f"found no topic that {listing(list(read))} reads"
            + ": it is rebalancing, so try again when it is stable" * moving
        )
    total_lag = sum(
        sum(group.lag.get(topic, {}).values())
        for name, group in snapshot.groups.items()
        for topic in read[name]
    )
    # Leave room under the limit for what producers will add.
    shrink = max(1, -(-total_lag // (limits.RECORDS.most // 2)))
    if shrink > 1:
        notes.append(f"divided a lag of {total_lag:,} by {shrink:,}, to fit the limit on records")
    caveats = " ".join(_caveats(snapshot.groups.values()))
    data: dict[str, Any] = {"description": caveats} if caveats else {}
    data |= _cluster(snapshot, topics, notes)
    data["groups"] = {}
    for name, group in snapshot.groups.items():
        said: list[str] = []
        data["groups"][name] = _group(Standing(group, snapshot), read[name], topics, shrink, said)
        notes += (f"{name}: {note}" if len(read) > 1 else note for note in said)
    return data, notes


def _caveats(groups: Collection[SeenGroup]) -> Iterator[str]:
    """What the reader of a run or a comparison must know, as standard error does not travel."""
    if names := [group.name for group in groups if group.new_protocol]:
        yield (
            f"In {listing(names)} the broker assigns (KIP-848), so no strategy here applies "
            "unless the consumers go back to group.protocol=classic."
        )
    if names := [group.name for group in groups if group.strategy not in ASSIGNORS]:
        yield f"In {listing(names)}, range stands in for a strategy that is unknown here."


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
    standing: Standing, read: list[str], topics: dict[str, SeenTopic], shrink: int, notes: list[str]
) -> dict[str, Any]:
    group = standing.group
    section = _strategy(group, notes)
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
    holdings = _holdings(standing, notes) if group.state == "stable" else {}
    terse = sum(map(len, holdings.values())) > _MOST_OWNS
    slots = _slots(group)
    section["members"] = {
        name: _member(member, usual, slots, None if terse else holdings.get(name))
        for name, member in group.members.items()
    }
    if terse:
        section["owners"] = _owners(standing, read)
    lags = {topic: _lag(group.lag.get(topic, {}), topics[topic], shrink) for topic in read}
    if lag := {topic: written for topic, written in lags.items() if written}:
        section["lag"] = lag
    return section


def _strategy(group: SeenGroup, notes: list[str]) -> dict[str, Any]:
    section: dict[str, Any] = {"assignor": "range"}
    if group.strategy in ASSIGNORS:
        section["assignor"] = _assignor(group, notes)
    elif group.strategy:
        notes.append(f"the strategy {group.strategy} is not built in: wrote range; see --assignor")
    else:
        notes.append("the strategy is unknown (`--describe --state` shows it): wrote range")
    ids = [member.id for member in group.members.values() if not member.id.startswith(UNNAMED)]
    if ids and all(each.startswith(_INCREMENTAL_CLIENTS) for each in ids):
        section["client"] = "incremental"
        notes.append("inferred `client: incremental`, as the ids are Java's or librdkafka's")
    return section


def _assignor(group: SeenGroup, notes: list[str]) -> Any:
    unknown = _UNKNOWN_WITHOUT_USER_DATA if group.subscriptions_inferred else _NEVER_SENT
    if untold := unknown.get(group.strategy or ""):
        notes.append(f"cannot tell whether {group.strategy} is given {untold}: add what you set")
    slots = _slots(group)
    return {"name": group.strategy, "slots": slots} if slots else group.strategy


def _slots(group: SeenGroup) -> int | None:
    """Where members disagree, the largest holds."""
    return max((member.slots or 0 for member in group.members.values()), default=0) or None


def _holdings(standing: Standing, notes: list[str]) -> dict[str, dict[str, list[int]]]:
    """What each member owns, less what a scenario cannot start with."""
    if dropped := sum(standing.counts.values()) - sum(map(len, standing.owner.values())):
        notes.append(
            f"dropped {plural(dropped, 'claim')} to partitions that have another owner, do not "
            "exist or are not subscribed to; `groupsim audit` lists them"
        )
    return standing.undisputed()


def _owns(holding: dict[str, list[int]]) -> dict[str, int | str]:
    return {
        topic: held[0] if len(held) == 1 else format_ranges(held)
        for topic, held in sorted(holding.items())
    }


def _owners(standing: Standing, topics: list[str]) -> dict[str, str]:
    places: dict[str | None, str] = {name: str(n) for n, name in enumerate(standing.group.members)}
    places[None] = NO_OWNER
    return {
        topic: ",".join(places[owner.get(number)] for number in range(standing.sizes[topic]))
        for topic in topics
        if (owner := standing.owner[topic])
    }


def _member(
    member: SeenMember, usual: frozenset[str], slots: int | None, held: dict[str, list[int]] | None
) -> dict[str, Any]:
    out_of_range = slots and (member.slot or 0) >= slots
    section = {
        "instance_id": member.instance_id,
        "rack": member.rack,
        "slot": None if out_of_range else member.slot,
        "weight": member.weight,
        "topics": None
        if member.topics is usual or member.topics == usual
        else sorted(member.topics),
        "owns": None if held is None else _owns(held),
    }
    return {key: value for key, value in section.items() if value is not None}


def _lag(lag: dict[int, int], topic: SeenTopic, shrink: int) -> int | str | list[int]:
    each = [lag.get(partition, 0) // shrink for partition in range(topic.partitions)]
    if min(each) == max(each):
        return each[0]
    return each if len(each) <= _SHORT_LIST else ",".join(map(str, each))
