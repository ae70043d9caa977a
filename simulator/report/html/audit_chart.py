"""A real group as a chart of two steps: as it stands, and with the best balance."""

from collections import Counter

from simulator.audit import GroupAudit
from simulator.common.wording import plural
from simulator.report.html.chart import Chart, Layout, Overlap, Spell


def chart_of_audit(group: GroupAudit) -> Chart:
    moves = group.balance.steps if group.balance else ()
    phases = ["as it stands"]
    if moves:
        phases.append(f"after {plural(len(moves), 'move')}")
    chart = Chart(list(group.topics.items()), list(group.members), len(phases), phases)
    chart.moves = [
        f"{move.topic}[{move.partition}] from {move.source or 'no owner'} to {move.target}"
        for move in moves
    ]
    layout = Layout(chart)
    now = {name: layout.rows_by_topic(member.owns) for name, member in group.members.items()}
    # Of several owners, the best balance starts from the first.
    later = {row: name for name, rows in reversed(now.items()) for row in rows}
    later |= {layout.spans[move.topic][move.partition]: move.target for move in moves}
    by_owner: dict[str, set[int]] = {name: set() for name in now}
    for row, name in later.items():
        by_owner[name].add(row)
    for number, name in enumerate(group.members):
        for step, rows in enumerate([now[name], frozenset(by_owner[name])][: len(phases)]):
            chart.spells.append(Spell(number, step, step + 1, layout.row_set(rows, name)))

    owners = Counter(row for rows in now.values() for row in rows)
    if shared := frozenset(row for row, count in owners.items() if count > 1):
        chart.overlaps.append(Overlap(0, 1, layout.row_set(shared)))
    chart.marks += layout.marks(group.violations, group.hazards)
    for topic, span in layout.spans.items():
        lags = group.lag.get(topic, {}).items()
        chart.lags |= {span[number]: lag for number, lag in lags if 0 <= number < len(span)}
    return chart
