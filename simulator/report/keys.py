"""A `KeyReport` for the terminal."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from simulator.errors import quote
from simulator.keys.result import KeyReport

_ALL_PARTITIONS_UP_TO = 32
_EACH_END = 8
_BAR_WIDTH = 30


def render(report: KeyReport) -> RenderableType:
    return Group(*_sections(report))


def _sections(report: KeyReport) -> Iterator[RenderableType]:
    about = "" if report.exact else "about "
    yield Text(
        f"{report.records:,} records with {about}{report.distinct_keys:,} distinct keys "
        f"on {report.partitions:,} partitions by {report.hash}"
    )
    if report.unkeyed_records:
        yield Text(f"Left out for having no key: {report.unkeyed_records:,}")
    yield Text(f"Skew {report.skew:.2f} (the busiest partition over the mean; 1 is even)", "bold")
    if empty := report.records_by_partition.count(0):
        yield Text(f"Partitions that get nothing: {empty:,}")
    yield from ("", _partitions(report))
    if report.hottest:
        yield from ("", _hottest(report))
        yield from _remarks(report)
    yield from ("", _changes(report, about))


def _table(first: str, *figures: str) -> Table:
    columns = (Column(title, justify="right", no_wrap=True) for title in figures)
    return Table(Column(first, overflow="fold"), *columns, box=None, pad_edge=False)


def _partitions(report: KeyReport) -> Table:
    loads = report.records_by_partition
    table = _table("Partition", "Records", "Share", "Of mean")
    table.add_column()
    busiest = max(loads)

    def add(number: int) -> None:
        share = loads[number] / report.records
        bar = "#" * round(_BAR_WIDTH * loads[number] / busiest)
        figures = f"{loads[number]:,}", f"{share:.1%}", f"{share * len(loads):.2f}"
        table.add_row(str(number), *figures, bar)

    if len(loads) <= _ALL_PARTITIONS_UP_TO:
        for number in range(len(loads)):
            add(number)
        return table
    ranked = sorted(range(len(loads)), key=loads.__getitem__, reverse=True)
    for number in ranked[:_EACH_END]:
        add(number)
    table.add_row(f"({len(loads) - 2 * _EACH_END:,} more)")
    for number in ranked[-_EACH_END:]:
        add(number)
    return table


def _hottest(report: KeyReport) -> Table:
    table = _table("Hottest keys", "Records", "Share", "Partition")
    for hot in report.hottest:
        records = f"{hot.records:,}"
        if hot.records_at_most > hot.records:
            records += f" to {hot.records_at_most:,}"
        share = f"{hot.records / report.records:.1%}"
        table.add_row(Text(quote(hot.key)), records, share, str(hot.partition))
    return table


def _remarks(report: KeyReport) -> Iterator[str]:
    fair_shares = report.hottest[0].records * report.partitions / report.records
    if fair_shares > 1:
        yield f"The hottest key alone makes a skew of {fair_shares:.2f}: no hash can split it."
    if any(hot.key == "null" for hot in report.hottest):
        yield "'null' is counted as a key, but the console consumer prints it for no key too."


def _changes(report: KeyReport, about: str) -> Table:
    table = _table("Change", "Keys moved", "Records moved", "Skew after")
    for change in report.changes:
        grown = change.hash == report.hash
        table.add_row(
            f"grow to {change.partitions:,}" if grown else f"hash by {change.hash}",
            f"{about}{change.keys_moved:.1%}",
            f"{change.records_moved:.1%}",
            f"{change.skew:.2f}",
        )
    return table
