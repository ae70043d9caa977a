"""An audit, for a terminal."""

from collections.abc import Sequence
from itertools import groupby

from rich.console import Console
from rich.table import Table
from rich.text import Text

from simulator.audit import Audit, Finding, GroupAudit
from simulator.audit.checks import span
from simulator.common.wording import plural
from simulator.report.terminal import safe
from simulator.scenario.ranges import format_ranges

_MEMBERS_SHOWN = 20
_SHOWN_OF_A_KIND = 5
_COLOURS = {"healthy": "green", "warning": "yellow", "rebalancing": "cyan", "broken": "red"}


def print_audit(audit: Audit, console: Console) -> None:
    for number, group in enumerate(audit.groups.values()):
        if number:
            console.print()
        console.print(_headline(group))
        if group.state == "rebalancing":
            console.print("Owners are changing, so nothing is judged. Audit again in a minute;")
            console.print("a group that is rebalancing every time is stuck.")
            continue
        if group.members:
            console.print()
            console.print(_members(group))
            console.print()
        _print_findings(group.violations, "red", console)
        _print_findings(group.hazards, "yellow", console)
        _print_balance(group, console)


def _headline(group: GroupAudit) -> Text:
    facts = [
        plural(len(group.members), "member"),
        plural(len(group.topics), "topic"),
        plural(sum(group.topics.values()), "partition"),
        group.strategy,
        group.total_lag is not None and f"lag {group.total_lag:,}",
    ]
    return Text.assemble(
        (safe(group.name), "bold"),
        ": ",
        (group.status, f"bold {_COLOURS[group.status]}"),
        safe(f" ({', '.join(fact for fact in facts if fact)})"),
    )


def _members(group: GroupAudit) -> Table:
    table = Table(box=None, pad_edge=False)
    table.add_column("member", overflow="fold")
    for heading in ("partitions", "at best", "lag"):
        table.add_column(heading, justify="right")
    table.add_column("owns", overflow="fold")
    names = list(group.members)
    if len(names) > _MEMBERS_SHOWN:
        names.sort(key=lambda name: -group.members[name].partitions)
        names = names[: _MEMBERS_SHOWN // 2] + names[-_MEMBERS_SHOWN // 2 :]
        table.caption = f"The fullest and emptiest of {len(group.members):,}; --json has all."
        table.caption_justify = "left"
    for name in names:
        member = group.members[name]
        owns = [f"{topic} {_shortened(format_ranges(held))}" for topic, held in member.owns.items()]
        numbers = (member.partitions, member.best, member.lag)
        cells = ("-" if number is None else f"{number:,}" for number in numbers)
        table.add_row(safe(name), *cells, safe(_shortened("; ".join(owns), 60) or "-"))
    return table


def _shortened(text: str, width: int = 40) -> str:
    return text if len(text) <= width else f"{text[: width - 3]}..."


def _first_few(lines: list[str]) -> list[str]:
    rest = len(lines) - _SHOWN_OF_A_KIND
    return lines if rest < 2 else [*lines[:-rest], f"and {rest:,} more; --json has all"]


def _print_findings(findings: Sequence[Finding], colour: str, console: Console) -> None:
    for rule, of_rule in groupby(findings, lambda finding: finding.rule):
        for message in _first_few([finding.message for finding in of_rule]):
            console.print(Text.assemble((f"{rule}: ", colour), safe(message)), soft_wrap=True)


def _print_balance(group: GroupAudit, console: Console) -> None:
    if not (balance := group.balance):
        return
    if balance.moves:
        moves = [f"{m.topic}-{m.partition} from {m.source} to {m.target}" for m in balance.moves]
        console.print("These moves would even out the counts:")
        for move in _first_few(moves):
            console.print(safe(f"  {move}"), soft_wrap=True)
    else:
        counts = span(balance.best_fewest, balance.best_most)
        console.print(f"No move would improve the balance. Partitions a member: {counts}.")
