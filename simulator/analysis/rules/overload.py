"""The `overload` hazard: lag that grows for as long as the producers send.

A member is overloaded if its partitions get more records than its handlers can take, both when
the producers stop and at the end of the run. So a backlog or a passing fault is no overload.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from math import sqrt
from typing import NamedTuple

from simulator.analysis.account import RecordAccount
from simulator.analysis.findings import Finding, name_partitions
from simulator.common.wording import listing, per_second
from simulator.trace import (
    Event,
    Held,
    Partition,
    Partitions,
    Sent,
    Settled,
    Started,
    Stopped,
    usable_handlers,
)

_SIGMAS = 3
"""Random keys must overload a member by this many standard deviations."""
_ROUNDING = 1 + 1e-9


class _Traffic(NamedTuple):
    rates: Mapping[Partition, float]
    """Records a second, towards the end of the sending."""
    variances: Mapping[Partition, float]
    hot_key_shares: Mapping[Partition, float]
    """Only where some member orders by key."""
    sending_ms: range


class _Overload(NamedTuple):
    excess: float
    member: str
    partitions: Partitions
    gets: float
    can_handle: float
    hot_key: bool
    """One key's order keeps some of its handlers idle."""


def check(group: str, events: Sequence[Event], account: RecordAccount) -> Iterator[Finding]:
    by_key = any(type(each) is Started and each.handlers_per_partition > 1 for each in events)
    if (traffic := _traffic(account, by_key=by_key)) is None:
        return
    members: dict[str, Started] = {}
    held: dict[str, Partitions] = {}
    while_sending = None
    for event in events:
        if type(event) is Held:
            held[event.member] = event.partitions
        elif type(event) is Started:
            members[event.member] = event
        elif type(event) is Stopped:
            held.pop(event.member, None)
        elif type(event) is Settled and not event.final and event.at_ms < traffic.sending_ms.stop:
            while_sending = event.at_ms, dict(members), dict(held)
    if not while_sending or not _overloads(traffic, *while_sending[1:]):
        return
    if found := sorted(_overloads(traffic, members, held), reverse=True):
        worst, names = found[0], [each.member for each in found]
        message = (
            f"lag grows by {per_second(sum(each.excess for each in found))} records a second "
            f"for as long as the producers send: {worst.member} gets {per_second(worst.gets)} a "
            f"second on {name_partitions(worst.partitions)}, "
            f"and can handle {per_second(worst.can_handle)}"
        )
        if worst.hot_key:
            message += ", since a hot key's records are handled one by one"
        if names[1:]:
            message += f"; likewise {listing(names[1:])}"
        at_ms = max(while_sending[0], traffic.sending_ms.start)
        partitions = tuple(sorted(p for each in found for p in each.partitions))
        yield Finding("overload", at_ms, group, message, None, partitions, (*names,), hazard=True)


def _traffic(account: RecordAccount, *, by_key: bool) -> _Traffic | None:
    """That of the producers which send until the end."""
    sent, sources = account.sent, [source for source in account.sources if source.sending_ms]
    if not sources:
        return None
    stop_ms = max(source.sending_ms.stop for source in sources)
    sources = [source for source in sources if source.sending_ms.stop == stop_ms]
    rates: defaultdict[Partition, float] = defaultdict(float)
    variances: defaultdict[Partition, float] = defaultdict(float)
    shares: dict[Partition, float] = {}
    keys: defaultdict[Partition, Counter[int]] = defaultdict(Counter)
    for source in sources:
        if source.steady:
            for number, flow in enumerate(sent.flows[source.topic]):
                if flow.stop_ms == stop_ms:
                    rates[source.topic, number] += flow.per_ms * 1_000
                shares[source.topic, number] = flow.hot_key_share
            continue
        seconds = len(source.sending_ms) / 2_000
        first = bisect_left(source.records, stop_ms - seconds * 1_000, key=sent.at_ms.__getitem__)
        counts = Counter(map(sent.partition.__getitem__, source.records[first:]))
        for number, count in counts.items():
            rates[source.topic, number] += count / seconds
            variances[source.topic, number] += (
                1 + count * (1 - count / counts.total())
            ) / seconds**2
        if by_key:
            _count_keys(sent, source.records[first:], keys)
    for partition, counted in keys.items():
        hottest = max(counted.values())
        chance = _SIGMAS * sqrt(hottest * (1 - hottest / counted.total()))
        shares[partition] = (hottest - chance) / counted.total()
    start_ms = max(source.sending_ms.start for source in sources)
    return _Traffic(rates, variances, shares, range(start_ms, stop_ms))


def _count_keys(
    sent: Sent, records: Sequence[int], keys: defaultdict[Partition, Counter[int]]
) -> None:
    for record in records:
        keys[sent.partition_of(record)][sent.ordering_key(record)] += 1


def _overloads(
    traffic: _Traffic, members: Mapping[str, Started], held: Mapping[str, Partitions]
) -> list[_Overload]:
    found = []
    for name, partitions in held.items():
        member = members[name]
        fed = frozenset(p for p in partitions if traffic.rates.get(p))
        # A partition's order leaves work for only so many handlers, however many there are.
        handlers = {
            p: usable_handlers(member.handlers_per_partition, traffic.hot_key_shares.get(p, 0))
            for p in fed
        }
        hot = frozenset(p for p in fed if traffic.rates[p] > member.rate * handlers[p])
        candidates = []
        for part in (fed, hot):
            gets = sum(traffic.rates[p] for p in sorted(part))
            noise = _SIGMAS * sqrt(sum(traffic.variances.get(p, 0) for p in sorted(part)))
            usable = sum(handlers[p] for p in sorted(part))
            capacity = member.rate * min(member.concurrency, usable)
            if gets - noise > capacity * _ROUNDING:
                hot_key = usable < min(
                    member.concurrency, member.handlers_per_partition * len(part)
                )
                candidates.append(_Overload(gets - capacity, name, part, gets, capacity, hot_key))
        if candidates:
            found.append(max(candidates, key=lambda each: each.excess))
    return found
