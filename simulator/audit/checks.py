"""What can be wrong with who owns what in a group."""

from collections import Counter
from collections.abc import Iterator

from simulator.analysis.findings import Finding
from simulator.audit import causes
from simulator.audit.offsets import advanced
from simulator.audit.result import BestBalance
from simulator.audit.wording import finding, name_partitions, span
from simulator.common.wording import listing, plural
from simulator.importers.index import GroupIndex

_UNEVEN_BY_DESIGN = ("weighted", "copartitioned", "stream")


def ownership(index: GroupIndex) -> Iterator[Finding]:
    if index.group.state == "empty":
        yield _no_members(index)
        return
    yield from _double_owners(index)
    yield from _unread(index)
    yield from _strays(index)
    yield from _abandoned(index)


def evenness(index: GroupIndex, balance: BestBalance | None) -> Iterator[Finding]:
    """Without a `balance`, only the members' counts are known."""
    yield from _idle(index, balance)
    if balance and not _by_design(index):
        yield from _unbalanced(index, balance)
    yield from _lumped(index)


def availability(index: GroupIndex) -> Iterator[Finding]:
    """What holds even while a group rebalances."""
    group = index.group
    if partitions := {t: ps for t, ps in index.leaderless.items() if ps and index.readers[t]}:
        message = (
            f"no broker leads {name_partitions(partitions)}, so nobody can read there: "
            "bring back a broker that has an in-sync replica"
        )
        yield finding("no-leader", index, message, partitions)
    for name, member in group.members.items():
        if member.away and member.owns:
            lag = sum(index.lag_of(topic, held) or 0 for topic, held in member.owns.items())
            message = (
                f"the static member {name} is away, and nobody reads "
                f"{name_partitions(member.owns)}{_behind(lag)} until it returns or its session "
                "ends (the group's consumer.session.timeout.ms)"
            )
            yield finding("away", index, message, member.owns, [name])


def _by_design(index: GroupIndex) -> bool:
    return (index.group.strategy or "").startswith(_UNEVEN_BY_DESIGN)


def _of(topic: str, partitions: list[int]) -> str:
    return name_partitions({topic: partitions})


def _behind(lag: int | None) -> str:
    return f" (lag {lag:,})" if lag else ""


def _no_members(index: GroupIndex) -> Finding:
    if read := advanced(index):
        message = (
            f"the group has no members, but the commits of {name_partitions(read)} advance: "
            "somebody reads with assign(), as Flink and Spark do, and Kafka cannot tell who"
        )
        return finding("self-assigned", index, message, read)
    group = index.group
    lag = sum(sum(lags.values()) for lags in group.lag.values())
    topics = f", so nothing reads {listing(list(index.sizes))}" if index.sizes else ""
    message = f"the group has no members{topics}{_behind(lag)}"
    if topics and not group.earlier:
        message += ", unless with assign(): a second sample would show its commits advance"
    everything = {topic: range(size) for topic, size in index.sizes.items()}
    return finding("coverage", index, message, everything)


def _double_owners(index: GroupIndex) -> Iterator[Finding]:
    for topic, rivals in sorted(index.rivals.items()):
        by_owners: dict[tuple[str, ...], list[int]] = {}
        for partition, owners in sorted(rivals.items()):
            by_owners.setdefault(tuple(owners), []).append(partition)
        for names, partitions in by_owners.items():
            message = f"{listing(names)} each own {_of(topic, partitions)}, and repeat its records"
            yield finding("single-owner", index, message, {topic: partitions}, names)


def _unread(index: GroupIndex) -> Iterator[Finding]:
    for topic, size in index.sizes.items():
        owned = index.owner[topic]
        if index.readers[topic] and len(owned) < size:
            unread = [partition for partition in range(size) if partition not in owned]
            message = f"nobody reads {_of(topic, unread)}{_behind(index.lag_of(topic, unread))}"
            grown = owned and unread[0] > max(owned) and index.lag_of(topic, unread) is None
            if grown:
                message += "; if the topic has just grown, the next metadata refresh assigns them"
            latest = index.group.latest
            # The tool prints a row for each partition with an owner or a commit.
            listed = latest.committed.get(topic, {}) if latest else {}
            absent = [partition for partition in unread if partition not in listed]
            if absent and latest and index.group.subscriptions_inferred:
                which = "these have" if absent == unread else f"{len(absent):,} of them have"
                message += f"; {which} no row, so the paste may be partial"
            yield finding("coverage", index, message, {topic: unread})


def _strays(index: GroupIndex) -> Iterator[Finding]:
    for (name, topic), partitions in index.strays.items():
        unwanted = topic in index.sizes and topic not in index.group.members[name].topics
        why = "does not subscribe to the topic" if unwanted else "there is no such partition"
        message = f"{name} owns {_of(topic, partitions)}, but {why}"
        yield finding("subscribed", index, message, {topic: partitions}, [name])


def _idle(index: GroupIndex, balance: BestBalance | None) -> Iterator[Finding]:
    if idle := [name for name, count in index.counts.items() if not count]:
        partitions = sum(size for topic, size in index.sizes.items() if index.readers[topic])
        partitions = partitions if balance else sum(index.counts.values())
        message = f"{listing(idle)} {'is' if len(idle) == 1 else 'are'} idle, with no partition"
        if partitions < len(index.counts):
            message += (
                f": {len(index.counts):,} members share {plural(partitions, 'partition')}, "
                "so add partitions or run fewer members"
            )
        elif balance and balance.best_fewest:
            message += ", though there are enough for all"
        elif not balance:
            message += f", while another member has {max(index.counts.values()):,}"
        yield finding("idle", index, message, members=idle)


def _unbalanced(index: GroupIndex, balance: BestBalance) -> Iterator[Finding]:
    if balance.moves:
        message = (
            f"members have {span(balance.fewest, balance.most)} partitions; "
            f"{plural(len(balance.steps), 'move')} would give the best balance, "
            f"{span(balance.best_fewest, balance.best_most)} each{causes.uneven(index)}"
        )
        yield finding("imbalance", index, message)
    for neck in balance.bottlenecks:
        members, topics = listing(neck.members), listing(neck.topics)
        share = plural(neck.partitions, "partition")
        if neck.kind == "overloaded":
            message = f"only {members} can take the {share} of {topics}: subscribe more members"
        elif neck.topics:
            message = f"{members} can take only the {share} of {topics}: subscribe to more topics"
        else:
            message = f"{members} can take nothing: subscribe to a topic that exists"
        yield finding("bottleneck", index, message, members=neck.members)


def _lumped(index: GroupIndex) -> Iterator[Finding]:
    for topic, size in index.sizes.items():
        readers, owners = index.readers[topic], index.owner[topic]
        if readers > 1 and len(owners) > 1:
            ((name, held),) = Counter(owners.values()).most_common(1)
            fair = -(-size // readers)
            if held == size or held >= max(2 * fair, fair + 2):
                message = (
                    f"{name} has {held:,} of the {size:,} partitions of {topic}; "
                    f"spread over its {readers:,} subscribers, nobody would have more than {fair:,}"
                )
                partitions = {topic: index.group.members[name].owns[topic]}
                yield finding("lumped", index, message, partitions, [name])


def _abandoned(index: GroupIndex) -> Iterator[Finding]:
    for topic, size in index.sizes.items():
        if not index.readers[topic] and topic in index.group.lag:
            message = (
                f"{topic} has commits{_behind(index.lag_of(topic, range(size)))} and no reader: "
                "subscribe to it again, or delete its offsets"
            )
            yield finding("abandoned", index, message, {topic: list(range(size))})
