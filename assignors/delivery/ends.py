"""Keeps the partitions' end offsets fresh, for lag and for assignors that measure load.

Those in fetch responses go stale just when a consumer falls behind and stops fetching.
"""

import math
from collections.abc import Callable, Mapping
from functools import partial

from kafka import errors
from kafka.structs import TopicPartition

from assignors.delivery.partition import Partition
from assignors.delivery.scheduler import Scheduler
from assignors.membership.classic import ClassicMember
from assignors.network.lookups import Ask, Lookup, Lookups, Question
from assignors.network.messages import Call
from assignors.protocol.client import Offsets

_INTERVAL = 2.0
_BLOCKED_INTERVAL = 0.5
_IDLE_INTERVAL = 10.0


class Ends:
    def __init__(
        self,
        member: ClassicMember,
        lookups: Lookups,
        scheduler: Scheduler,
        partitions: Mapping[TopicPartition, Partition],
        on_error: Callable[[Exception], None],
    ) -> None:
        self.reader_blocked = False
        """The buffer is full, so only the ends can show that another partition has records."""
        self._member, self._lookups, self._scheduler = member, lookups, scheduler
        self._partitions, self._on_error = partitions, on_error
        self._asked_at = -math.inf
        self._asking: dict[Partition, Lookup] = {}
        self._answers: dict[tuple[str, int], Offsets] = {}
        self._observed_at = [-math.inf for _ in member.watches]
        self._observing: list[int] = []

    def ask_for_unknown(self) -> None:
        for partition in self._partitions.values():
            if partition.exists and partition.end is None and partition not in self._asking:
                self._asking[partition] = self._lookups.start(self._ask(partition))

    def step(self, now: float) -> None:
        member, scheduler = self._member, self._scheduler
        busy = scheduler.buffered or scheduler.progress_at > self._asked_at
        interval = (
            _BLOCKED_INTERVAL if self.reader_blocked else _INTERVAL if busy else _IDLE_INTERVAL
        )
        due = [
            index
            for index, (seconds, _) in enumerate(member.watches)
            if member.settled and now >= self._observed_at[index] + seconds
        ]
        again = due or now >= self._asked_at + interval
        if self._observing and (again or not self._asking):
            self._show(now)
        if again:
            for lookup in self._asking.values():
                lookup.close()
            self._asked_at, self._answers, self._observing = now, {}, due
            for index in due:
                self._observed_at[index] = now
            existing = (partition for partition in self._partitions.values() if partition.exists)
            self._asking = {each: self._lookups.start(self._ask(each)) for each in existing}

    def _ask(self, partition: Partition) -> Lookup:
        topic_id = partition.topic_id
        try:
            end = yield Question(Ask.LATEST, partition.name)
        except errors.KafkaError as error:
            self._on_error(error)
        else:
            if partition.topic_id == topic_id:
                partition.end = end
                if self._observing and (progress := partition.progress()):
                    self._answers[partition.name] = Offsets(progress.offset, end)
        del self._asking[partition]

    def _show(self, now: float) -> None:
        member, route = self._member, self._member.route
        for index in self._observing if member.settled else ():
            call = Call(partial(member.watches[index][1], self._asked_at, self._answers))
            route.send(call, route.any_broker, now, self._on_shown)
        self._observing = []

    def _on_shown(self, call: Call, outcome: object, now: float) -> None:
        if isinstance(outcome, Exception):
            self._on_error(outcome)
