"""The states of a classic group, and the legal moves between them."""

from enum import Enum, auto


class GroupState(Enum):
    EMPTY = auto()
    PREPARING = auto()
    COMPLETING = auto()
    STABLE = auto()


class StateChange(Enum):
    TRIGGER = auto()
    JOIN_ENDED = auto()
    ALL_GONE = auto()
    LEADER_SYNCED = auto()


TRANSITIONS = {
    (GroupState.EMPTY, StateChange.TRIGGER): GroupState.PREPARING,
    (GroupState.PREPARING, StateChange.JOIN_ENDED): GroupState.COMPLETING,
    (GroupState.PREPARING, StateChange.ALL_GONE): GroupState.EMPTY,
    (GroupState.COMPLETING, StateChange.TRIGGER): GroupState.PREPARING,
    (GroupState.COMPLETING, StateChange.LEADER_SYNCED): GroupState.STABLE,
    (GroupState.STABLE, StateChange.TRIGGER): GroupState.PREPARING,
}


def advance(state: GroupState, cause: StateChange) -> GroupState:
    """The next state. A move that is not in the table is a fault in the model."""
    if (state, cause) not in TRANSITIONS:
        raise RuntimeError(f"{cause.name} cannot happen in {state.name}")
    return TRANSITIONS[state, cause]
