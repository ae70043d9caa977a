"""How good an assignor is, as opposed to whether it is right. A grade never fails a check."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from math import log

from simulator.analysis.changes import changes as changes_in
from simulator.analysis.rules import qualities
from simulator.check.histories import GROUP, History, Space, history
from simulator.check.shared_state import SharedState
from simulator.check.subject import Grade, examples
from simulator.common.wording import listing, plural
from simulator.hosts.calls import Calls
from simulator.result import Result

Play = Callable[[History], Result]

_SAMPLE = 50
_GROUP_SIZES = (10, 40, 160)
_PARTITIONS_EACH = 10
_SLOW_S = 0.05
"""A call that takes this long is not tried on a group four times the size."""
_NEARLY_LINEAR = 1.5


def of_changes(play: Play, space: Space, seed: int) -> Iterator[Grade]:
    calm = partial(history, space=replace(space, calm=True))
    results = map(play, examples(calm, _SAMPLE, f"{seed}/changes"))
    changes = [
        change for result in results if result.ok for change in changes_in(result.trace.events)
    ]
    if not changes:
        return
    total = len(changes)
    best = total - sum(qualities.unbalanced(change) is not None for change in changes)
    text = f"the best possible after {best} of {plural(total, 'change')}"
    yield Grade("balance", best == total, text, {"changes": total, "best": best})

    moves = sum(change.actual.moves for change in changes)
    fewest = sum(qualities.best(change).moves for change in changes)
    text = f"{plural(moves, 'partition')} taken from live owners; best balance needs {fewest:,}"
    sticky = not any(map(qualities.unsticky, changes))
    yield Grade("moves", sticky, text, {"moves": moves, "fewest": fewest})

    if space.protocols[0] == "consumer":
        return  # The broker computes one target for a change, whatever its assignor does.
    most = max(change.rebalances for change in changes)
    yield Grade("rounds", most <= 2, f"at most {most} to settle", {"most": most})


def member_order(play: Play, space: Space, seed: int) -> Grade:
    sample = list(examples(partial(history, space=space), _SAMPLE, f"{seed}/order"))
    expect = {"expect": {"require": ["order-independent"]}}
    found = sum(
        any(violation.rule == "order-independent" for violation in play(h | expect).violations)
        for h in sample
    )
    text = f"changes the assignment in {found or 'none'} of {len(sample)} histories"
    return Grade("member order", not found, text, {"histories": len(sample), "dependent": found})


def shared_state(state: SharedState) -> Grade:
    text = "none seen"
    if state.changed:
        text = (
            f"{listing(sorted(state.changed))}: consumers in one process share this, as all "
            "members do here; keep it on self"
        )
    return Grade("shared state", not state.changed, text, {"names": len(state.changed)})


def time_growth(play: Play, calls: Calls) -> Iterator[Grade]:
    """The slowest `assign()` as a member joins ever larger groups."""
    seconds: dict[int, float] = {}
    for size in _GROUP_SIZES:
        calls.slowest = {}
        joining = {
            "topics": {f"topic-{n}": size for n in range(_PARTITIONS_EACH)},
            "groups": {GROUP: {"members": size - 1}},
            "events": [{"at": "1m", "join": "newcomer"}],
        }
        if not play(joining).ok:
            break
        seconds[size] = max(calls.slowest.get("assign", 0), 1e-6)
        if seconds[size] > _SLOW_S:
            break
    if len(seconds) < 2:
        return
    small, large = list(seconds)[-2:]
    power = log(seconds[large] / seconds[small], large / small)
    text = (
        f"{seconds[large] * 1e3:,.1f} ms for {large} members and {large * _PARTITIONS_EACH:,} "
        f"partitions; grows as size^{power:.1f}"
    )
    figures = {"members": large, "seconds": seconds[large], "power": power}
    yield Grade("time", power < _NEARLY_LINEAR, text, figures)
