"""Tells the application of partitions that come and go, on its own thread."""

import threading
from collections.abc import Callable
from time import monotonic
from typing import Literal, TypeAlias

from kafka.structs import TopicPartition

from assignors.delivery.consumption import Consumption
from assignors.delivery.partition import Ending, Partition

Change: TypeAlias = Literal["assigned", "revoked", "lost"]
Listener: TypeAlias = Callable[[Change, set[TopicPartition]], None]


class Notifier:
    def __init__(self, consumption: Consumption, changed: threading.Condition) -> None:
        self.listener: Listener | None = None
        self._consumption, self._changed = consumption, changed
        self._told: set[Partition] = set()
        self._rebalance: object = None
        self._busy = False

    @property
    def has_news(self) -> bool:
        consumption = self._consumption
        if consumption.ending or consumption.unannounced:
            return True
        return consumption.last_rebalance is not self._rebalance

    def notify(self) -> None:
        """A listener's error is raised only once the change is complete."""
        if self._busy:  # The listener itself is closing the consumer, or unsubscribing.
            with self._changed:
                self._consumption.surrender()
                self._consumption.drop(self._consumption.releasable(monotonic()))
            return
        self._busy = True
        try:
            self._take_away()
            self._give()
        finally:
            self._busy = False

    def _take_away(self) -> None:
        consumption = self._consumption
        with self._changed:
            consumption.surrender()
            ready = consumption.releasable(monotonic())
            untold = [each for each in ready if each.announced and each not in self._told]
            self._told.update(untold)
        try:
            if lost := {each.name for each in untold if each.ending is Ending.LOST}:
                self._tell("lost", lost)
            if revoked := {each.name for each in untold} - lost:
                self._tell("revoked", revoked)
        finally:
            with self._changed:
                # The listener may have sought, stored or committed, which has to reach the broker.
                done = set(ready).intersection(consumption.releasable(monotonic()))
                consumption.drop(done)
                self._told.intersection_update(consumption.ending)

    def _give(self) -> None:
        consumption = self._consumption
        with self._changed:
            if self.listener and consumption.ending:
                return  # A listener hears of what goes before it hears of what comes.
            fresh = [*consumption.unannounced]
            rebalanced = consumption.last_rebalance is not self._rebalance
            self._rebalance = consumption.last_rebalance
            for partition in fresh:
                partition.visible = True
        try:
            if fresh or rebalanced:
                self._tell("assigned", {partition.name for partition in fresh})
        finally:
            with self._changed:
                consumption.announce(fresh, monotonic())

    def _tell(self, change: Change, partitions: set[TopicPartition]) -> None:
        if self.listener and not self._consumption.manual:
            self.listener(change, partitions)
