"""Written events to primitive ones, each checked against the state of things at its time."""

import heapq
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import count
from typing import Any, TypeAlias

from simulator import limits
from simulator.errors import InputError, Place, quote, unknown
from simulator.scenario import events as written
from simulator.scenario import resolved as primitive
from simulator.scenario.durations import DAY_MS, format_duration
from simulator.scenario.members import GroupMembers
from simulator.scenario.topology import Topology

_VERB_OF = {model: verb for verb, model in written.VERBS.items()}
_ROLLING_GAP_MS = 25_000
_Step: TypeAlias = Callable[[], None]


class Timeline:
    """Plays steps in order of time. A shorthand's step plans further steps."""

    def __init__(self, topology: Topology, members_by_group: Mapping[str, GroupMembers]) -> None:
        self._topology = topology
        self._members_by_group = members_by_group
        self._agenda: list[tuple[int, int, int, _Step]] = []
        self._ties = count()
        self._played: list[primitive.Event] = []
        self._now = 0
        self._origin = 0
        self._origins: list[tuple[written.Timed, Place]] = []

    def play(self, events: Iterable[tuple[written.Timed, Place]]) -> list[primitive.Event]:
        self._origins = list(events)
        for origin, (event, _) in enumerate(self._origins):
            self._origin = origin
            self._plan(event.at_ms, partial(self._expand, event))
        while self._agenda:
            self._now, self._origin, _, step = heapq.heappop(self._agenda)
            try:
                limits.DAYS.check(self._now / DAY_MS)
                step()
            except InputError as error:
                place = self._origins[self._origin][1]
                raise InputError(f"at {format_duration(self._now)}: {error}", place) from None
        return self._played

    def _plan(self, delay_ms: int, step: _Step) -> None:
        heapq.heappush(self._agenda, (self._now + delay_ms, self._origin, next(self._ties), step))

    def _reserve(self, events: int) -> None:
        """Refuse a shorthand that would pass the limit, before the work of expanding it."""
        limits.EVENTS.check(len(self._played) + len(self._agenda) + events)

    def _emit(self, kind: Callable[..., primitive.Event], *details: Any) -> None:
        self._reserve(1)
        event, place = self._origins[self._origin]
        self._played.append(kind(self._now, *details, place=place, verb=_VERB_OF[type(event)]))

    def _expand(self, event: written.Timed) -> None:
        match event:
            case written.JoinEvent():
                self._join_all(event)
            case written.LeaveEvent() | written.CrashEvent():
                for group, name in self._subjects(event):
                    self._stop(group, name, graceful=isinstance(event, written.LeaveEvent))
            case written.RestartEvent():
                for group, name in self._subjects(event):
                    self._restart(group, name, event)
            case written.RollingRestartEvent():
                self._roll(event)
            case written.ScaleEvent():
                self._scale(self._members_of(event), event)
            case written.StallEvent():
                self._disturb(primitive.Stall, event, event.for_ms)
            case written.SlowPollEvent():
                self._disturb(primitive.SlowPoll, event, event.for_ms)
            case written.CutEvent():
                self._disturb(primitive.Cut, event, event.for_ms)
            case written.SubscribeEvent():
                for group, name in self._subjects(event):
                    topics = group.subscribe(name, event.topics)
                    self._emit(primitive.Subscribe, group.name, name, topics)
            case written.FailoverEvent():
                self._emit(primitive.Failover, self._named(event.failover).name, event.for_ms)
            case written.CreateEvent():
                self._emit(primitive.CreateTopic, self._topology.create(event.create, event))
            case written.GrowEvent():
                self._topology.grow(event.grow, event.partitions)
                self._emit(primitive.GrowTopic, event.grow, event.partitions)
            case written.DeleteEvent():
                self._topology.delete(event.delete)
                self._emit(primitive.DeleteTopic, event.delete)
            case written.CrashBrokerEvent():
                self._crash_broker(event.crash_broker, event.down_ms)
            case written.StartBrokerEvent():
                self._start_broker(event.start_broker)
            case written.LoseRackEvent():
                self._lose_rack(event.lose_rack, event.down_ms)
            case _:
                raise NotImplementedError(type(event))

    def _named(self, group: str) -> GroupMembers:
        if group not in self._members_by_group:
            raise InputError(unknown("group", group, self._members_by_group))
        return self._members_by_group[group]

    def _members_of(self, event: written.InGroup) -> GroupMembers:
        if event.group is None and len(self._members_by_group) > 1:
            example = next(iter(self._members_by_group))
            raise InputError(f"there are several groups: say which, as in `group: {example}`")
        return self._named(event.group or next(iter(self._members_by_group)))

    def _subjects(self, event: written.InGroup) -> Iterator[tuple[GroupMembers, str]]:
        group = self._members_of(event)
        for name in getattr(event, _VERB_OF[type(event)]):
            group.require_known(name)
            yield group, name

    def _join_all(self, event: written.JoinEvent) -> None:
        group = self._members_of(event)
        for name in event.join:
            if event.count is None:
                self._join(group, name, event.overrides())
            else:
                for member in group.start_many(name, event.count, event.overrides()):
                    self._emit(primitive.Join, group.name, member)

    def _join(self, group: GroupMembers, name: str, overrides: Mapping[str, Any]) -> None:
        self._emit(primitive.Join, group.name, group.start(name, overrides))

    def _stop(self, group: GroupMembers, name: str, *, graceful: bool) -> None:
        group.stop(name, self._now)
        self._emit(primitive.Leave if graceful else primitive.Crash, group.name, name)

    def _restart(self, group: GroupMembers, name: str, event: written.Restarting) -> None:
        if name in group.running:
            self._stop(group, name, graceful=event.graceful)
        self._plan(event.down_ms, partial(self._join, group, name, event.overrides()))

    def _roll(self, event: written.RollingRestartEvent) -> None:
        group = self._members_of(event)
        names = list(group.running if event.rolling_restart == ("all",) else event.rolling_restart)
        every = event.down_ms + _ROLLING_GAP_MS if event.every_ms is None else event.every_ms
        self._reserve(2 * len(names))

        def restart_unless_gone(name: str) -> None:
            if name in group.running:
                self._restart(group, name, event)

        for turn, name in enumerate(names):
            group.require_known(name)
            self._plan(turn * every, partial(restart_unless_gone, name))

    def _scale(self, group: GroupMembers, event: written.ScaleEvent) -> None:
        limits.MEMBERS.check(event.scale)
        change = event.scale - len(group.running)
        self._reserve(abs(change))

        def step() -> None:
            if change > 0 and len(group.running) < event.scale:
                self._emit(primitive.Join, group.name, group.start_copy(event.overrides()))
            elif change < 0 and len(group.running) > event.scale:
                self._stop(group, group.newest(), graceful=True)

        for turn in range(abs(change)):
            self._plan(turn * event.every_ms, step)

    def _disturb(
        self, kind: Callable[..., primitive.Event], event: written.InGroup, for_ms: int
    ) -> None:
        for group, name in self._subjects(event):
            group.require_running(name)
            self._emit(kind, group.name, name, for_ms)

    def _crash_broker(self, broker: int, down_ms: int | None) -> None:
        self._topology.crash_broker(broker)
        self._emit(primitive.CrashBroker, broker)
        if down_ms is not None:
            self._plan(down_ms, partial(self._start_broker, broker))

    def _start_broker(self, broker: int) -> None:
        self._topology.start_broker(broker)
        self._emit(primitive.StartBroker, broker)

    def _lose_rack(self, rack: str, down_ms: int | None) -> None:
        topology = self._topology
        brokers = {key: at for key, at in topology.brokers.items() if key not in topology.down}
        members = [
            (group, name, group.known[name].settings.rack)
            for group in self._members_by_group.values()
            for name in group.running
        ]
        racks = {*brokers.values(), *(at for _, _, at in members)}
        if rack not in racks:
            problem = unknown("rack", rack, sorted(filter(None, racks)))
            raise InputError(f"{problem} (nothing is running in {quote(rack)})")
        for broker, at in brokers.items():
            if at == rack:
                self._crash_broker(broker, down_ms)
        for group, name, at in members:
            if at == rack:
                self._stop(group, name, graceful=False)
                if down_ms is not None:
                    self._plan(down_ms, partial(self._join, group, name, {}))
