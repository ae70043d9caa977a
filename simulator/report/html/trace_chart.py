"""One group's part of a run, as a chart."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from simulator import trace
from simulator.analysis.findings import Finding
from simulator.analysis.settling import marked
from simulator.report.html.chart import (
    Absence,
    Chart,
    Layout,
    Mark,
    Overlap,
    RebalanceSpan,
    Rows,
    Spell,
    Unknown,
)
from simulator.report.timeline import conversion

_TAIL = 0.05
_EPOCHS = {"classic": "generation", "consumer": "member epoch"}
_NO_ROWS: Rows = frozenset()


def chart_of_trace(
    events: Sequence[trace.Event],
    violations: Sequence[Finding],
    hazards: Sequence[Finding],
    members: list[str],
    end_ms: int,
) -> Chart:
    chart = Chart(_topics(events), members, end_ms)
    layout = Layout(chart)
    stop = halt(events)
    known_ms = stop.at_ms if stop else end_ms
    if stop:
        why = "the assignor failed" if type(stop) is trace.AssignorFailed else "it never settles"
        chart.unknown.append(Unknown(known_ms, end_ms, f"not simulated, as {why}"))
        events = [event for event in events if event.at_ms <= known_ms]
    _Holders(chart, layout, known_ms).follow(events)
    chart.absences += _absences(events, layout, known_ms)
    if any(type(event) is trace.TargetComputed and _by_broker(event) for event in events):
        chart.epoch, events = _EPOCHS["consumer"], list(marked(events, known_ms))
    chart.rebalances += _rebalances(events, known_ms)
    for event in events:
        if type(event) is trace.Incident and (event.at_ms or event.kind != "join"):
            chart.marks.append(Mark(event.at_ms, "event", event.text))
        elif type(event) is trace.GroupConverted:
            if not chart.conversions:
                chart.epoch = _EPOCHS["classic" if event.protocol == "consumer" else "consumer"]
            chart.conversions.append((event.at_ms, _EPOCHS[event.protocol]))
            chart.marks.append(Mark(event.at_ms, "event", conversion(event)))
    chart.marks += layout.marks(violations, hazards)
    return chart


def halt(events: Sequence[trace.Event]) -> trace.AssignorFailed | trace.Diverged | None:
    """The event after which the group was simulated no further."""
    return next((e for e in events if isinstance(e, trace.AssignorFailed | trace.Diverged)), None)


def _by_broker(target: trace.TargetComputed) -> bool:
    return target.leader is None


def padded(end_ms: int) -> int:
    """A run ends as it settles. The last owners need some room to be seen."""
    return max(round(end_ms * (1 + _TAIL)), end_ms + 1_000)


def _topics(events: Sequence[trace.Event]) -> list[tuple[str, int]]:
    sizes: dict[str, int] = {}
    subscriptions = set()
    for event in events:
        if type(event) is trace.TopicChanged:
            sizes[event.topic] = max(sizes.get(event.topic, 0), event.partitions)
        elif type(event) is trace.Started or type(event) is trace.Subscribed:
            subscriptions.add(event.topics)
    wanted = {topic for topics in subscriptions for topic in topics}
    return [(topic, size) for topic, size in sizes.items() if topic in wanted]


class _State(NamedTuple):
    since: int = 0
    rows: Rows = _NO_ROWS
    row_set: int = 0
    epoch: int | None = None
    pause: str | None = None


class _Holders:
    """Follows what members hold, and writes spells and overlaps."""

    def __init__(self, chart: Chart, layout: Layout, end_ms: int) -> None:
        self._chart, self._end_ms = chart, end_ms
        self._layout = layout
        self._numbers = {member: number for number, member in enumerate(chart.members)}
        self._states = dict.fromkeys(chart.members, _State())
        self._taken: set[int] = set()
        self._extra: dict[int, int] = {}
        """Row -> how many hold it beyond the first."""
        self._shared = _NO_ROWS
        self._shared_since = 0

    def follow(self, events: Sequence[trace.Event]) -> None:
        for event in events:
            if type(event) is trace.Held:
                self._hold(event)
            elif type(event) is trace.Paused or type(event) is trace.Resumed:
                pause = event.cause if type(event) is trace.Paused else None
                state = self._close(event.member, event.at_ms)
                self._states[event.member] = state._replace(since=event.at_ms, pause=pause)
        for member in self._states:
            self._close(member, self._end_ms)
        self._share(_NO_ROWS, self._end_ms)

    def _hold(self, event: trace.Held) -> None:
        before = self._close(event.member, event.at_ms)
        rows = self._layout.rows(event.partitions)
        row_set = self._layout.row_set(rows, event.member)
        self._states[event.member] = _State(event.at_ms, rows, row_set, event.epoch, before.pause)
        gained, lost, extra = rows - before.rows, before.rows - rows, self._extra
        less_shared, newly_shared = extra.keys() & lost, gained & self._taken
        self._taken -= lost - less_shared
        self._taken |= gained
        for row in newly_shared:
            extra[row] = extra.get(row, 0) + 1
        for row in less_shared:
            extra[row] -= 1
            if not extra[row]:
                del extra[row]
        if less_shared or newly_shared:
            self._share(frozenset(extra), event.at_ms)

    def _close(self, member: str, at_ms: int) -> _State:
        since, rows, row_set, epoch, pause = state = self._states[member]
        if rows and at_ms > since:
            number = self._numbers[member]
            self._chart.spells.append(Spell(number, since, at_ms, row_set, epoch, pause))
        return state

    def _share(self, rows: Rows, at_ms: int) -> None:
        if self._shared and at_ms > self._shared_since:
            row_set = self._layout.row_set(self._shared, Overlap)
            self._chart.overlaps.append(Overlap(self._shared_since, at_ms, row_set))
        self._shared, self._shared_since = rows, at_ms


def _absences(events: Sequence[trace.Event], layout: Layout, end_ms: int) -> Iterator[Absence]:
    changes = [event for event in events if type(event) is trace.TopicChanged]
    changes += [trace.TopicChanged(end_ms, None, topic, 0) for topic in layout.spans]
    last = dict.fromkeys(layout.spans, (0, 0))
    for change in changes:
        if span := layout.spans.get(change.topic):
            since, size = last[change.topic]
            if size < len(span) and since < change.at_ms:
                yield Absence(since, change.at_ms, span.start + size, span.stop)
            last[change.topic] = change.at_ms, change.partitions


def _rebalances(events: Sequence[trace.Event], end_ms: int) -> Iterator[RebalanceSpan]:
    """A leader's assignment ends a rebalance. The broker's target ends one once it is reached."""
    started, outcome = None, ""
    for event in events:
        ended = type(event) is trace.GroupLoaded or (outcome and type(event) is trace.Settled)
        if type(event) is trace.RebalanceStarted:
            started = started or event
        elif started and type(event) is trace.TargetComputed:
            outcome = f"; {event.title}, {event.assignor}, by {event.leader or 'the broker'}"
            ended = not _by_broker(event)
        if started and ended:
            yield RebalanceSpan(started.at_ms, event.at_ms, started.reason + outcome)
            started, outcome = None, ""
    if started:
        yield RebalanceSpan(started.at_ms, end_ms, f"{started.reason}; it did not finish")
