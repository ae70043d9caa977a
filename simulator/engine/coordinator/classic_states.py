"""The states of a classic group, and the legal moves between them."""

from enum import Enum, auto


class State(Enum):
    EMPTY = auto()
    PREPARING = auto()
    COMPLETING = auto()
    STABLE = auto()


class Cause(Enum):
    TRIGGER = auto()
    JOIN_ENDED = auto()
    ALL_GONE = auto()
    LEADER_SYNCED = auto()


TRANSITIONS = {
    (State.EMPTY, Cause.TRIGGER): State.PREPARING,
    (State.PREPARING, Cause.JOIN_ENDED): State.COMPLETING,
    (State.PREPARING, Cause.ALL_GONE): State.EMPTY,
    (State.COMPLETING, Cause.TRIGGER): State.PREPARING,
    (State.COMPLETING, Cause.LEADER_SYNCED): State.STABLE,
    (State.STABLE, Cause.TRIGGER): State.PREPARING,
}


def advance(state: State, cause: Cause) -> State:
    """The next state. A move that is not in the table is a fault in the model."""
    if (state, cause) not in TRANSITIONS:
        raise RuntimeError(f"{cause.name} cannot happen in {state.name}")
    return TRANSITIONS[state, cause]
