"""What happens to a service, step by step, and the one line that says so."""

import re
from collections.abc import Collection, Iterator
from random import Random
from typing import Literal, NamedTuple, TypeAlias, cast, get_args

from simulator.errors import quote
from simulator.testing.cluster_state import Moment

Kind: TypeAlias = Literal["join", "leave", "deploy", "crash", "stall", "cut"]
KINDS: tuple[Kind, ...] = get_args(Kind)
MOMENTS: tuple[Moment, ...] = get_args(Moment)
FAULTS: tuple[Kind, ...] = ("crash", "stall", "cut")

_EVENT_COUNTS, _PROCESS_COUNTS = (1, 1, 1, 1, 2, 2, 3), (1, 1, 2, 2, 2, 3)
"""Small histories are the quickest to play, and most faults need no more."""
_WAITS_MS = (10, 300, 2_000)
_TRICKLE, _TRICKLE_MS = 6, 300


class Send(NamedTuple):
    record: int
    """Its place in the user's list."""


class Wait(NamedTuple):
    ms: int | None
    """None waits until the cluster has drained."""


class Event(NamedTuple):
    kind: Kind
    process: int = 0
    """Which of those that are running, counted back from the newest."""
    moment: Moment | None = None
    """If given, it happens to the process that next reaches this moment."""


Step: TypeAlias = Send | Wait | Event
DRAIN = Wait(None)


class History(NamedTuple):
    seed: int
    processes: int
    """How many have settled before the first step."""
    steps: tuple[Step, ...]

    @property
    def records(self) -> tuple[int, ...]:
        return tuple(step.record for step in self.steps if isinstance(step, Send))

    @property
    def events(self) -> tuple[Event, ...]:
        return tuple(step for step in self.steps if isinstance(step, Event))

    def __str__(self) -> str:
        return " ".join([f"seed={self.seed} processes={self.processes}", *map(_word, self.steps)])


def _word(step: Step) -> str:
    if isinstance(step, Send):
        return f"send:{step.record}"
    if isinstance(step, Wait):
        return "drain" if step.ms is None else f"wait:{step.ms}ms"
    if step.moment:
        return f"{step.kind}@{step.moment}"
    return step.kind if step.kind in ("join", "deploy") else f"{step.kind}:{step.process}"


def parse(line: str, records: int) -> History:
    if not (head := re.match(r"\s*seed=(-?\d+)\s+processes=([1-9]\d?)\b", line)):
        raise ValueError(f"replay must begin like 'seed=1 processes=2', not {quote(line)}")
    history = History(int(head[1]), int(head[2]), tuple(map(_step, line[head.end() :].split())))
    if beyond := [index for index in history.records if index >= records]:
        raise ValueError(f"replay sends record {beyond[0]}, but only {records} were given")
    return history


def _step(word: str) -> Step:
    if word == "drain":
        return DRAIN
    if found := re.fullmatch(r"send:(\d+)", word):
        return Send(int(found[1]))
    if found := re.fullmatch(r"wait:(\d+)ms", word):
        return Wait(int(found[1]))
    if found := re.fullmatch(rf"({'|'.join(FAULTS)})@({'|'.join(MOMENTS)})", word):
        return Event(cast(Kind, found[1]), moment=cast(Moment, found[2]))
    if found := re.fullmatch(rf"({'|'.join(KINDS)})(?::(\d+))?", word):
        return Event(cast(Kind, found[1]), int(found[2] or 0))
    raise ValueError(f"replay has an unknown step, {quote(word)}")


def draw(chance: Random, records: int, kinds: Collection[Kind]) -> History:
    """Every record is sent, in the order given, in bursts between which things happen."""
    allowed = [kind for kind in KINDS if kind in kinds]
    count = chance.choice(_EVENT_COUNTS) if allowed else 0
    between: list[list[Step]] = [[] for _ in range(records + 1)]
    for _ in range(count):
        place = chance.randint(0, records)
        for steps in _episode(chance, chance.choice(allowed), kinds):
            between[place] += steps
            if chance.random() < 0.3:  # The next records trickle in, so a commit falls among them.
                for later in between[place + 1 : place + _TRICKLE]:
                    later.append(Wait(_TRICKLE_MS))
            place = chance.randint(place, records)
    for _ in range(chance.randint(0, 3)):
        between[chance.randint(0, records)].append(Wait(chance.choice(_WAITS_MS)))
    steps = between[0]
    for record in range(records):
        steps += [Send(record), *between[record + 1]]
    return History(chance.getrandbits(20), chance.choice(_PROCESS_COUNTS), tuple(steps))


def _episode(chance: Random, kind: Kind, kinds: Collection[Kind]) -> Iterator[list[Step]]:
    """An event and the waits around it. After a join, partitions often come back by a leave."""

    def wait() -> list[Step]:
        return chance.choice([[], [Wait(chance.choice(_WAITS_MS))], [DRAIN], [DRAIN]])

    if kind in FAULTS and chance.random() < 0.75:
        yield [*wait(), Event(kind, moment=chance.choice(MOMENTS))]
    elif kind in ("join", "deploy"):
        yield [*wait(), Event(kind), *wait()]
    else:
        yield [*wait(), Event(kind, chance.randrange(max(_PROCESS_COUNTS))), *wait()]
    if kind == "join" and "leave" in kinds and chance.random() < 0.7:
        yield [*wait(), Event("leave"), *wait()]
