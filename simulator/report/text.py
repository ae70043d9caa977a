"""A result as lines of text: the timeline, what it cost, and the verdict."""

from collections import Counter
from collections.abc import Iterator, Sequence

from simulator.analysis.findings import Finding, clock_time
from simulator.analysis.metrics import GroupMetrics, RecordMetrics
from simulator.common.wording import listing, plural
from simulator.report.terminal import Line, Tone, wrapped
from simulator.report.timeline import TimelineRow, timeline_rows
from simulator.result import Result
from simulator.scenario import Scenario

ROWS_SHOWN = 80
FINDINGS_SHOWN = 3
"""Of each rule. The rest are counted."""


def render(result: Result, *, full: bool = False) -> Iterator[Line]:
    """Users' text is not escaped here: do that for the place where it is shown."""
    under = f" under {result.assignor}" if result.assignor else ""
    yield Line(f"{result.scenario.name}{under}, seed {result.seed}", "strong")
    yield from wrapped(result.scenario.description)
    yield Line()
    yield from _timeline(result, full)
    for name, metrics in result.groups.items():
        yield Line()
        yield Line(name, "strong")
        for label, value in _figures(metrics):
            yield Line(f"  {label:12} {value}")
    for name, totals in result.trace.sent.totals().items():
        if totals["failed"]:
            yield Line()
            yield Line(f"{name} was told that {totals['failed']:,} of {totals['sent']:,} failed")
    forbidden = result.scenario.expect.forbid
    permitted = [hazard for hazard in result.hazards if hazard.rule not in forbidden]
    several = len(result.groups) > 1
    yield from _findings("hazard", permitted, "warning", several, full)
    yield from _findings("violation", result.violations, "bad", several, full)
    for note in result.notes:
        yield Line()
        yield from wrapped(note)
    yield from guesses(result.scenario)
    yield Line()
    yield verdict(result)


def guesses(scenario: Scenario) -> Iterator[Line]:
    if caveats := scenario.caveats():
        yield Line()
        yield Line("guesses", "warning")
    for caveat in caveats:
        yield from wrapped(caveat, "  ")


def verdict(result: Result) -> Line:
    if result.ok:
        count = len(result.hazards)
        hazards = f" ({plural(count, 'hazard')} that Kafka permits)" if count else ""
        return Line(f"PASS: every rule holds{hazards}", "good")
    return failure([violation.rule for violation in result.violations])


def failure(rules: Sequence[str]) -> Line:
    """The verdict, given the rule of each violation."""
    return Line(
        f"FAIL: {plural(len(rules), 'violation')} of {listing(dict.fromkeys(rules))}", "bad"
    )


def _timeline(result: Result, full: bool) -> Iterator[Line]:
    marks = [
        TimelineRow(finding.at_ms, finding.group, f"{kind}: {finding.rule}", tone)
        for kind, tone, findings in _kinds(result)
        for finding in findings
    ]
    story = sorted([*timeline_rows(result.trace), *marks], key=lambda row: row.at_ms)
    time_width = len(clock_time(result.trace.end_ms))
    group_width = max(map(len, result.groups)) + 2 if len(result.groups) > 1 else 0
    half = ROWS_SHOWN // 2
    hidden = range(0) if full else range(half, len(story) - half)
    for index, row in enumerate(story):
        if index not in hidden:
            group = (row.group or "") if group_width else ""
            margin = f"  {clock_time(row.at_ms):>{time_width}}  {group:{group_width}}"
            yield Line(margin + row.text, row.tone)
            yield from (Line(f"{'':{len(margin)}}  {detail}") for detail in row.details)
        elif index == hidden.start:
            yield Line(f"  ... {plural(len(hidden), 'more step')}; --full shows all", "faint")


def _kinds(result: Result) -> list[tuple[str, Tone, Sequence[Finding]]]:
    broken = [violation for violation in result.violations if not violation.hazard]
    return [("violation", "bad", broken), ("hazard", "warning", result.hazards)]


def _figures(metrics: GroupMetrics) -> Iterator[tuple[str, str]]:
    yield "generations", f"{metrics.generations:,}"
    yield "moves", f"{metrics.moves:,}"
    yield "paused", f"{metrics.paused_partition_ms / 1_000:,.1f} partition-seconds"
    fewest, most = metrics.balance.fewest, metrics.balance.most
    if metrics.final:
        counts = plural(most, "partition")
        if fewest != most:
            counts = f"{fewest:,} to {counts}"
        yield "balance", f"{counts} a member"
    best = metrics.optimum
    if best and not best.solved:
        yield "optimum", "not compared: the group is too large"
    elif best:
        sample = "" if best.solved == best.changes else f" (sampled from {best.changes:,})"
        yield (
            "optimum",
            f"best balance after {best.solved - best.unbalanced} of "
            f"{plural(best.solved, 'change')}{sample}",
        )
        taken = plural(best.moves, "partition")
        yield "", f"{taken} taken from live owners; best balance needs {best.fewest_moves:,}"
    if metrics.records.lag:
        yield from _record_figures(metrics.records)


def _record_figures(records: RecordMetrics) -> Iterator[tuple[str, str]]:
    unread = f", {records.unread:,} unread" if records.unread else ""
    yield (
        "records",
        f"{records.processed:,} processed, {records.lost:,} lost, {records.duplicated:,} "
        f"duplicated, {records.reordered:,} reordered{unread}",
    )
    yield "peak lag", plural(records.peak_lag, "record")
    if records.processed:
        delays = records.delay_ms.items()
        yield "delay", ", ".join(f"{name} {ms / 1_000:,.3f}s" for name, ms in delays)
        member, handled = max(records.by_member.items(), key=lambda item: item[1])
        count, topic, number = max(
            (count, topic, number)
            for topic, counts in records.by_partition.items()
            for number, count in counts.items()
        )
        yield (
            "busiest",
            f"{member} with {handled / sum(records.by_member.values()):.0%}, "
            f"{topic}[{number}] with {count / records.processed:.0%}",
        )


def _findings(
    kind: str, findings: Sequence[Finding], tone: Tone, name_groups: bool, full: bool
) -> Iterator[Line]:
    seen: Counter[str] = Counter()
    for finding in findings:
        seen[finding.rule] += 1
        if full or seen[finding.rule] <= FINDINGS_SHOWN:
            where = f" in {finding.group}" if name_groups else ""
            note = ", which the scenario forbids" if finding.hazard and kind != "hazard" else ""
            yield Line()
            yield Line(f"{kind}: {finding.rule}{where} at {clock_time(finding.at_ms)}{note}", tone)
            yield from wrapped(finding.message, "  ")
    for rule, count in seen.items():
        if count > FINDINGS_SHOWN and not full:
            yield Line()
            yield Line(f"and {count - FINDINGS_SHOWN:,} more of {rule}; --full shows all", "faint")
