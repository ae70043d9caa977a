"""The events that only a real group's trace has. `watch` and `explain` write them.

They see a group from outside, so they know less than the engine does of what members hold, and have
to say what they saw of delays. Times are milliseconds since the observation began.
"""

from typing import NamedTuple, TypeAlias


class Joined(NamedTuple):
    """A member id entered the group or, if `at_start`, was in it when the observation began."""

    at_ms: int
    group: str
    member: str
    member_id: str
    at_start: bool


class Committed(NamedTuple):
    """The first commit that was seen of this member id."""

    at_ms: int
    group: str
    member: str
    member_id: str


class Silent(NamedTuple):
    """A member that is about to be removed has done nothing since `since_ms`."""

    at_ms: int
    group: str
    member: str
    member_id: str
    since_ms: int


class HeldUp(NamedTuple):
    """The current rebalance has waited for this member, from `since_ms` to `until_ms`."""

    at_ms: int
    group: str
    member: str
    member_id: str
    since_ms: int
    until_ms: int


class Stalled(NamedTuple):
    """Records waited in these partitions, and their owner committed none of them."""

    at_ms: int
    group: str
    member: str
    member_id: str
    since_ms: int
    until_ms: int
    partitions: dict[str, list[int]]
    reads_others: bool


class Overloaded(NamedTuple):
    """More records a second arrive for a member than it handles, and its lag has grown."""

    at_ms: int
    group: str
    member: str
    arriving: float
    capacity: float


class Rebalanced(NamedTuple):
    """The group is stable again, and this many partitions were seen to change owner."""

    at_ms: int
    group: str
    moves: int


class Unseen(NamedTuple):
    """Nothing is known of the time since `since_ms`."""

    at_ms: int
    group: str
    since_ms: int


class Logged(NamedTuple):
    """A line of a log, for a finding to quote. `subject` is what it tells of the member."""

    at_ms: int
    group: str
    member: str | None
    subject: str
    file: str
    line: str


Observed: TypeAlias = (
    Joined | Committed | Silent | HeldUp | Stalled | Overloaded | Rebalanced | Unseen | Logged
)
