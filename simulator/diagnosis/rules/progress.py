"""Why lag grows in a stable group. Only `watch` sees this."""

from collections.abc import Iterator

from simulator import trace
from simulator.audit.wording import name_partitions
from simulator.common.wording import listing, seconds
from simulator.diagnosis.findings import Diagnosed
from simulator.diagnosis.rules.evidence import Evidence, grouped
from simulator.importers.settings import rounded


def overload(evidence: Evidence) -> Iterator[Diagnosed]:
    if overloaded := evidence.history.all(trace.Overloaded):
        names = [each.member for each in overloaded]
        arriving = rounded(sum(each.arriving for each in overloaded))
        capacity = rounded(sum(each.capacity for each in overloaded))
        message = (
            f"{listing(names)} cannot keep up: {arriving:,} records a second arrive, and "
            f"{capacity:,} are handled. Add members or speed them up; `groupsim size` says how "
            "many, from the scenario that -o writes."
        )
        yield evidence.finding("overload", 0, names, message)


def stalls(evidence: Evidence) -> Iterator[Diagnosed]:
    for stalls in grouped(lambda stall: stall.member, evidence.history.all(trace.Stalled)).values():
        stall = max(stalls, key=lambda each: each.until_ms - each.since_ms)
        message = (
            f"{stall.member} committed nothing of {name_partitions(stall.partitions)} for "
            f"{seconds(stall.until_ms - stall.since_ms)} while records waited. "
        )
        if stall.reads_others:
            message += (
                "It commits its other partitions, so it has paused these, retries one record "
                "for ever, or reads the others first: for that, lower "
                "max.partition.fetch.bytes."
            )
        else:
            message += (
                "It still sends heartbeats, so its handler hangs, its batch is long or its "
                "commits fail. Take a thread dump. The group removes it only after "
                "max.poll.interval.ms."
            )
        if not evidence.sees_commits:
            message += (
                " Nobody in the group was seen to commit: unless it keeps its offsets "
                "elsewhere, check enable.auto.commit."
            )
        at_ms, partitions = stall.since_ms, stall.partitions
        yield evidence.finding("stalled", at_ms, [stall.member], message, partitions=partitions)
