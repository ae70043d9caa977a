"""How long to sample live groups before taking their snapshot, and how often."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from simulator.importers.ages import add_ages
from simulator.importers.cluster import LiveCluster
from simulator.importers.live import UNUSED, GroupReader
from simulator.importers.rates import RateMeter
from simulator.importers.snapshot import Advance, Sample, SeenGroup, Snapshot

SAMPLE_IN_DOUBT_S = 6.0
"""Longer than the 5 seconds between a client's automatic commits."""
_SAMPLE_EVERY_S = 0.2
_LAG_WORTH_SAMPLING = 1_000
_BACKLOG_WORTH_TIMING = 100


class Sampling(NamedTuple):
    seconds: float
    only_in_doubt: bool = False
    """Sample only if one sample is not enough to judge a group."""
    longest: float = 0
    """Go on until this, while a backlog has yet to show how fast the members are."""


def read_cluster(
    cluster: LiveCluster, names: Sequence[str] | None, sampling: Sampling, advance: Advance
) -> Snapshot:
    reader = GroupReader(cluster, names)
    reader.describe()
    first = latest = reader.sample()
    at_first = {name: group.members for name, group in reader.groups.items()}
    seconds = sampling.seconds
    if sampling.only_in_doubt and not any(_in_doubt(reader, *each) for each in first.items()):
        seconds = 0
    meters = {name: RateMeter() for name in first}
    started = sampled_at = time.monotonic()
    while True:
        for name, group in reader.groups.items():
            if group.state != "stable":
                meters[name].interrupt()
            meters[name].add(latest[name], group.members.values())
        if sampled_at >= started + seconds:
            slow = (_too_soon(group, meters[name]) for name, group in reader.groups.items())
            if seconds >= sampling.longest or not any(slow):
                break
            seconds = min(sampling.longest, seconds + 1)
        # A large group takes the cluster longer to answer, and is asked less often.
        pause = max(_SAMPLE_EVERY_S, time.monotonic() - sampled_at)
        time.sleep(max(0, min(pause, started + seconds - time.monotonic())))
        advance(min(1, (time.monotonic() - sampled_at) / seconds))
        sampled_at = time.monotonic()
        reader.describe()
        latest = reader.sample()
    snapshot = reader.snapshot(latest)
    for name, group in snapshot.groups.items():
        if latest is not first:
            group.earlier, group.rates = first[name], meters[name].rates()
        if group.members != at_first[name] and reader.unowned(group):
            group.state = "rebalancing"
    add_ages(snapshot, cluster)
    if names is None:
        _skip_unused(snapshot)
    return snapshot


def _skip_unused(snapshot: Snapshot) -> None:
    for name, group in list(snapshot.groups.items()):
        if group.unused:
            del snapshot.groups[name]
            snapshot.skipped[name] = UNUSED


def _too_soon(group: SeenGroup, meter: RateMeter) -> bool:
    """Whether members are behind, and have committed too few times to be timed well."""
    rates, members = meter.rates(), group.members.values()
    if rates is None or any(pace.sure for pace in rates.members.values()):
        return False
    owned = ((topic, n) for m in members for topic, numbers in m.owns.items() for n in numbers)
    backlog = sum(rates.backlog.get(topic, {}).get(number, 0) for topic, number in owned)
    return backlog >= max(_BACKLOG_WORTH_TIMING, sum(rates.arriving(m.owns) for m in members))


def _in_doubt(reader: GroupReader, name: str, sample: Sample) -> bool:
    group = reader.groups[name]
    if group.state != "stable":
        return group.state == "empty" and bool(sample.committed)
    lag = 0
    for topic, log_ends in sample.log_ends.items():
        committed = sample.committed.get(topic, {})
        lag += sum(
            abs(log_ends[number] - committed[number]) for number in log_ends.keys() & committed
        )
    return lag >= _LAG_WORTH_SAMPLING or sample.lacks_commits() or bool(reader.unowned(group))
