"""A real group as a chart of two steps: as it stands, and after the moves that would balance it."""

from collections import Counter

from simulator.audit import GroupAudit
from simulator.common.wording import plural
from simulator.report.html.chart import Chart, Layout, Mark, Overlap, Spell


def chart_of_audit(group: GroupAudit) -> Chart:
    moves = group.balance.moves if group.balance and not group.violations else ()
    phases = ["as it stands"] + [f"after {plural(len(moves), 'move')}"] * bool(moves)
    chart = Chart(list(group.topics.items()), list(group.members), len(phases), phases)
    layout = Layout(chart)
    now = {name: layout.rows_by_topic(member.owns) for name, member in group.members.items()}
    later = {name: set(rows) for name, rows in now.items()}
    for move in moves:
        row = layout.spans[move.topic][move.partition]
        later[move.source].discard(row)
        later[move.target].add(row)
    for number, name in enumerate(group.members):
        for step, rows in enumerate([now[name], frozenset(later[name])][: len(phases)]):
            chart.spells.append(Spell(number, step, step + 1, layout.holding(rows, name)))

    owners = Counter(row for rows in now.values() for row in rows)
    if shared := frozenset(row for row, count in owners.items() if count > 1):
        chart.overlaps.append(Overlap(0, 1, layout.holding(shared)))
    for finding in group.violations:
        holding = layout.holding(layout.rows_by_topic(finding.partitions))
        chart.marks.append(Mark(0, "violation", finding.rule, finding.message, holding))
    for topic, span in layout.spans.items():
        lags = group.lag.get(topic, {}).items()
        chart.lags |= {span[number]: lag for number, lag in lags if 0 <= number < len(span)}
    return chart
