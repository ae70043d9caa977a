"""Asks where logs end, when fetches cannot tell: for lag, and for assignors that measure load.

The ends in fetch responses go stale just when a consumer falls behind and stops fetching.
"""

import math
from collections.abc import Callable, Iterable
from functools import partial

from kafka import errors

from assignors.delivery.fetch_buffer import FetchBuffer
from assignors.delivery.owned_partitions import OwnedPartitions
from assignors.delivery.partition import FETCHED, Cause, Partition
from assignors.membership.member import Member
from assignors.network.lookups import Ask, Lookup, Lookups, Question
from assignors.network.messages import AssignorCall
from assignors.protocol.client import Offsets

_SECONDS_PER_BROKER = 5.0
# While nothing is read, only a look-up can show that another partition has records.
_WHILE_BLOCKED = 1.0


class LogEndOffsets:
    def __init__(
        self,
        member: Member,
        lookups: Lookups,
        owned: OwnedPartitions,
        fetch_buffer: FetchBuffer,
        on_error: Callable[[Exception], None],
        now: float,
    ) -> None:
        self._member, self._lookups, self._on_error = member, lookups, on_error
        self._owned, self._fetch_buffer = owned, fetch_buffer
        self._asking: dict[Partition, Lookup] = {}
        self._unknown: dict[Partition, None] = {}
        self._asked_at = self._asked_while_blocked_at = now
        self._interval = _SECONDS_PER_BROKER
        self._observed_at = [-math.inf for _ in member.watches]
        self._observing: list[int] = []
        self._answers: dict[tuple[str, int], Offsets] = {}
        owned.add_follower(self._follow)

    def next_step_at(self) -> float:
        """Other look-ups are not urgent, and go with a heartbeat or a commit."""
        due = self._asked_while_blocked_at + _WHILE_BLOCKED
        if not self._fetch_buffer.blocked:
            due = math.inf if self._member.joined else self._asked_at + self._interval
        if self._member.settled:
            for at, (seconds, _) in zip(self._observed_at, self._member.watches, strict=True):
                due = min(due, at + seconds)
        return due

    def step(self, now: float, reading_since: float) -> None:
        """`reading_since`: the application has not been away from its reader since then."""
        if self._unknown:
            self._ask(self._unknown)
            self._unknown = {}
        self._observe(now)
        fetch_buffer = self._fetch_buffer
        if fetch_buffer.blocked and now >= self._asked_while_blocked_at + _WHILE_BLOCKED:
            self._asked_while_blocked_at = now
            fetch_buffer.plan_again()
            if not fetch_buffer.is_draining_fast(now):
                self._ask(fetch_buffer.may_be_starving())
        if now >= self._asked_at + self._interval:
            away = reading_since < self._asked_at
            stale = [each for each in self._owned if away or each.buffer.count or each.paused]
            leaders = {self._member.metadata.leader_of(each.name) for each in stale}
            self._asked_at, self._interval = now, _SECONDS_PER_BROKER * max(len(leaders), 1)
            self._ask(stale)

    def _follow(self, partition: Partition, cause: Cause | None, moved: bool) -> None:
        if moved or partition.state not in FETCHED:
            self._cancel(partition)
        if partition.state in FETCHED and partition.log_end is None:
            self._unknown[partition] = None

    def _ask(self, partitions: Iterable[Partition]) -> None:
        for partition in partitions:
            if partition.state in FETCHED and partition not in self._asking:
                self._asking[partition] = self._lookups.start(self._look_up(partition))

    def _cancel(self, partition: Partition) -> None:
        if lookup := self._asking.pop(partition, None):
            lookup.close()

    def _look_up(self, partition: Partition) -> Lookup:
        try:
            end = yield Question(Ask.LATEST, partition.name)
        except errors.KafkaError as error:
            self._on_error(error)
        else:
            partition.note_log_end(end)
            self._fetch_buffer.plan_again()
            if self._observing and (progress := partition.buffer.progress()):
                self._answers[partition.name] = Offsets(progress.offset, end)
        del self._asking[partition]

    def _observe(self, now: float) -> None:
        member = self._member
        due = [
            index
            for index, (seconds, _) in enumerate(member.watches)
            if member.settled and now >= self._observed_at[index] + seconds
        ]
        if self._observing and (due or not self._asking):
            self._show(now)
        if due:
            for partition in [*self._asking]:
                self._cancel(partition)
            self._asked_at, self._answers, self._observing = now, {}, due
            for index in due:
                self._observed_at[index] = now
            self._ask(self._owned)
            if not self._asking:
                self._show(now)

    def _show(self, now: float) -> None:
        member, route = self._member, self._member.route
        for index in self._observing if member.settled else ():
            call = AssignorCall(
                partial(member.watches[index][1], self._observed_at[index], self._answers)
            )
            route.send(call, route.any_broker, now, self._on_shown)
        self._observing = []

    def _on_shown(self, call: AssignorCall, outcome: object, now: float) -> None:
        if isinstance(outcome, Exception):
            self._on_error(outcome)
