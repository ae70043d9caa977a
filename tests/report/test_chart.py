"""What the page is given to draw agrees with the trace."""

import re
from collections import Counter
from importlib.resources import files
from itertools import accumulate, combinations
from math import dist

import pytest

import simulator
from simulator.report.html.run_page import page_of_result
from simulator.trace import Held, Paused, Resumed, TopicChanged
from tests.report.support import RESTART, Sharing, scenario

EVERYTHING = [
    {"at": "10s", "stall": "a", "for": "60s"},
    {"at": "20s", "grow": "orders", "partitions": 9},
    {"at": "25s", "create": "late", "partitions": 2},
    {"at": "26s", "subscribe": "b", "topics": ["orders", "late"]},
    {"at": "80s", "crash": "c"},
    {"at": "90s", "delete": "late"},
    {"at": "140s", "rolling_restart": "all"},
]


def drawn(chart, at_ms):
    """Owners, shared partitions and missing partitions at one time, decoded afresh."""
    names = [(topic, number) for topic, size in chart.topics for number in range(size)]
    sets = [set()]
    for base, gained, lost in chart.row_sets:
        sets.append(sets[base] - set(accumulate(lost)) | set(accumulate(gained)))

    def now(items):
        return [item for item in items if item.start <= at_ms < item.end]

    return (
        {
            (chart.members[spell.member], names[row], spell.pause)
            for spell in now(chart.spells)
            for row in sets[spell.row_set]
        },
        {names[row] for overlap in now(chart.overlaps) for row in sets[overlap.row_set]},
        {name for gap in now(chart.absences) for name in names[gap.first : gap.last]},
    )


@pytest.mark.parametrize("assignor", ["roundrobin", "cooperative-sticky", Sharing])
def test_the_chart_shows_the_trace_at_every_moment(assignor):
    events = [RESTART] if assignor is Sharing else EVERYTHING
    result = simulator.run(scenario(events), assignor, optimum=False)
    chart = page_of_result(result).sections[0].panels[0].chart
    held, pauses, sizes, expected = {}, {}, {}, {}
    for event in result.trace.events:
        if type(event) is Held:
            held[event.member] = event.partitions
        elif type(event) in (Paused, Resumed):
            pauses[event.member] = getattr(event, "cause", None)
        elif type(event) is TopicChanged:
            sizes[event.topic] = event.partitions
        owners = {(m, p, pauses.get(m)) for m, partitions in held.items() for p in partitions}
        shared = {p for p, count in Counter(p for _, p, _ in owners).items() if count > 1}
        absent = {(t, n) for t, size in chart.topics for n in range(sizes.get(t, 0), size)}
        expected[event.at_ms] = owners, shared, absent
    assert any(shared for _, shared, _ in expected.values())
    assert {at_ms: drawn(chart, at_ms) for at_ms in expected} == expected


# Machado, Oliveira and Fernandes (2009), at full severity, for linear RGB.
SIGHT = {
    "typical": [(1, 0, 0), (0, 1, 0), (0, 0, 1)],
    "protanopia": [(0.152, 1.053, -0.205), (0.115, 0.786, 0.099), (-0.004, -0.048, 1.052)],
    "deuteranopia": [(0.367, 0.861, -0.228), (0.280, 0.673, 0.047), (-0.012, 0.043, 0.969)],
    "tritanopia": [(1.256, -0.077, -0.179), (-0.078, 0.931, 0.148), (0.005, 0.691, 0.304)],
}


def seen(colour, sight):
    light = [(byte / 255) ** 2.2 for byte in bytes.fromhex(colour[1:])]
    mixed = (sum(a * b for a, b in zip(row, light, strict=True)) for row in SIGHT[sight])
    return [255 * min(max(value, 0), 1) ** (1 / 2.2) for value in mixed]


@pytest.mark.parametrize("sight", SIGHT)
def test_owners_and_no_owner_look_different(sight):
    style = (files("simulator.report.html") / "static/page.css").read_text().partition("@media")[0]
    palette = re.findall(r"--m\d: (#\w+)", style)
    assert len(palette) == 8
    pairs = combinations([*palette, "#ffffff"], 2)
    assert min(dist(seen(a, sight), seen(b, sight)) for a, b in pairs) > 30


def test_the_measure_of_sight_confuses_red_with_green():
    assert dist(seen("#d62728", "deuteranopia"), seen("#2c8c2c", "deuteranopia")) < 30
