"""What `size` found, as lines of text."""

from collections.abc import Iterator

from simulator.common.wording import per_second, plural
from simulator.report.terminal import Line, Tone, wrapped
from simulator.size import GroupSize, Sizing


def render(sizing: Sizing) -> Iterator[Line]:
    """Users' text is not escaped here."""
    scaled = f", with {sizing.traffic:g} times its traffic" if sizing.traffic != 1 else ""
    yield Line(sizing.scenario + scaled, "strong")
    for name, group in sizing.groups.items():
        yield Line()
        yield from _answer(name, group)
        for note in group.notes:
            yield from wrapped(note, "  ")
    if sizing.guesses:
        yield Line()
    for guess in sizing.guesses:
        yield from (Line(line.text, "warning") for line in wrapped(guess))


def _answer(name: str, group: GroupSize) -> Iterator[Line]:
    traffic = f"{per_second(group.records_per_second)} records a second"
    if group.members is None:
        yield Line(f"{name}: no number of members keeps up with {traffic}", "bad")
        yield from wrapped(f"{group.reason}.", "  ")
        return
    verb = "keeps" if group.members == 1 else "keep"
    heading = f"{name}: {plural(group.members, 'member')} {verb} up with {traffic}"
    tone: Tone = "good" if group.members <= group.current else "warning"
    yield Line(f"{heading}; it has {group.current:,}", tone)
    yield Line(f"  The busiest then works at {group.busiest or 0:.0%} of its capacity.")
    for count, when, cure in (
        (group.through_deploy, "Through a deploy", "restart them more slowly (--pace)"),
        (group.with_one_lost, "With one lost", "the others cannot take its partitions"),
    ):
        answer = plural(count, "member") if count else f"no number is enough: {cure}"
        yield Line(f"  {when}: {answer}.")
