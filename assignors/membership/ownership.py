"""The partitions that a member owns, and what it tells the application about them."""

from collections.abc import Set
from typing import NamedTuple, TypeAlias

from kafka.structs import TopicPartition

NOTHING: frozenset[TopicPartition] = frozenset()


class Assigned(NamedTuple):
    """The application may read these."""

    partitions: frozenset[TopicPartition]


class Revoked(NamedTuple):
    """The application must finish with these, commit, and `release` them."""

    partitions: frozenset[TopicPartition]


class Lost(NamedTuple):
    """These may have another owner already. The application must stop, and `release` them."""

    partitions: frozenset[TopicPartition]


class Rebalanced(NamedTuple):
    """A rebalance has ended. An eager member gives up and gains even what it keeps."""

    generation: int
    cause: str
    seconds: float
    gained: frozenset[TopicPartition]
    given_up: frozenset[TopicPartition]


class Failed(NamedTuple):
    """An error for the application. If the member cannot go on, it has begun to leave."""

    error: Exception


Event: TypeAlias = Assigned | Revoked | Lost | Rebalanced | Failed


class Ownership:
    """A partition is owned, and reported so in every join, until the application releases it."""

    def __init__(self, events: list[Event]) -> None:
        self.owned = NOTHING
        self.revoking = NOTHING
        """The part of `owned` that the application has been told to release."""
        self.lost = False
        """All that is owned has been lost, and some of it is not released yet."""
        self._events = events
        self._target = NOTHING

    def report(self) -> frozenset[TopicPartition]:
        """What a join reports. The rest of the last assignment is no longer ours to take."""
        self.take_no_more()
        return self.owned

    def take_no_more(self) -> None:
        self._target = NOTHING

    def assign(self, target: Set[TopicPartition]) -> None:
        self.revoke(self.owned - target)
        self._target = frozenset(target)
        self._take_what_is_free()

    def revoke(self, partitions: Set[TopicPartition]) -> None:
        self._target -= partitions
        if fresh := frozenset(partitions) - self.revoking:
            self.revoking |= fresh
            self._events.append(Revoked(fresh))

    def lose(self) -> None:
        self._target = NOTHING
        if self.owned and not self.lost:
            self.lost, self.revoking = True, self.owned
            self._events.append(Lost(self.owned))

    def release(self, partitions: Set[TopicPartition]) -> None:
        """A partition that has been assigned again in the meantime starts afresh."""
        self.owned -= self.revoking & partitions
        self.revoking -= partitions
        if not self.owned:
            self.lost = False
        self._take_what_is_free()

    def _take_what_is_free(self) -> None:
        if not self.lost and (free := self._target - self.owned):
            self.owned |= free
            self._events.append(Assigned(free))
