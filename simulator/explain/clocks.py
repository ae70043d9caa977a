"""Puts one group's statements in order of time, though their logs may differ in time zone."""

from collections.abc import Sequence
from operator import attrgetter
from statistics import median_low

from simulator.common.wording import listing, seconds
from simulator.explain.logs import LogSource, Statement
from simulator.explain.prefixes import DAY_MS

_ZONE_STEP_MS = 900_000


def in_order(statements: Sequence[Statement], notes: list[str]) -> tuple[list[Statement], bool]:
    """Also whether they have times. If not, they are a millisecond apart, as they were read."""
    timed = [each for each in statements if each.at_ms]
    if not timed:
        notes.append("the lines have no times, so nothing is known of delays")
        return [each._replace(at_ms=number) for number, each in enumerate(statements)], False
    if len(timed) < len(statements):
        files = dict.fromkeys(each.source.file for each in statements if not each.at_ms)
        notes.append(f"left out the lines without a time, of {listing(files)}")
    if shifts := _shifts(timed):
        timed = [each._replace(at_ms=each.at_ms + shifts.get(each.source, 0)) for each in timed]
        for file, shift_ms in {source.file: ms for source, ms in shifts.items()}.items():
            if abs(shift_ms) < DAY_MS:  # Otherwise it has only been given a date.
                how = f"{seconds(abs(shift_ms))} {'later' if shift_ms > 0 else 'earlier'}"
                notes.append(f"took the times of {file} to be {how}, to match the other logs")
    # Two files may hold the same lines, as server.log and a container's output do.
    unique = {}
    for each in timed:
        file = "" if each.source.author == "coordinator" else each.source.file
        unique[each.at_ms, each.line, each.source.origin, file] = each
    return sorted(unique.values(), key=attrgetter("at_ms")), True


def _shifts(statements: Sequence[Statement]) -> dict[LogSource, int]:
    """Whole time zones, from the generations and joins that two logs both tell of."""
    landmarks: dict[LogSource, dict[str, int]] = {}
    for at_ms, kind, member_id, fields, source, _ in statements:
        if kind == "stable" or (kind == "join" and member_id):
            name = fields["generation"] if kind == "stable" else member_id
            landmarks.setdefault(source, {}).setdefault(name, at_ms)
    known: dict[str, int] = {}
    shifts: dict[LogSource, int] = {}
    for source in sorted(landmarks, key=lambda source: source.author != "coordinator"):
        own = landmarks[source]
        gaps = [known[name] - at_ms for name, at_ms in own.items() if name in known]
        gap_ms = median_low(gaps) if gaps and source.author != "coordinator" else 0
        shift_ms = _ZONE_STEP_MS * round(gap_ms / _ZONE_STEP_MS)
        # Any other gap is a group that was deleted, and counts its generations anew.
        if shift_ms and abs(gap_ms - shift_ms) < _ZONE_STEP_MS / 10:
            shifts[source] = shift_ms
        known = {name: at_ms + shifts.get(source, 0) for name, at_ms in own.items()} | known
    return shifts
