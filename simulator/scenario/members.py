"""The members of one group, followed through a scenario's events."""

import heapq
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import count, islice
from typing import Any

from simulator import limits
from simulator.errors import InputError, quote, unknown
from simulator.scenario.durations import format_duration
from simulator.scenario.resolved import ScenarioMember
from simulator.scenario.settings import Settings
from simulator.scenario.topology import Topology

_ORDINAL = re.compile(r"(.*)-([0-9]{1,9})", re.DOTALL)
_DEFAULTS = Settings.model_construct()


class GroupMembers:
    def __init__(
        self, name: str, settings: Settings, topology: Topology, totals: Counter[limits.Limit]
    ) -> None:
        self.name = name
        self.settings = _DEFAULTS.model_copy(update=settings.overrides())
        self.known: dict[str, ScenarioMember] = {}
        """Everyone who has run so far, as they last were, oldest first."""
        self.running: dict[str, None] = {}
        self._topology = topology
        self._totals = totals
        self._ranks: dict[str, int] = {}
        self._by_age: list[tuple[int, str]] = []
        self._read: set[str] = set()
        self._stopped_at: dict[str, int] = {}

    def start(
        self, name: str, overrides: Mapping[str, Any], like: ScenarioMember | None = None
    ) -> ScenarioMember:
        """Start a member as it last was; if it is new, like `like` or as the group says."""
        if name in self.running:
            raise InputError(
                f"{quote(name)} is already running: use `restart`, or give the newcomer a new name"
            )
        like = self.known.get(name, like)
        settings = like.settings if like else self.settings
        if overrides:
            settings = settings.model_copy(update=overrides)
        if settings.protocol == "consumer" and settings.client == "kafka-python":
            if "client" in settings.model_fields_set:
                raise InputError(
                    f"{quote(name)} has `protocol: consumer`, which {settings.client} does not "
                    "speak: add `client: java`, `librdkafka` or `group-consumer`"
                )
            settings = settings.model_copy(update={"client": "java"})
        if settings.heartbeat_interval_ms >= settings.session_timeout_ms:
            raise InputError(
                f"heartbeat_interval ({format_duration(settings.heartbeat_interval_ms)}) must be "
                f"less than session_timeout ({format_duration(settings.session_timeout_ms)}): "
                "a third of it is usual"
            )
        if like and "topics" not in overrides:
            topics = like.topics
        else:
            topics = self._subscription(settings.topics)
        if name not in self.known:
            self._spend(limits.MEMBERS, 1)
            self._spend(limits.SUBSCRIPTIONS, len(topics))
        instance_id = settings.instance_id or (name if settings.static else None)
        self.known[name] = member = ScenarioMember(name, topics, instance_id, settings)
        self.running[name] = None
        heapq.heappush(self._by_age, (-self._ranks.setdefault(name, len(self._ranks)), name))
        return member

    def start_many(
        self, stem: str, number: int, overrides: Mapping[str, Any]
    ) -> Iterator[ScenarioMember]:
        """Start `number` members under the lowest free names `stem-0`, `stem-1` and so on."""
        limits.MEMBERS.check(number)
        for ordinal in islice(self._free_ordinals(stem, 0), number):
            own = dict(overrides)
            if instance_id := own.get("instance_id"):
                own["instance_id"] = f"{instance_id}-{ordinal}"
            if own.get("slot") is not None:
                own["slot"] += ordinal
            yield self.start(f"{stem}-{ordinal}", own)

    def start_copy(self, overrides: Mapping[str, Any]) -> ScenarioMember:
        """Start one more like the newest member, under the next free number."""
        newest = self.newest() if self.running else next(iter(self.known), None)
        if newest is None:
            return next(self.start_many("member", 1, overrides))
        like = self.known[newest]
        stem, last = _split_ordinal(newest)
        ordinal = next(self._free_ordinals(stem, last + 1 if self.running else last))
        name, own = f"{stem}-{ordinal}", dict(overrides)
        if name not in self.known:
            if instance_id := own.get("instance_id", like.settings.instance_id):
                prefix, base = _split_ordinal(instance_id)
                own["instance_id"] = f"{prefix}-{base + ordinal - last}"
            if like.settings.slot is not None:
                own.setdefault("slot", like.settings.slot + ordinal - last)
        return self.start(name, own, like)

    def newest(self) -> str:
        """The running member that first started last. A restart makes nobody newer."""
        while self._by_age[0][1] not in self.running:
            heapq.heappop(self._by_age)
        return self._by_age[0][1]

    def stop(self, name: str, at_ms: int) -> None:
        self.require_running(name)
        del self.running[name]
        self._stopped_at[name] = at_ms

    def subscribe(self, name: str, topics: tuple[str, ...]) -> tuple[str, ...]:
        self.require_running(name)
        self.known[name] = replace(self.known[name], topics=self._subscription(topics))
        return self.known[name].topics

    def require_known(self, name: str) -> None:
        if name not in self.known:
            raise InputError(unknown("member", name, self.known))

    def require_running(self, name: str) -> None:
        self.require_known(name)
        if name not in self.running:
            raise InputError(
                f"{quote(name)} is not running, as it stopped at "
                f"{format_duration(self._stopped_at[name])}: let it `join` first, or move the event"
            )

    def _free_ordinals(self, stem: str, first: int) -> Iterator[int]:
        return (ordinal for ordinal in count(first) if f"{stem}-{ordinal}" not in self.running)

    def _subscription(self, written: tuple[str, ...] | None) -> tuple[str, ...]:
        topics = self._topology.subscription(written)
        last = next(reversed(self.known.values()), None)
        if last is None or last.topics is not topics:
            unread = set(topics) - self._read
            self._read |= unread
            sizes = self._topology.partitions
            self._spend(limits.GROUP_PARTITIONS, sum(sizes.get(topic, 0) for topic in unread))
        return topics

    def _spend(self, limit: limits.Limit, amount: int) -> None:
        self._totals[limit] += amount
        limit.check(self._totals[limit])


def _split_ordinal(name: str) -> tuple[str, int]:
    match = _ORDINAL.fullmatch(name)
    return (match[1], int(match[2])) if match else (name, 0)
