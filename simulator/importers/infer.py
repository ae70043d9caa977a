"""From what pastes state to a snapshot: checking one table against another, and filling gaps."""

from collections.abc import Collection
from dataclasses import replace
from typing import Literal, TypeAlias

from simulator import limits
from simulator.common.wording import listing, plural
from simulator.errors import InputError, quote, unknown
from simulator.importers.paste import MemberRow, PastedGroup, PastedTopic, Pastes
from simulator.importers.rates import RateMeter
from simulator.importers.snapshot import (
    CLASSIC_ID,
    CONSUMER_PROTOCOL_ID,
    UNNAMED,
    GroupState,
    PartitionsByTopic,
    Sample,
    SeenGroup,
    SeenMember,
    SeenTopic,
    Snapshot,
    ascending,
    by_short_name,
)

Subscriptions: TypeAlias = Literal["alike", "owned"]
_Owners: TypeAlias = dict[str, dict[int, tuple[str, ...]]]

_TAKE_AGAIN = "they were taken at different moments, so take them again while the group is stable"
_OTHERS_IDLE = "took the others for idle: `--describe --members --verbose` names them"
_COOPERATIVE = (None, "cooperative-sticky", "id-mod", "weighted", "copartitioned")


def snapshot_of(
    pastes: Pastes, wanted: Collection[str], subscriptions: Subscriptions, interval_s: float | None
) -> Snapshot:
    """`interval_s` is the time from each sample of the offsets to the next, if it is known."""
    notes: list[str] = []
    pasted = _choose(pastes, wanted, notes)
    groups, highest = {}, dict[str, int]()
    for name, group in sorted(pasted.items()):
        said: list[str] = []
        groups[name] = _group(name, group, pastes, highest, said)
        _infer_subscriptions(groups[name], subscriptions, said)
        _add_samples(groups[name], group, interval_s, said)
        _notice_hand_over(groups[name], said)
        notes += (f"{name}: {note}" if len(pasted) > 1 else note for note in said)
    topics = {
        name: _topic(name, top, pastes.topics.get(name)) for name, top in sorted(highest.items())
    }
    for name, topic in topics.items():
        seen = (group.leaderless.get(name, ()) for group in pasted.values())
        topic.leaderless = sorted(pastes.topics.get(name, PastedTopic()).leaderless.union(*seen))
    limits.PARTITIONS.check(sum(topic.partitions for topic in topics.values()))
    guessed = [name for name in topics if not pastes.topics.get(name, PastedTopic()).count]
    if guessed:
        notes.append(
            f"took the size of {listing(guessed)} from the highest partition seen; "
            "add `kafka-topics.sh --describe` for true counts"
        )
    return Snapshot(groups, topics, notes=notes)


def _choose(pastes: Pastes, wanted: Collection[str], notes: list[str]) -> dict[str, PastedGroup]:
    groups = dict(pastes.groups)
    if nameless := groups.pop("", None):
        if (
            len(groups) > 1
            or len(wanted) > 1
            or any(g.offsets or g.members for g in groups.values())
        ):
            raise InputError(
                "a table has no GROUP column, and could be any of several groups': "
                "import it by itself, with --group for its name"
            )
        name = next(iter(wanted or groups), "imported")
        if name in groups:
            nameless.states |= groups[name].states
        elif not wanted:
            notes.append("the output names no group: called it 'imported'; --group names it")
        groups = {name: nameless}
    if pastes.failures and (not groups or not groups.keys() >= set(wanted)):
        raise pastes.failures[0]
    if not groups:
        raise InputError(
            "found no consumer group: add `kafka-consumer-groups.sh --describe` output"
        )
    for name in wanted:
        if name not in groups:
            raise InputError(unknown("group", name, groups))
    notes += (f"passed over {failure}" for failure in pastes.failures)
    return {name: groups[name] for name in wanted or groups}


def _group(
    name: str, pasted: PastedGroup, pastes: Pastes, highest: dict[str, int], notes: list[str]
) -> SeenGroup:
    moving = "rebalancing" in pasted.states
    owners = _merged_owners(pasted, moving)
    members = _owning_members(pasted, owners)
    unknown_owners = None if pasted.offsets or moving else _unknown_owners(pasted, pastes)
    if unknown_owners:
        notes.append(f"judged only the members' counts, as {unknown_owners}")
        members = {k: replace(row.member, count=row.declared) for k, row in pasted.members.items()}
    elif pasted.members:
        members = _listed_members(pasted, members, pastes, moving, notes)
    state: GroupState = "stable" if members else "empty"
    if moving:
        state = "rebalancing"
    if state == "empty" and "empty" not in pasted.states and not pasted.offsets:
        raise InputError(
            f"only the state of {quote(name)} is here: add its `--describe` output without --state"
        )
    if state == "stable":
        _note_gaps(pasted, len(members), notes)
        members |= _unnamed_members(pasted, len(members))
    seen = [(topic, max(partitions)) for topic, partitions in owners.items()]
    if pasted.members:
        seen += [(topic, held[-1]) for m in members.values() for topic, held in m.owns.items()]
    for topic, partition in seen:
        highest[topic] = max(highest.get(topic, 0), partition)
    topics = sorted({topic for topic, _ in seen})
    group = SeenGroup(
        name,
        state,
        by_short_name(members.values()),
        topics,
        pasted.lag,
        pasted.strategy,
        subscriptions_inferred=True,
        epoch=pasted.epoch,
        assignment_epoch=pasted.assignment_epoch,
        unknown_owners=unknown_owners,
        starts=pasted.starts,
    )
    _infer_protocol(group, pasted, notes)
    group.discount_absences()
    if group.state == "stable" and any(m.target not in (None, m.owns) for m in members.values()):
        group.state = "rebalancing"
    return group


def _infer_protocol(group: SeenGroup, pasted: PastedGroup, notes: list[str]) -> None:
    ids = [member.id for member in group.members.values() if not member.id.startswith(UNNAMED)]
    if pasted.protocol or pasted.strategy == "uniform":  # Only brokers have that one.
        group.protocol = pasted.protocol or "consumer"
    elif any(map(CONSUMER_PROTOCOL_ID.fullmatch, ids)):
        group.protocol, group.protocol_assumed = "consumer", True
    elif pasted.strategy in (None, "range"):
        group.protocol_assumed = not (ids and all(map(CLASSIC_ID.fullmatch, ids)))
    if group.protocol_assumed and ids:
        why = " (KIP-848), from the form of the member ids" if group.protocol == "consumer" else ""
        notes.append(
            f"assumed the {group.protocol} protocol{why}; "
            "Kafka 4's `--describe --state --verbose` shows it"
        )


def _add_samples(
    group: SeenGroup, pasted: PastedGroup, interval_s: float | None, notes: list[str]
) -> None:
    """A table that has a partition again starts a new sample."""
    samples: list[Sample] = []
    for table in pasted.offsets:
        again = samples and any(
            not samples[-1].log_ends.get(topic, {}).keys().isdisjoint(log_ends)
            for topic, log_ends in table.sample.log_ends.items()
        )
        if again or not samples:
            samples.append(Sample({}, {}, len(samples) * interval_s if interval_s else None))
        for whole, part in zip(samples[-1][:2], table.sample[:2], strict=True):
            for topic, offsets in part.items():
                whole[topic] = whole[topic] | offsets if topic in whole else offsets
    if not samples:
        return
    group.latest = samples[-1]
    # Without an interval, the same table twice may be one sample pasted twice.
    group.earlier = samples[0] if samples[0] != samples[-1] else None
    if interval_s and len(samples) == 1:
        notes.append("--sample needs the offsets twice, but they are here once: measured no rates")
    elif interval_s:
        meter = RateMeter(sparse=True)
        for sample in samples:
            meter.add(sample, group.members.values())
        group.rates = meter.rates()
    elif group.earlier:
        notes.append("the offsets are here more than once: --sample 30s says how far apart")


def _notice_hand_over(group: SeenGroup, notes: list[str]) -> None:
    """Between the two rebalances of a cooperative hand-over, the broker says `Stable`."""
    if group.state != "stable" or group.latest is None or group.strategy not in _COOPERATIVE:
        return
    members = group.members.values()
    waiting = frozenset[str]().union(*{member.topics for member in members if not member.owns})
    committed = {(t, p) for t in waiting for p in group.latest.committed.get(t, ())}
    if committed.difference((t, p) for m in members for t, held in m.owns.items() for p in held):
        group.state = "rebalancing"
        notes.append(
            "took partitions with no owner, beside a member with none, for a cooperative "
            "hand-over under way"
        )


def _unknown_owners(pasted: PastedGroup, pastes: Pastes) -> str | None:
    """Why the members table alone does not say who owns what, if it does not."""
    rows = pasted.members.values()
    if any(row.assignment is None and row.declared for row in rows):
        return (
            "the table does not say which partitions members own: "
            "add --verbose, or add the plain `--describe` output"
        )
    nameless = [row.assignment for row in rows if row.assignment and "" in dict(row.assignment)]
    if nameless and (len(pastes.topics) != 1 or max(map(len, nameless)) > 1):
        return (
            "Kafka 3.8 and 3.9 leave topic names out of the members table: "
            "add the plain `--describe` output, which has them"
        )
    return None


def _unnamed_members(pasted: PastedGroup, seen: int) -> dict[str, SeenMember]:
    """The offsets table lists only owners, so the others that the state counts are idle."""
    if pasted.members or pasted.size is None:
        return {}
    limits.MEMBERS.check(pasted.size)
    ids = (f"{UNNAMED}{number}" for number in range(pasted.size - seen))
    return {key: SeenMember(key) for key in ids}


def _owning_members(pasted: PastedGroup, owners: _Owners) -> dict[str, SeenMember]:
    held: dict[str, tuple[list[str], list[int]]] = {key: ([], []) for key in pasted.owners}
    for topic in sorted(owners):
        for partition, holders in sorted(owners[topic].items()):
            for holder in holders:
                topics, partitions = held[holder]
                topics.append(topic)
                partitions.append(partition)
    # Every later pass goes member by member, and is faster if their lists lie together in memory.
    members = {key: replace(member, owns={}) for key, member in pasted.owners.items()}
    for key, member in members.items():
        for topic, partition in zip(*held[key], strict=True):
            member.owns.setdefault(topic, []).append(partition)
    return members


def _merged_owners(pasted: PastedGroup, moving: bool) -> _Owners:
    merged: _Owners = {}
    for table in pasted.offsets:
        for topic, owners in table.owners.items():
            known = merged.setdefault(topic, {})
            changed = (p for p in owners.keys() & known.keys() if {*owners[p]} != {*known[p]})
            if not moving and (partition := min(changed, default=None)) is not None:
                raise InputError(
                    f"this table and an earlier one differ on who owns partition {partition} of "
                    f"{quote(topic)}: keep the newer output only",
                    table.place,
                )
            known |= owners
    return merged


def _listed_members(
    pasted: PastedGroup,
    from_offsets: dict[str, SeenMember],
    pastes: Pastes,
    moving: bool,
    notes: list[str],
) -> dict[str, SeenMember]:
    """The members table's rows, checked against the offsets table if there is one."""
    checked = bool(pasted.offsets) and not moving
    if checked and (strangers := sorted(from_offsets.keys() - pasted.members.keys())):
        raise InputError(
            f"{quote(strangers[0])} is in the offsets table, but is no member: {_TAKE_AGAIN}",
            pasted.offsets[-1].place,
        )
    miscounted = []
    for key, row in pasted.members.items():
        by_offsets = from_offsets[key].owns if key in from_offsets else {}
        listed = _owned(row, None if pasted.offsets or moving else pastes)
        if checked and not _agree(row, listed, by_offsets):
            raise InputError(
                f"the offsets table gives {quote(key)} other partitions: {_TAKE_AGAIN}", row.place
            )
        row.member.owns = by_offsets if listed is None else listed
        if row.target is not None:
            row.member.set_target(ascending(row.target))
        if row.declared != sum(map(len, row.member.owns.values())) and not moving:
            miscounted.append(key)
    if miscounted:
        notes.append(f"#PARTITIONS is not what is listed for {listing(miscounted)}: took the list")
    return {key: row.member for key, row in pasted.members.items()}


def _owned(row: MemberRow, only_help: Pastes | None) -> PartitionsByTopic | None:
    """What a row says that its member owns; None if it names no topics and need not."""
    cells = row.assignment
    if cells is None or any(not topic for topic, _ in cells):
        if only_help is None:
            return None
        cells = [(next(iter(only_help.topics)), cells[0][1])] if cells else []
    return ascending(cells)


def _agree(
    row: MemberRow, listed: dict[str, list[int]] | None, by_offsets: dict[str, list[int]]
) -> bool:
    if listed is not None:
        return listed == by_offsets
    if row.assignment is None:
        return True
    return sorted(sorted(held) for _, held in row.assignment) == sorted(by_offsets.values())


def _note_gaps(pasted: PastedGroup, seen: int, notes: list[str]) -> None:
    if pasted.size is not None and pasted.size != seen:
        idle = pasted.size > seen and not pasted.members
        notes.append(
            f"the group has {plural(pasted.size, 'member')}, and the tables show {seen}; "
            + (_OTHERS_IDLE if idle else _TAKE_AGAIN)
        )
    elif not pasted.members:
        notes.append(
            "idle members and instance ids are not in this output; "
            "add `--describe --members --verbose` for them"
        )
    if not pasted.offsets:
        notes.append("lag is not in this output; add the plain `--describe` output for it")


def _infer_subscriptions(group: SeenGroup, how: Subscriptions, notes: list[str]) -> None:
    members = group.members.values()
    read = frozenset(topic for member in members for topic in member.owns)
    if group.state == "rebalancing":
        read, how = frozenset(group.topics), "alike"
    # These two give every subscriber one partition of a topic before anybody gets a second.
    dealt = group.strategy in ("range", "roundrobin") and group.state == "stable"
    proven = {t for m in members for t, held in m.owns.items() if dealt and len(held) > 1}
    assumed = frozenset() if how == "owned" else read - proven
    shared: dict[frozenset[str], frozenset[str]] = {}
    for member in members:
        own = frozenset(member.owns) - assumed
        if how == "owned" and not own:
            own = read
        if own not in shared:
            shared[own] = own | assumed
        member.topics = shared[own]
    if not read or not members:
        return
    if all(len(topics) == len(read) for topics in shared.values()):
        note = f"inferred that every member subscribes to {listing(sorted(read))}"
        if len(read) > 1 and any(len(member.owns) < len(read) for member in members):
            note += "; if they differ, use --subscriptions owned"
        notes.append(note)
    elif how == "owned":
        notes.append(
            "inferred that members subscribe to the topics that they read, idle ones to all"
        )
    else:
        notes.append(f"inferred subscriptions from how {group.strategy} spreads partitions")


def _topic(name: str, highest: int, pasted: PastedTopic | None) -> SeenTopic:
    pasted = pasted or PastedTopic()
    if pasted.count and highest >= pasted.count:
        raise InputError(
            f"the group has partition {highest} of {quote(name)}, which by the topic's "
            f"description has only {pasted.count}: describe the topic again"
        )
    size = pasted.count or max(highest, max(pasted.placement, default=0)) + 1
    whole = len(pasted.placement) == size and max(pasted.placement) < size
    placement = [pasted.placement[partition] for partition in range(size)] if whole else []
    return SeenTopic(size, pasted.replicas, placement)
