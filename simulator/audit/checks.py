"""Each thing that can be wrong with a group as it stands."""

from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import median_low

from simulator.audit.result import Balance, Finding
from simulator.common.wording import listing, plural
from simulator.importers.standing import Standing
from simulator.scenario.ranges import format_ranges

_LAG_WORTH_TELLING = 1_000
_SKEW = 5
_UNEVEN_BY_DESIGN = ("weighted", "copartitioned")


def violations(standing: Standing) -> Iterator[Finding]:
    if standing.group.state == "empty":
        lag = sum(sum(lags.values()) for lags in standing.group.lag.values())
        topics = f", so nothing reads {listing(list(standing.sizes))}" if standing.sizes else ""
        everything = {topic: list(range(size)) for topic, size in standing.sizes.items()}
        message = f"the group has no members{topics}{_behind(lag)}"
        yield Finding("coverage", standing.group.name, message, everything)
    else:
        yield from _double_owners(standing)
        yield from _unread(standing)
        yield from _strays(standing)


def hazards(standing: Standing, balance: Balance) -> Iterator[Finding]:
    yield from _idle(standing, balance)
    yield from _unbalanced(standing, balance)
    yield from _lumped(standing)
    yield from _lag_skew(standing)
    yield from _abandoned(standing)


def _of(topic: str, partitions: Sequence[int]) -> str:
    noun = "partition" if len(partitions) == 1 else "partitions"
    return f"{topic} {noun} {listing(format_ranges(partitions).split(','))}"


def _behind(lag: int | None) -> str:
    return f" (lag {lag:,})" if lag else ""


def _double_owners(standing: Standing) -> Iterator[Finding]:
    for topic, rivals in sorted(standing.rivals.items()):
        by_owners: dict[tuple[str, ...], list[int]] = {}
        for partition, owners in sorted(rivals.items()):
            by_owners.setdefault(tuple(owners), []).append(partition)
        for names, partitions in by_owners.items():
            message = f"{listing(names)} each own {_of(topic, partitions)}, and repeat its records"
            yield Finding("single-owner", standing.group.name, message, {topic: partitions}, names)


def _unread(standing: Standing) -> Iterator[Finding]:
    for topic, size in standing.sizes.items():
        owned = standing.owner[topic]
        if standing.readers[topic] and len(owned) < size:
            unread = [partition for partition in range(size) if partition not in owned]
            message = f"nobody reads {_of(topic, unread)}{_behind(standing.lag_of(topic, unread))}"
            if owned and unread[0] > max(owned) and standing.lag_of(topic, unread) is None:
                message += (
                    "; if the topic has just grown, the leader's next metadata refresh mends it"
                )
            yield Finding("coverage", standing.group.name, message, {topic: unread})


def _strays(standing: Standing) -> Iterator[Finding]:
    for (name, topic), partitions in standing.strays.items():
        unwanted = topic in standing.sizes and topic not in standing.group.members[name].topics
        why = "does not subscribe to the topic" if unwanted else "there is no such partition"
        message = f"{name} owns {_of(topic, partitions)}, but {why}"
        yield Finding("subscribed", standing.group.name, message, {topic: partitions}, [name])


def _idle(standing: Standing, balance: Balance) -> Iterator[Finding]:
    if idle := [name for name, count in standing.counts.items() if not count]:
        partitions = sum(size for topic, size in standing.sizes.items() if standing.readers[topic])
        message = f"{listing(idle)} {'has' if len(idle) == 1 else 'have'} no partition"
        if partitions < len(standing.counts):
            message += f": {len(standing.counts):,} members share {plural(partitions, 'partition')}"
        elif balance.best_fewest:
            message += ", though there are enough for all"
        yield Finding("idle", standing.group.name, message, members=idle)


def _unbalanced(standing: Standing, balance: Balance) -> Iterator[Finding]:
    name = standing.group.name
    if standing.group.strategy in _UNEVEN_BY_DESIGN:
        return
    if balance.moves:
        message = (
            f"members have {span(balance.fewest, balance.most)} partitions; "
            f"{plural(len(balance.moves), 'move')} would give the best balance, "
            f"{span(balance.best_fewest, balance.best_most)} each"
        )
        yield Finding("imbalance", name, message)
    for neck in balance.bottlenecks:
        members, topics = listing(neck.members), listing(neck.topics)
        share = plural(neck.partitions, "partition")
        if neck.kind == "overloaded":
            message = f"only {members} can take the {share} of {topics}: subscribe more members"
        elif neck.topics:
            message = f"{members} can take only the {share} of {topics}: subscribe to more topics"
        else:
            message = f"{members} can take nothing: subscribe to a topic that exists"
        yield Finding("bottleneck", name, message, members=neck.members)


def span(fewest: int, most: int) -> str:
    return f"{most:,}" if fewest == most else f"{fewest:,} to {most:,}"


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
                yield Finding("lumped", standing.group.name, message, partitions, [name])


def _lag_skew(standing: Standing) -> Iterator[Finding]:
    for topic, owners in standing.owner.items():
        lags = {p: lag for p, lag in standing.group.lag.get(topic, {}).items() if p in owners}
        if len(lags) < 2:
            continue
        usual = median_low(lags.values())
        bar = max(_LAG_WORTH_TELLING, _SKEW * usual)
        if hot := sorted(partition for partition, lag in lags.items() if lag >= bar):
            names = list(dict.fromkeys(owners[partition] for partition in hot))
            theirs = standing.group.members[names[0]].owns[topic]
            slow = len(hot) > 1 and hot == theirs
            cause = "that member looks slow" if slow else "look for a hot key or a stuck record"
            message = (
                f"lag reaches {max(lags.values()):,} on {_of(topic, hot)}, read by "
                f"{listing(names)}, where the topic's median is {usual:,}: {cause}"
            )
            yield Finding("lag-skew", standing.group.name, message, {topic: hot}, names)


def _abandoned(standing: Standing) -> Iterator[Finding]:
    for topic, size in standing.sizes.items():
        if not standing.readers[topic] and topic in standing.group.lag:
            message = (
                f"{topic} has commits{_behind(standing.lag_of(topic, range(size)))} and no reader: "
                "subscribe to it again, or delete its offsets"
            )
            yield Finding("abandoned", standing.group.name, message, {topic: list(range(size))})
