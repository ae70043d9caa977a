"""What a group's offsets show: lag, and commits that are missing, lost or impossible."""

from collections.abc import Iterable, Iterator
from math import inf
from statistics import median_low

from simulator.analysis.findings import Finding
from simulator.audit.wording import finding, name_partitions
from simulator.common.wording import listing, plural
from simulator.importers.snapshot import Offsets, Partitions, Sample
from simulator.importers.standing import Standing

MAX_LAG = 10_000
_LAG_WORTH_TELLING = 1_000
_SKEW = 5
_SPREAD_THINLY = 10
"""A group is also behind with this many times `max_lag` in all, however it is spread."""
_OVERTAKEN = 100
"""The tools read commits and ends at different moments, so a commit may be this far ahead."""


def hazards(standing: Standing, max_lag: int) -> Iterator[Finding]:
    group = standing.group
    if group.members:
        lags = _unhandled(standing)
        yield from (growing := list(_growing(standing, lags)))
        skewed = [] if growing else list(_skewed(standing, lags))
        yield from skewed
        told = {partition for each in (*growing, *skewed) for partition in each.partitions}
        yield from _behind(standing, lags, max_lag, told)
    if group.latest:
        yield from _uncommitted(standing, group.latest)
        yield from _past_the_end(standing, group.latest)
        yield from _expired(standing, group.latest)


def advanced(standing: Standing) -> Partitions:
    """The partitions whose commits moved between the samples."""
    earlier, latest = standing.group.earlier, standing.group.latest
    if not (earlier and latest):
        return {}
    return _sorted(
        (topic, partition)
        for topic, offsets in latest.committed.items()
        for partition, offset in offsets.items()
        if offset > earlier.committed.get(topic, {}).get(partition, -1)
    )


def _sorted(partitions: Iterable[tuple[str, int]]) -> Partitions:
    by_topic: Partitions = {}
    for topic, number in sorted(partitions):
        by_topic.setdefault(topic, []).append(number)
    return by_topic


def _owners(standing: Standing, partitions: Partitions) -> list[str]:
    owners = (standing.owner[t].get(p) for t, numbers in partitions.items() for p in numbers)
    return [name for name in dict.fromkeys(owners) if name]


def _unhandled(standing: Standing) -> Offsets:
    """The lag of owned partitions. A busy one that merely commits now and then counts as 0:
    by the later sample, it has committed all that was there at the earlier one."""
    earlier, latest = standing.group.earlier, standing.group.latest
    lags, known = {}, standing.group.lag
    for topic, owners in standing.owner.items():
        each = lags[topic] = known.get(topic, {})
        if len(owners) < standing.sizes[topic]:
            each = lags[topic] = {p: lag for p, lag in each.items() if p in owners}
        if earlier and latest:
            ends, committed = earlier.ends.get(topic, {}), latest.committed.get(topic, {})
            lags[topic] = each | {p: 0 for p in each if committed.get(p, -1) >= ends.get(p, inf)}
    return lags


def _growing(standing: Standing, lags: Offsets) -> Iterator[Finding]:
    earlier, latest = standing.group.earlier, standing.group.latest
    if not (earlier and latest):
        return
    was = earlier.lag()
    grown = _sorted(
        (topic, p)
        for topic, each in lags.items()
        for p, lag in each.items()
        if lag > was.get(topic, {}).get(p, lag)
    )
    before, after = (sum(of[t][p] for t in grown for p in grown[t]) for of in (was, lags))
    if after < _LAG_WORTH_TELLING:
        return
    moved = {(topic, p) for topic, numbers in advanced(standing).items() for p in numbers}
    still = _sorted((t, p) for t, numbers in grown.items() for p in numbers if (t, p) not in moved)
    rates = standing.group.rates
    if not still and _catching_up(standing, grown):
        return
    span = f" in {rates.seconds:.0f}s" if rates else ""
    message = f"lag grew from {before:,} to {after:,}{span} on {name_partitions(grown)}"
    if still:
        names = _owners(standing, still)
        message += (
            f"; the commit of {name_partitions(still)} did not move, so {listing(names)} "
            "may be stuck on a record, or in a long batch"
        )
    else:
        message += (
            ": records come faster than they are handled, so add members or speed them up "
            "(`groupsim size` says how many)"
        )
    yield finding("lag-growing", standing, message, grown, _owners(standing, grown))


def _catching_up(standing: Standing, partitions: Partitions) -> bool:
    """Commits move in steps, so lag can rise between two moments while it falls on the whole."""
    if not (rates := standing.group.rates):
        return False
    for name in _owners(standing, partitions):
        member = standing.group.members[name]
        pace = rates.members.get(member.id)
        if not (pace and pace.capacity) or pace.capacity < rates.arriving(member.owns):
            return False
    return True


def _skewed(standing: Standing, all_lags: Offsets) -> Iterator[Finding]:
    for topic, lags in all_lags.items():
        if len(lags) < 2:
            continue
        usual = median_low(lags.values())
        bar = max(_LAG_WORTH_TELLING, _SKEW * usual)
        if hot := sorted(partition for partition, lag in lags.items() if lag >= bar):
            names = _owners(standing, {topic: hot})
            theirs = standing.group.members[names[0]].owns[topic]
            slow = len(hot) > 1 and hot == theirs
            cause = "that member looks slow" if slow else "look for a hot key or a stuck record"
            message = (
                f"lag reaches {max(lags.values()):,} on {name_partitions({topic: hot})}, read by "
                f"{listing(names)}, where the topic's median is {usual:,}: {cause}"
            )
            yield finding("lag-skew", standing, message, {topic: hot}, names)


def _behind(
    standing: Standing, lags: Offsets, max_lag: int, told: set[tuple[str, int]]
) -> Iterator[Finding]:
    total = sum(sum(each.values()) for each in lags.values())
    if total < max_lag:
        return
    count = sum(map(len, lags.values()))
    bar = min(max_lag, total / count / 2) if total >= _SPREAD_THINLY * max_lag else max_lag
    far = _sorted(
        (topic, p)
        for topic, each in lags.items()
        for p, lag in each.items()
        if lag >= bar and (topic, p) not in told
    )
    if not far:
        return
    names = _owners(standing, far)
    waiting = sum(lags[topic][p] for topic in far for p in far[topic])
    message = (
        f"{plural(waiting, 'record')} wait on {name_partitions(far)}, read by {listing(names)}"
    )
    theirs = set(names)
    if any(
        lag * _SKEW < bar and standing.owner[topic][p] in theirs
        for topic, each in lags.items()
        for p, lag in each.items()
    ):
        message += (
            ". They keep up on other partitions, so these are either much busier, or starved by "
            "the others: compare their traffic, and lower max.partition.fetch.bytes"
        )
    if not standing.group.earlier:
        message += ". Give the output twice, some time apart, to see whether the lag grows"
    elif not any({*numbers} & {*far.get(t, ())} for t, numbers in advanced(standing).items()):
        message += ". Their commits did not move between the samples"
    yield finding("lag", standing, message, far, names, waiting)


def _uncommitted(standing: Standing, sample: Sample) -> Iterator[Finding]:
    starts = standing.group.starts
    waiting = {
        (topic, p): count
        for topic, owners in standing.owner.items()
        if len(committed := sample.committed.get(topic, ())) < standing.sizes[topic]
        for p in owners
        if p not in committed
        if (count := sample.ends.get(topic, {}).get(p, 0) - starts.get(topic, {}).get(p, 0)) > 0
    }
    if waiting:
        partitions, total = _sorted(waiting), sum(waiting.values())
        where = f" for {name_partitions(partitions)}" if sample.committed else ""
        message = (
            f"the group has committed nothing{where}, with {'' if starts else 'up to '}"
            f"{plural(total, 'record')} there: unless it keeps its offsets elsewhere, a restart "
            "skips or repeats them, as auto.offset.reset says. Check enable.auto.commit, and the "
            "members' logs for failed commits"
        )
        names = _owners(standing, partitions)
        yield finding("uncommitted", standing, message, partitions, names, total)


def _past_the_end(standing: Standing, sample: Sample) -> Iterator[Finding]:
    earlier = standing.group.earlier
    ahead = {
        (topic, p): offset - ends[p]
        for topic, offsets in sample.committed.items()
        if (ends := sample.ends.get(topic))
        for p, offset in offsets.items()
        if offset > ends.get(p, offset)
        if offset - ends[p] >= _OVERTAKEN
        or (earlier and earlier.committed.get(topic, {}).get(p) == offset)
    }
    if ahead:
        partitions = _sorted(ahead)
        message = (
            f"the commit of {name_partitions(partitions)} is up to {max(ahead.values()):,} past "
            "the end of the log, so its lag means nothing and records may be skipped. The log was "
            "truncated, or the offsets came from another cluster: stop the group and use "
            "`kafka-consumer-groups.sh --reset-offsets`"
        )
        yield finding("past-end", standing, message, partitions, _owners(standing, partitions))


def _expired(standing: Standing, sample: Sample) -> Iterator[Finding]:
    gone = {
        (topic, p): starts[p] - offset
        for topic, starts in standing.group.starts.items()
        if standing.readers[topic]
        for p, offset in sample.committed.get(topic, {}).items()
        # The last offset before an empty log may be a transaction's marker, which nobody commits.
        if starts.get(p, 0) > offset + 1
    }
    if gone:
        partitions, total = _sorted(gone), sum(gone.values())
        message = (
            f"{plural(total, 'record')} of {name_partitions(partitions)} were deleted before the "
            "group committed them: it is further behind than the topic's retention"
        )
        yield finding(
            "expired", standing, message, partitions, _owners(standing, partitions), total
        )
