"""What can be wrong with who owns what in a group."""

from collections import Counter
from collections.abc import Iterator

from simulator.analysis.findings import Finding
from simulator.audit import causes
from simulator.audit.offsets import advanced
from simulator.audit.result import BestBalance
from simulator.audit.wording import finding, name_partitions, span
from simulator.common.wording import listing, plural
from simulator.importers.standing import Standing

_UNEVEN_BY_DESIGN = ("weighted", "copartitioned")


def ownership(standing: Standing) -> Iterator[Finding]:
    if standing.group.state == "empty":
        yield _no_members(standing)
        return
    yield from _double_owners(standing)
    yield from _unread(standing)
    yield from _strays(standing)
    yield from _abandoned(standing)


def evenness(standing: Standing, balance: BestBalance | None) -> Iterator[Finding]:
    """Without a `balance`, only the members' counts are known."""
    yield from _idle(standing, balance)
    if balance and not _by_design(standing):
        yield from _unbalanced(standing, balance)
    yield from _lumped(standing)


def availability(standing: Standing) -> Iterator[Finding]:
    """What holds even while a group rebalances."""
    group = standing.group
    if partitions := {t: ps for t, ps in standing.leaderless.items() if ps and standing.readers[t]}:
        message = (
            f"no broker leads {name_partitions(partitions)}, so nobody can read there: "
            "bring back a broker that has an in-sync replica"
        )
        yield finding("no-leader", standing, message, partitions)
    for name, member in group.members.items():
        if member.away and member.owns:
            lag = sum(standing.lag_of(topic, held) or 0 for topic, held in member.owns.items())
            message = (
                f"the static member {name} is away, and nobody reads "
                f"{name_partitions(member.owns)}{_behind(lag)} until it returns or its session "
                "ends (the group's consumer.session.timeout.ms)"
            )
            yield finding("away", standing, message, member.owns, [name])


def _by_design(standing: Standing) -> bool:
    return (standing.group.strategy or "").startswith(_UNEVEN_BY_DESIGN)


def _of(topic: str, partitions: list[int]) -> str:
    return name_partitions({topic: partitions})


def _behind(lag: int | None) -> str:
    return f" (lag {lag:,})" if lag else ""


def _no_members(standing: Standing) -> Finding:
    if read := advanced(standing):
        message = (
            f"the group has no members, but the commits of {name_partitions(read)} advance: "
            "somebody reads with assign(), as Flink and Spark do, and Kafka cannot tell who"
        )
        return finding("self-assigned", standing, message, read)
    group = standing.group
    lag = sum(sum(lags.values()) for lags in group.lag.values())
    topics = f", so nothing reads {listing(list(standing.sizes))}" if standing.sizes else ""
    message = f"the group has no members{topics}{_behind(lag)}"
    if topics and not group.earlier:
        message += ", unless with assign(): a second sample would show its commits advance"
    everything = {topic: range(size) for topic, size in standing.sizes.items()}
    return finding("coverage", standing, message, everything)


def _double_owners(standing: Standing) -> Iterator[Finding]:
    for topic, rivals in sorted(standing.rivals.items()):
        by_owners: dict[tuple[str, ...], list[int]] = {}
        for partition, owners in sorted(rivals.items()):
            by_owners.setdefault(tuple(owners), []).append(partition)
        for names, partitions in by_owners.items():
            message = f"{listing(names)} each own {_of(topic, partitions)}, and repeat its records"
            yield finding("single-owner", standing, message, {topic: partitions}, names)


def _unread(standing: Standing) -> Iterator[Finding]:
    for topic, size in standing.sizes.items():
        owned = standing.owner[topic]
        if standing.readers[topic] and len(owned) < size:
            unread = [partition for partition in range(size) if partition not in owned]
            message = f"nobody reads {_of(topic, unread)}{_behind(standing.lag_of(topic, unread))}"
            grown = owned and unread[0] > max(owned) and standing.lag_of(topic, unread) is None
            if grown:
                message += "; if the topic has just grown, the next metadata refresh assigns them"
            latest = standing.group.latest
            # The tool prints a row for each partition with an owner or a commit.
            listed = latest.committed.get(topic, {}) if latest else {}
            absent = [partition for partition in unread if partition not in listed]
            if absent and latest and standing.group.subscriptions_inferred:
                which = "these have" if absent == unread else f"{len(absent):,} of them have"
                message += f"; {which} no row, so the paste may be partial"
            yield finding("coverage", standing, message, {topic: unread})


def _strays(standing: Standing) -> Iterator[Finding]:
    for (name, topic), partitions in standing.strays.items():
        unwanted = topic in standing.sizes and topic not in standing.group.members[name].topics
        why = "does not subscribe to the topic" if unwanted else "there is no such partition"
        message = f"{name} owns {_of(topic, partitions)}, but {why}"
        yield finding("subscribed", standing, message, {topic: partitions}, [name])


def _idle(standing: Standing, balance: BestBalance | None) -> Iterator[Finding]:
    if idle := [name for name, count in standing.counts.items() if not count]:
        partitions = sum(size for topic, size in standing.sizes.items() if standing.readers[topic])
        partitions = partitions if balance else sum(standing.counts.values())
        message = f"{listing(idle)} {'is' if len(idle) == 1 else 'are'} idle, with no partition"
        if partitions < len(standing.counts):
            message += (
                f": {len(standing.counts):,} members share {plural(partitions, 'partition')}, "
                "so add partitions or run fewer members"
            )
        elif balance and balance.best_fewest:
            message += ", though there are enough for all"
        elif not balance:
            message += f", while another member has {max(standing.counts.values()):,}"
        yield finding("idle", standing, message, members=idle)


def _unbalanced(standing: Standing, balance: BestBalance) -> Iterator[Finding]:
    if balance.moves:
        message = (
            f"members have {span(balance.fewest, balance.most)} partitions; "
            f"{plural(len(balance.moves), 'move')} would give the best balance, "
            f"{span(balance.best_fewest, balance.best_most)} each{causes.uneven(standing)}"
        )
        yield finding("imbalance", standing, message)
    for neck in balance.bottlenecks:
        members, topics = listing(neck.members), listing(neck.topics)
        share = plural(neck.partitions, "partition")
        if neck.kind == "overloaded":
            message = f"only {members} can take the {share} of {topics}: subscribe more members"
        elif neck.topics:
            message = f"{members} can take only the {share} of {topics}: subscribe to more topics"
        else:
            message = f"{members} can take nothing: subscribe to a topic that exists"
        yield finding("bottleneck", standing, message, members=neck.members)


def _lumped(standing: Standing) -> Iterator[Finding]:
    for topic, size in standing.sizes.items():
        readers, owners = standing.readers[topic], standing.owner[topic]
        if readers > 1 and len(owners) > 1:
            ((name, held),) = Counter(owners.values()).most_common(1)
            fair = -(-size // readers)
            if held == size or held >= max(2 * fair, fair + 2):
                message = (
                    f"{name} has {held:,} of the {size:,} partitions of {topic}; "
                    f"spread over its {readers:,} subscribers, nobody would have more than {fair:,}"
                )
                partitions = {topic: standing.group.members[name].owns[topic]}
                yield finding("lumped", standing, message, partitions, [name])


def _abandoned(standing: Standing) -> Iterator[Finding]:
    for topic, size in standing.sizes.items():
        if not standing.readers[topic] and topic in standing.group.lag:
            message = (
                f"{topic} has commits{_behind(standing.lag_of(topic, range(size)))} and no reader: "
                "subscribe to it again, or delete its offsets"
            )
            yield finding("abandoned", standing, message, {topic: list(range(size))})
