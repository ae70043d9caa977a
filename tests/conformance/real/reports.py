"""What a consumer process tells the director."""

from typing import NamedTuple


class Ready(NamedTuple):
    """It has connected, and waits for the order to start."""


class Knocked(NamedTuple):
    """It has a JoinGroup to send, and waits to be let through."""


class Named(NamedTuple):
    """The broker issued it an id."""

    member_id: str


class Joined(NamedTuple):
    generation: int
    protocol: str
    leader_id: str
    members: dict[str, str | None]
    """For the leader: each member id and its instance id, in the broker's order."""


class Planned(NamedTuple):
    """The broker accepted this leader's plan."""

    generation: int
    shares: dict[str, list[tuple[str, int]]]


class RoundEnded(NamedTuple):
    """Its SyncGroup was answered, or its JoinGroup refused."""


class Adopted(NamedTuple):
    generation: int
    partitions: list[tuple[str, int]]


class Lost(NamedTuple):
    """Its listener was told that its partitions are gone."""


class Refused(NamedTuple):
    error: str


class Died(NamedTuple):
    error: str


class Beat(NamedTuple):
    """A heartbeat succeeded."""

    sent_at: float
    topics: set[str]
    idle: bool
    """It has no wish to rejoin and no record in hand."""
    held: list[tuple[str, int]]
    known: dict[str, int]
    """The size of each topic in its metadata."""


class Handling(NamedTuple):
    """Its handler has been given a record."""


class Handled(NamedTuple):
    serial: int


class Delayed(NamedTuple):
    """Something that should take no time took long."""

    what: str
    since: float
    seconds: float
