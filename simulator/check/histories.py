"""Whole group histories, drawn as the data of a scenario file.

A history first draws which features it has, so that each feature is often met alone and the rare
meetings of two are not crowded out. The first option of every choice is the plainest.
"""

from collections.abc import Collection, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar

from simulator.check.like import OwnGroup
from simulator.check.subject import Draw
from simulator.scenario.durations import format_duration

T = TypeVar("T")
History: TypeAlias = dict[str, Any]

GROUP = "group"
TOPICS = ("orders", "payments", "audit", "events")
MEMBERS = tuple("abcdefghijklmnopqrstuvwxyz")
CALM_MS = 60_000
"""Long enough for a crash to be noticed, and for the rebalances after it."""

_ODD_NUMBERING = ("pod-10", "pod-9", "Pod-2", "pod-02", "web-2", "7")
_ODD_CHARACTERS = ("é b", "-", "x-", "pod--1", "😀", "z" * 80)
_NAMES = (MEMBERS, tuple(f"pod-{n}" for n in range(26)), _ODD_NUMBERING + _ODD_CHARACTERS)
_TOPIC_NAMES = (TOPICS, TOPICS, ("a.b", "a_b", "__consumer_offsets", "A-1"))
_SIZES = (1, 2, 3, 4, 6, 2, 4, 5, 7, 8, 12, 13, 33)
_STEPS = (0, 1, 1, 2, 2, 3, 3, 3, 4, 4, 5, 6, 8, 10)
_CROWDS = (5, 9, 11, 12, 17, 33)
_RACKS = ("east", "west", "north", None)
# Around the heartbeat interval and the session timeout, an event falls inside a rebalance.
_GAPS_MS = (CALM_MS, 0, 10, 500, 1_000, 2_000, 3_000, 3_200, 5_000, 9_000, 45_000, 47_000)
_DOWN_MS = (5_000, 0, 1_000, 50_000)
# Short of the session timeout, past it, and past the poll interval.
_AWAY_MS = (50_000, 4_000, 90_000, 50_000, 330_000)
_METADATA_AGE_MS = 300_000

_COMINGS = ("join", "leave", "crash", "restart", "join", "restart")
_ABSENCES = ("stall", "cut", "slow_poll", "stall", "failover")
_TOPIC_CHANGES = ("grow", "create", "delete", "grow", "subscribe")
_VERBS = (
    _COMINGS,
    _COMINGS + _ABSENCES,
    _COMINGS + _TOPIC_CHANGES,
    (*_COMINGS, *_ABSENCES, *_TOPIC_CHANGES, "subscribe", "crash_broker"),
    ("join", "subscribe", "restart", "leave"),
    ("join", *_ABSENCES),
)


@dataclass(frozen=True)
class Space:
    """What histories may contain."""

    arguments: Collection[str] = ()
    """Which of `slot`, `weight` and `load` to vary, for an assignor that takes them."""
    assignors: Sequence[Any] = ()
    """Values of a scenario's `assignor`. Each process draws one, so restarts migrate."""
    clients: Sequence[str] = (*["kafka-python"] * 4, "java", "group-consumer")
    calm: bool = False
    """One graceful change at a time and no racks, as for measuring balance and moves."""
    protocols: Sequence[str] = ("classic",)
    """The group's is the first. With a second, in some histories members draw from both."""
    vary: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    """Constructor arguments, or Java properties. Each process draws a value for each."""
    like: OwnGroup | None = None
    """The group whose topics, racks and subscriptions every history keeps, as `like=` sets it."""


class Draft:
    """A history being written, and enough of its state to keep the next event possible."""

    def __init__(self, draw: Draw, space: Space) -> None:
        self._draw = draw
        self._space = space
        self._now = 0
        self._return_ms = 0
        self._running: dict[str, int] = {}  # From when each can be the subject of an event.
        self._stopped: list[str] = []
        self._brokers_down: list[int] = []

        pick, calm = self._pick, space.calm
        self._unused = list(space.like.members if space.like else pick(_NAMES))
        self._verbs = ("join", "leave", "join", "grow", "subscribe") if calm else pick(_VERBS)
        self._gaps = _GAPS_MS[:1] if calm else pick((_GAPS_MS[:1], _GAPS_MS, _GAPS_MS[:8]))
        self._mixed = pick((False, True))
        self._static = (False,) if calm else pick(((False,), (False, True), (True,)))
        self._racks = not calm and pick((False, False, True))
        self._varied = [name for name in space.arguments if not calm and pick((False, True))]

        self._migrates = len(space.protocols) > 1 and not calm and pick((False, False, False, True))
        self._brokers = [1, 2, 3]
        if space.like:
            self._begin_like(space.like)
        else:
            self._begin()

    def _begin(self) -> None:
        pick = self._pick
        self._topics = pick(_TOPIC_NAMES)[: pick((1, 2, 3, 2, 4))]
        sizes = pick((_SIZES, (pick(_SIZES),)))
        self._sizes = {topic: pick(sizes) for topic in self._topics}
        members: dict[str, Any] = {}
        group: dict[str, Any] = {"members": members}
        self.history: History = {
            "seed": pick(range(100)),
            "topics": {topic: self._topic(size) for topic, size in self._sizes.items()},
            "groups": {GROUP: group},
            "events": [],
        }
        self._add_surroundings(group)
        for _ in range(pick((1, 2, 3, 2, 3, 4, 5))):
            name = self._newcomer()
            members[name] = self._settings(name)
        if pick((False,) * 12 + (True,)):
            settings = self._settings("worker")
            count = pick(_CROWDS)
            members["worker"] = settings | {"count": count}
            self._running |= {f"worker-{n}": 0 for n in (0, 1, count - 1)}

    def _begin_like(self, like: OwnGroup) -> None:
        """Members come, go and fail. Nothing else about the group changes."""
        self._mixed, self._static, self._racks, self._varied = False, (False,), False, []
        left_out = _TOPIC_CHANGES if like.brokers else (*_TOPIC_CHANGES, "crash_broker")
        self._verbs = tuple(verb for verb in self._verbs if verb not in left_out)
        self._brokers = list(like.brokers)
        members: dict[str, Any] = {}
        group: dict[str, Any] = {"members": members}
        self.history = {
            "seed": self._pick(range(100)),
            "topics": deepcopy(like.topics),
            "groups": {GROUP: group},
            "events": [],
        }
        if like.brokers:
            self.history["brokers"] = dict(like.brokers)
        self._add_surroundings(group)
        absent = self._unused[: like.size]
        for _ in range(min(self._pick((like.size, 1, 2, 3, 5, like.size)), like.size)):
            name = absent.pop(self._pick(range(len(absent))))
            self._unused.remove(name)
            self._running[name] = 0
        members |= {name: self._settings(name) for name in like.members if name in self._running}

    def __repr__(self) -> str:
        return repr(self.history["events"][-1] if self.history["events"] else self.history)

    def _pick(self, options: Sequence[T]) -> T:
        return options[self._draw(len(options)) if len(options) > 1 else 0]

    def _add_surroundings(self, group: dict[str, Any]) -> None:
        pick, history = self._pick, self.history
        if (client := pick(self._space.clients)) != "kafka-python":
            group["client"] = client
        if (protocol := self._space.protocols[0]) != "classic":
            group["protocol"] = protocol
        if self._racks:
            history["brokers"] = dict(enumerate(_RACKS[:3], 1))
        elif "crash_broker" in self._verbs:
            history.setdefault("brokers", 3)
        # A slow network widens the moment between join and sync.
        if len(self._gaps) > 1 and (delay := pick((None, "300ms", "1s"))):
            history["cluster"] = {"network_delay": delay}
        if "load" in self._varied:
            keys = {"count": 20, "distribution": "zipf"}
            producer = {"topic": self._topics[0], "rate": 1, "keys": keys, "until": "90s"}
            history["producers"] = {"shop": producer}

    def _topic(self, size: int) -> int | dict[str, int]:
        if self._racks and self._pick((False, True)):
            return {"partitions": size, "replicas": 2}
        return size

    def _newcomer(self) -> str:
        name = self._unused.pop(self._pick(range(min(3, len(self._unused)))))
        self._running[name] = self._now
        return name

    def _subscription(self) -> list[str]:
        wanted = self._pick(range(1, 2 ** len(self._topics)))
        topics = [topic for bit, topic in enumerate(self._topics) if wanted >> bit & 1]
        return [] if self._pick(range(40)) == 39 else topics  # A pattern may match nothing.

    def _settings(self, member: str) -> dict[str, Any]:
        pick, assignors = self._pick, self._space.assignors
        settings: dict[str, Any] = {
            "topics": self._subscription() if self._mixed else None,
            "static": pick(self._static) or None,
            "rack": pick(_RACKS) if self._racks else None,
            "slot": pick((0, 1, 2, 5, None)) if "slot" in self._varied else None,
            "weight": pick((1, 2, 0.5, 10, None)) if "weight" in self._varied else None,
            "protocol": pick(self._space.protocols) if self._migrates else None,
            "assignor": deepcopy(pick(assignors)) if assignors else None,
            "arguments": {name: pick(values) for name, values in self._space.vary.items()} or None,
        }
        drawn = {key: value for key, value in settings.items() if value is not None}
        if self._space.like is None:
            return drawn
        own = deepcopy(dict(self._space.like.members[member]))
        if "arguments" in own:
            drawn["arguments"] = own["arguments"] | drawn.get("arguments", {})
        return own | drawn

    def add_event(self, draw: Draw) -> None:
        """Let time pass, and add the event that is drawn, if it can happen."""
        self._draw = draw
        # A member that comes back with owned partitions that it has lost often meets a newcomer.
        offset = self._pick((None, -1_000, 0, 1_000)) if self._return_ms > self._now else None
        if offset is None:
            self._now += self._pick(self._gaps)
            verb = self._pick(self._verbs)
        else:
            self._now = max(self._now, self._return_ms + offset)
            verb = self._pick(("join", self._pick(self._verbs)))
        at = format_duration(self._now)
        if verb in ("grow", "create", "delete", "failover", "crash_broker"):
            event = self._cluster_event(verb)
        else:
            event = self._join() if verb == "join" else self._member_event(verb)
        events = [event] if event else []
        # An outage often takes everyone. Then no member that returns still owns what it reports.
        if verb in event and verb in ("stall", "cut", "slow_poll") and self._pick((False, True)):
            events = [event | {verb: name} for name in self._present()]
        self.history["events"] += ({"at": at, **event} for event in events)

    def _present(self) -> list[str]:
        return [name for name, since in self._running.items() if since <= self._now]

    def _join(self) -> dict[str, Any]:
        returns = self._pick((False, True))
        if self._stopped and returns:
            name = self._stopped.pop()
            self._running[name] = self._now
            # Shrinking may take out its first start, and it must not then get the defaults.
            return {"join": name, **(self._settings(name) if self._space.like else {})}
        if not self._unused:
            return {}
        name = self._newcomer()
        return {"join": name, **self._settings(name)}

    def _member_event(self, verb: str) -> dict[str, Any]:
        pick = self._pick
        if not (present := self._present()):
            return self._join()
        name = pick(present)
        if verb in ("leave", "crash"):
            del self._running[name]
            self._stopped.append(name)
            return {verb: name}
        if verb == "subscribe":
            return {verb: name, "topics": self._subscription()}
        if verb != "restart":
            self._return_ms = self._now + (away := pick(_AWAY_MS))
            return {verb: name, "for": format_duration(away)}
        down = pick(_DOWN_MS)
        self._running[name] = self._now + down
        event = {verb: name, "down": format_duration(down)} | pick(({}, {"graceful": False}))
        if not pick((False, False, True)):
            return event
        kept = self._space.like.members[name] if self._space.like else {}
        return event | {k: v for k, v in self._settings(name).items() if kept.get(k) != v}

    def _cluster_event(self, verb: str) -> dict[str, Any]:
        pick = self._pick
        if verb == "failover":
            return {verb: GROUP, "for": pick(("1s", "10s"))}
        if verb == "crash_broker":
            if self._brokers_down:
                return {"start_broker": self._brokers_down.pop()}
            self._brokers_down.append(pick(self._brokers))
            return {verb: self._brokers_down[-1]}
        topic = pick(self._topics)
        if topic not in self._sizes:
            self._sizes[topic] = pick(_SIZES)
            return {"create": topic, "partitions": self._sizes[topic]}
        if verb == "grow":
            self._sizes[topic] += pick((1, 2, 5))
            self._now += pick((0, _METADATA_AGE_MS))
            return {verb: topic, "partitions": self._sizes[topic]}
        size = self._sizes.pop(topic)
        if verb == "create" and topic in self.history["topics"] and not self._mentions(topic):
            # It turns out not to have been there, though members may have subscribed to it.
            del self.history["topics"][topic]
            self._sizes[topic] = size
            return {verb: topic, "partitions": size}
        return {"delete": topic}

    def _mentions(self, topic: str) -> bool:
        return any(topic in event.values() for event in self.history["events"])


def history(draw: Draw, space: Space) -> History:
    steps = _STEPS[draw(len(_STEPS))]
    draft = Draft(draw, space)
    for _ in range(steps):
        draft.add_event(draw)
    return draft.history
