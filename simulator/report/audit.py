"""An audit, for a terminal."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from math import inf

from rich.console import Console
from rich.table import Table
from rich.text import Text

from simulator.audit import Audit, Finding, GroupAudit
from simulator.audit.wording import name_age, name_lag, name_partitions, span
from simulator.common.wording import plural
from simulator.report.terminal import safe
from simulator.scenario.ranges import format_ranges

_MEMBERS_SHOWN = 20
_SHOWN_OF_A_KIND = 5
REBALANCING = (
    "Owners are changing, so they are not judged. If it says this every time, "
    "`groupsim watch` finds out why."
)
_COLOURS = {"healthy": "green", "warning": "yellow", "rebalancing": "cyan", "broken": "red"}


def print_audit(audit: Audit, console: Console) -> None:
    for number, group in enumerate(audit.groups.values()):
        if number:
            console.print()
        print_group(group, console)


def print_group(group: GroupAudit, console: Console) -> None:
    console.print(_headline(group), soft_wrap=True)
    if wait := waiting_time(group):
        console.print(safe(wait), soft_wrap=True)
    if group.state == "rebalancing":
        for line in _first_few(list(awaited(group))):
            console.print(safe(line), soft_wrap=True)
        console.print(REBALANCING)
    elif group.members:
        console.print()
        console.print(_members(group))
        console.print()
    _print_findings(group.violations, "red", console)
    _print_findings(group.hazards, "yellow", console)
    _print_balance(group, console)


def waiting_time(group: GroupAudit) -> str:
    """Its lag in seconds, and the time to catch up, as far as they are known."""
    sentences = []
    if oldest := group.oldest:
        where = name_partitions({oldest.topic: [oldest.partition]})
        sentences.append(f"The oldest unread record is {name_age(oldest.age_s)} old, on {where}.")
    if group.catch_up_s == inf:
        sentences.append("At the sampled rates, the group will not catch up.")
    elif group.catch_up_s is not None:
        sentences.append(f"At the sampled rates, it catches up in {name_age(group.catch_up_s)}.")
    return " ".join(sentences)


def awaited(group: GroupAudit) -> Iterator[str]:
    for name, member in group.members.items():
        if member.revoking:
            yield f"{name} has yet to hand over {name_partitions(member.revoking)}"


def protocol_facts(group: GroupAudit) -> list[str]:
    if group.protocol == "classic":
        return []
    facts = ["consumer protocol"]
    if group.epoch is not None:
        facts.append(f"group epoch {group.epoch}")
    if group.assignment_epoch not in (None, group.epoch):
        facts.append(f"target epoch {group.assignment_epoch}")
    return facts


def _headline(group: GroupAudit) -> Text:
    facts = [plural(len(group.members), "member")]
    if group.topics:
        facts.append(plural(len(group.topics), "topic"))
        facts.append(plural(sum(group.topics.values()), "partition"))
    if group.strategy:
        facts.append(group.strategy)
    facts += protocol_facts(group)
    if group.total_lag is not None:
        facts.append(name_lag(group.total_lag, partial=group.uncommitted > 0))
    return Text.assemble(
        (safe(group.name), "bold"),
        ": ",
        (group.status, f"bold {_COLOURS[group.status]}"),
        safe(f" ({', '.join(facts)})"),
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
    if not (balance := group.balance) or group.fixed_layout:
        return
    if moves := listed_moves(group):
        console.print("These moves would give the best balance:")
        for move in _first_few(moves):
            console.print(safe(f"  {move}"), soft_wrap=True)
    else:
        counts = span(balance.best_fewest, balance.best_most)
        console.print(f"No move would improve the balance. Partitions a member: {counts}.")


def listed_moves(group: GroupAudit) -> list[str]:
    moves = group.balance.steps if group.balance else ()
    return [f"{m.topic}-{m.partition} from {m.source or 'no owner'} to {m.target}" for m in moves]
