"""Makes a failing history as small as it will go."""

from collections.abc import Callable, Iterator

from simulator.testing.services.history import DRAIN, Event, History, Send, Step, Wait

_SMALL = 2
"""With more records than this, other seeds are tried too: one may fail with fewer."""
_OTHER_SEEDS = 4


def shrink(history: History, fails: Callable[[History], bool]) -> History:
    known: dict[str, bool] = {}

    def still_fails(candidate: History) -> bool:
        if (line := str(candidate)) not in known:
            known[line] = bool(candidate.records) and fails(candidate)
        return known[line]

    while True:
        history = _without_runs(history, still_fails)
        simpler = next(filter(still_fails, _simpler(history)), None)
        if simpler is None:
            return history
        history = simpler


def _without_runs(history: History, fails: Callable[[History], bool]) -> History:
    """Leave out events first, then ever shorter runs of records, then waits."""
    for kind in (Event, Send, Wait):
        length = max(len(_places(history, kind)) // 2, 1) if kind is Send else 1
        while length:
            start = 0
            while run := _places(history, kind)[start : start + length]:
                if fails(candidate := _without(history, *run)):
                    history = candidate
                else:
                    start += length
            length //= 2
    return history


def _simpler(history: History) -> Iterator[History]:
    """Each is smaller by `size`, so shrinking ends."""
    candidates = [*_edits(history)]
    if len(history.records) > _SMALL:
        singles = [_without(history, place) for place in range(len(history.steps))]
        seeds = range(history.seed + 1, history.seed + 1 + _OTHER_SEEDS)
        candidates += [each._replace(seed=seed) for seed in seeds for each in singles]
    return (each for each in candidates if size(each) < size(history))


def _edits(history: History) -> Iterator[History]:
    steps, events = history.steps, _places(history, Event)
    for processes in range(1, history.processes):
        yield history._replace(processes=processes)
    for place in events:
        yield _without(history, place)._replace(processes=history.processes + 1)
        for other in events:
            yield _without(history, place, other)
    for place, step in enumerate(steps):
        # A record, or an event, may be there only for the time that it takes.
        yield _replaced(history, place, DRAIN)
        if isinstance(step, Event) and step.process:
            yield _replaced(history, place, step._replace(process=0))
    # Or the fault may strike the wrong record until the ones before it are out of the way.
    for place in events:
        for first in _places(history, Send):
            yield _without(history, *range(first, place))


def size(history: History) -> tuple[int, ...]:
    timed = sum(isinstance(step, Wait) and step != DRAIN for step in history.steps)
    chosen = sum(event.process for event in history.events)
    sizes = len(history.events), len(history.records), history.processes, len(history.steps)
    return *sizes, timed, chosen


def _places(history: History, kind: type) -> list[int]:
    return [place for place, step in enumerate(history.steps) if isinstance(step, kind)]


def _without(history: History, *places: int) -> History:
    left_out = set(places)
    steps = tuple(step for place, step in enumerate(history.steps) if place not in left_out)
    return history._replace(steps=steps)


def _replaced(history: History, place: int, step: Step) -> History:
    return history._replace(steps=(*history.steps[:place], step, *history.steps[place + 1 :]))
