"""What a group's offsets show: lag, and commits that are missing, lost or impossible."""

from collections.abc import Iterable, Iterator
from math import inf
from statistics import median_low

from simulator.analysis.findings import Finding
from simulator.audit.wording import finding, name_partitions
from simulator.common.wording import listing, plural
from simulator.importers.index import GroupIndex
from simulator.importers.snapshot import OffsetsByTopic, PartitionsByTopic, Sample

MAX_LAG = 10_000
LAG_WORTH_TELLING = 1_000
_SKEW = 5
_SPREAD_THINLY = 10
"""A group is also behind with this many times `max_lag` in all, however it is spread."""
_OVERTAKEN = 100
"""The tools read commits and log ends at different moments, so a commit may be this far ahead."""


def hazards(index: GroupIndex, max_lag: int) -> Iterator[Finding]:
    group = index.group
    if group.members:
        lags = _unhandled(index)
        yield from (growing := list(_growing(index, lags)))
        skewed = [] if growing else list(_skewed(index, lags))
        yield from skewed
        told = {partition for each in (*growing, *skewed) for partition in each.partitions}
        yield from _behind(index, lags, max_lag, told)
    if group.latest:
        yield from _uncommitted(index, group.latest)
        yield from _past_the_end(index, group.latest)
        yield from _expired(index, group.latest)


def advanced(index: GroupIndex) -> PartitionsByTopic:
    """The partitions whose commits moved between the samples."""
    earlier, latest = index.group.earlier, index.group.latest
    if not (earlier and latest):
        return {}
    return _sorted(
        (topic, partition)
        for topic, offsets in latest.committed.items()
        for partition, offset in offsets.items()
        if offset > earlier.committed.get(topic, {}).get(partition, -1)
    )


def _sorted(partitions: Iterable[tuple[str, int]]) -> PartitionsByTopic:
    by_topic: PartitionsByTopic = {}
    for topic, number in sorted(partitions):
        by_topic.setdefault(topic, []).append(number)
    return by_topic


def owners_of(index: GroupIndex, partitions: PartitionsByTopic) -> list[str]:
    owners = (index.owner[t].get(p) for t, numbers in partitions.items() for p in numbers)
    return [name for name in dict.fromkeys(owners) if name]


def _unhandled(index: GroupIndex) -> OffsetsByTopic:
    """The lag of owned partitions. A busy one that merely commits now and then counts as 0:
    by the later sample, it has committed all that was there at the earlier one."""
    earlier, latest = index.group.earlier, index.group.latest
    lags, known = {}, index.group.lag
    for topic, owners in index.owner.items():
        each = lags[topic] = known.get(topic, {})
        if len(owners) < index.sizes[topic]:
            each = lags[topic] = {p: lag for p, lag in each.items() if p in owners}
        if earlier and latest:
            log_ends, committed = earlier.log_ends.get(topic, {}), latest.committed.get(topic, {})
            lags[topic] = each | {
                p: 0 for p in each if committed.get(p, -1) >= log_ends.get(p, inf)
            }
    return lags


def _growing(index: GroupIndex, lags: OffsetsByTopic) -> Iterator[Finding]:
    earlier, latest = index.group.earlier, index.group.latest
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
    if after < LAG_WORTH_TELLING:
        return
    moved = {(topic, p) for topic, numbers in advanced(index).items() for p in numbers}
    still = _sorted((t, p) for t, numbers in grown.items() for p in numbers if (t, p) not in moved)
    rates = index.group.rates
    if not still and _catching_up(index, grown):
        return
    span = f" in {rates.seconds:.0f}s" if rates else ""
    message = f"lag grew from {before:,} to {after:,}{span} on {name_partitions(grown)}"
    if still:
        names = owners_of(index, still)
        message += (
            f"; the commit of {name_partitions(still)} did not move, so {listing(names)} "
            "may be stuck on a record, or in a long batch"
        )
    else:
        message += (
            ": records come faster than they are handled, so add members or speed them up "
            "(`groupsim size` says how many)"
        )
    yield finding("lag-growing", index, message, grown, owners_of(index, grown))


def _catching_up(index: GroupIndex, partitions: PartitionsByTopic) -> bool:
    """Commits move in steps, so lag can rise between two moments while it falls on the whole."""
    if not (rates := index.group.rates):
        return False
    for name in owners_of(index, partitions):
        member = index.group.members[name]
        pace = rates.members.get(member.id)
        if not (pace and pace.capacity) or pace.capacity < rates.arriving(member.owns):
            return False
    return True


def _skewed(index: GroupIndex, all_lags: OffsetsByTopic) -> Iterator[Finding]:
    for topic, lags in all_lags.items():
        if len(lags) < 2:
            continue
        usual = median_low(lags.values())
        bar = max(LAG_WORTH_TELLING, _SKEW * usual)
        if hot := sorted(partition for partition, lag in lags.items() if lag >= bar):
            names = owners_of(index, {topic: hot})
            theirs = index.group.members[names[0]].owns[topic]
            slow = len(hot) > 1 and hot == theirs
            cause = "that member looks slow" if slow else "look for a hot key or a stuck record"
            message = (
                f"lag reaches {max(lags.values()):,} on {name_partitions({topic: hot})}, read by "
                f"{listing(names)}, where the topic's median is {usual:,}: {cause}"
            )
            yield finding("lag-skew", index, message, {topic: hot}, names)


def _behind(
    index: GroupIndex, lags: OffsetsByTopic, max_lag: int, told: set[tuple[str, int]]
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
    names = owners_of(index, far)
    waiting = sum(lags[topic][p] for topic in far for p in far[topic])
    message = (
        f"{plural(waiting, 'record')} wait on {name_partitions(far)}, read by {listing(names)}"
    )
    theirs = set(names)
    if any(
        lag * _SKEW < bar and index.owner[topic][p] in theirs
        for topic, each in lags.items()
        for p, lag in each.items()
    ):
        message += (
            ". They keep up on other partitions, so these are either much busier, or starved by "
            "the others: compare their traffic, and lower max.partition.fetch.bytes"
        )
    if not index.group.earlier:
        message += ". Give the output twice, some time apart, to see whether the lag grows"
    elif not any({*numbers} & {*far.get(t, ())} for t, numbers in advanced(index).items()):
        message += ". Their commits did not move between the samples"
    yield finding("lag", index, message, far, names, waiting)


def _uncommitted(index: GroupIndex, sample: Sample) -> Iterator[Finding]:
    counts = index.group.uncommitted()
    pairs = [(topic, p) for topic, each in counts.items() for p in each]
    for owned in True, False:
        partitions = _sorted((t, p) for t, p in pairs if (p in index.owner[t]) == owned)
        if not partitions:
            continue
        total = sum(counts[topic][p] for topic in partitions for p in partitions[topic])
        where = f" for {name_partitions(partitions)}" if sample.committed or not owned else ""
        about = "" if index.group.starts else "up to "
        message = f"the group has committed nothing{where}, with {about}{plural(total, 'record')}"
        if owned:
            message += (
                " there: unless it keeps its offsets elsewhere, a restart skips or repeats them, "
                "as auto.offset.reset says. Check enable.auto.commit, and the members' logs for "
                "failed commits"
            )
        else:
            message += (
                " there: its lag leaves them out, and auto.offset.reset decides whether the next "
                "owner reads or skips them"
            )
        yield finding(
            "uncommitted", index, message, partitions, owners_of(index, partitions), total
        )


def _past_the_end(index: GroupIndex, sample: Sample) -> Iterator[Finding]:
    earlier = index.group.earlier
    ahead = {
        (topic, p): offset - log_ends[p]
        for topic, offsets in sample.committed.items()
        if (log_ends := sample.log_ends.get(topic))
        for p, offset in offsets.items()
        if offset > log_ends.get(p, offset)
        if offset - log_ends[p] >= _OVERTAKEN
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
        yield finding("past-end", index, message, partitions, owners_of(index, partitions))


def _expired(index: GroupIndex, sample: Sample) -> Iterator[Finding]:
    gone = {
        (topic, p): starts[p] - offset
        for topic, starts in index.group.starts.items()
        if index.readers[topic]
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
        yield finding("expired", index, message, partitions, owners_of(index, partitions), total)
