"""Takes partitions in and releases them, and says what the rebalance listener must be told."""

import math
from collections.abc import Collection, Iterable, Mapping
from typing import Literal, NamedTuple, TypeAlias, TypeVar

from kafka.structs import TopicPartition

from assignors.delivery.committer import Committer
from assignors.delivery.owned_partitions import OwnedPartitions
from assignors.delivery.partition import Cause, Partition, State
from assignors.membership.member import Member

# Partitions that move together are released together, which saves a rebalance, if that is soon.
RELEASE_TOGETHER = 1.0

P = TypeVar("P")
Change: TypeAlias = Literal["assigned", "revoked", "lost"]


def may_release(
    ready: Collection[P], ending: Mapping[P, float], now: float, *, cooperative: bool
) -> bool:
    """Whether those that are `ready` go now. `ending` says since when each has been going."""
    if len(ready) == len(ending):
        return True
    return cooperative and any(now >= ending[each] + RELEASE_TOGETHER for each in ready)


class ListenerCall(NamedTuple):
    change: Change
    partitions: set[TopicPartition]


class Rebalances:
    """A listener hears of what goes before it hears of what comes."""

    def __init__(self, member: Member, owned: OwnedPartitions, committer: Committer) -> None:
        self.has_listener = False
        self._member, self._owned, self._committer = member, owned, committer
        self._told: set[Partition] = set()
        """Those that are going, of which the listener has heard."""
        self._has_rebalanced = self._in_listener = False

    def expect_listener(self, expected: bool) -> None:
        self.has_listener = expected

    def note_rebalance(self) -> None:
        self._has_rebalanced = True

    def end(self, names: Iterable[TopicPartition], cause: Cause, now: float) -> None:
        """Begin to give up partitions, which are revoked or lost."""
        partitions = [each for name in sorted(names) if (each := self._owned.get(name))]
        for partition in partitions:
            self._owned.change(partition, cause, now)
        if unannounced := {each.name for each in partitions if each.state is State.RELEASED}:
            self._member.release(unannounced)

    def release(self, partitions: list[Partition], now: float) -> None:
        for partition in partitions:
            self._owned.change(partition, Cause.RELEASED, now)
        self._told.difference_update(partitions)
        if partitions:
            self._member.release({partition.name for partition in partitions})

    # Without the application's thread

    def note_finished(self, now: float) -> None:
        """Under `poll`, only the application's own thread can know this."""
        for partition in self._owned.all_in(State.REVOKING):
            if not partition.buffer.has_turns:
                self._owned.change(partition, Cause.FINISHED, now)

    def step_unattended(self, now: float) -> None:
        """Under `run` without a listener, nothing needs the application's thread."""
        self.release(self._releasable(now), now)
        self._announce(now)
        self._has_rebalanced = False

    def next_step_at(self, now: float) -> float:
        waits = (since + RELEASE_TOGETHER for since in self._owned.ending.values())
        return min((at for at in waits if at > now), default=math.inf)

    # On the application's thread

    def has_work(self, now: float, *, polled: bool) -> bool:
        """Whether `next_call` would do anything."""
        owned = self._owned
        if owned.ending:
            if (polled and owned.any_in(State.REVOKING)) or self._releasable(now):
                return True
            if self.has_listener:
                return False
        return self._has_rebalanced or owned.any_in(State.ASSIGNED)

    def next_call(self, now: float) -> ListenerCall | None:
        """Move the partitions on, up to the next call. Say `called` when that has returned."""
        self.note_finished(now)
        ready = self._releasable(now)
        # The listener itself may be closing the consumer, or unsubscribing.
        listening = self.has_listener and not self._in_listener
        if listening and (call := self._tell_of_those_going(ready)):
            self._in_listener = True
            return call
        self.release(ready, now)
        if self._in_listener or (listening and self._owned.ending):
            return None
        fresh, rebalanced, self._has_rebalanced = self._announce(now), self._has_rebalanced, False
        if not (listening and (fresh or rebalanced)):
            return None
        self._in_listener = True
        self._committer.wait_for_listener(fresh)
        return ListenerCall("assigned", {partition.name for partition in fresh})

    def called(self) -> None:
        self._in_listener = False
        self._committer.wait_for_listener(())

    def _tell_of_those_going(self, ready: list[Partition]) -> ListenerCall | None:
        untold = [each for each in ready if each not in self._told]
        lost = [each for each in untold if each.state is State.LOST]
        if not untold:
            return None
        self._told.update(lost or untold)
        return ListenerCall("lost" if lost else "revoked", {each.name for each in lost or untold})

    def _announce(self, now: float) -> list[Partition]:
        fresh = self._owned.all_in(State.ASSIGNED)
        for partition in fresh:
            self._owned.change(partition, Cause.ANNOUNCED, now)
        return fresh

    def _releasable(self, now: float) -> list[Partition]:
        """Those that are going, have no record in hand, and are committed."""
        ending = self._owned.ending
        ready = [partition for partition in ending if self._is_finished(partition)]
        if may_release(ready, ending, now, cooperative=self._member.cooperative):
            return ready
        return []

    def _is_finished(self, partition: Partition) -> bool:
        if partition.state is State.LOST:
            return not partition.buffer.has_turns
        return partition.state is State.REVOKED and self._committer.is_committed(partition)
