"""How large a history is, and the smaller ones that lie one edit away.

Hypothesis shrinks the draws behind a history. Editing the history itself can take out a member or
a topic wherever it appears, in one step. An edit need not leave a valid scenario.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from simulator.check.histories import CALM_MS, GROUP, MEMBERS, TOPICS, History
from simulator.check.like import OwnGroup
from simulator.scenario.durations import format_duration, parse_duration
from simulator.scenario.source import KeyPath

_GROUP: KeyPath = ("groups", GROUP)
_MEMBERS: KeyPath = (*_GROUP, "members")
_MEMBER_VERBS = ("join", "leave", "crash", "restart", "stall", "slow_poll", "cut", "subscribe")
_TOPIC_VERBS = ("create", "grow", "delete")
_ESSENTIAL_PARTS = ("members", "groups", "events", "seed", "expect")
_ESSENTIAL_KEYS = ("at", "for", "partitions", "count", "arguments")
_FEW = 4
_GONE = object()


class Size(NamedTuple):
    """Sizes compare in this order."""

    empty_subscriptions: int
    members: int
    events: int
    topics: int
    small_crowds: int
    details: int
    partitions: int
    oddities: int
    text: str


def size(history: History) -> Size:
    settings = [_at(history, path) for path in _sections(history)]
    crowds = [each["count"] for each in settings if "count" in each]
    members, topics = _members(history), _topics(history)
    times = [parse_duration(event["at"]) for event in history["events"]]
    return Size(
        sum(each.get("topics") == [] for each in settings),
        len(members) + sum(crowds) - len(crowds),
        len(times),
        len(topics),
        sum(count <= _FEW for count in crowds),
        _count_values(history),
        sum(_at(history, path) for path in _partition_counts(history)),
        _misnamed(members, MEMBERS)
        + _misnamed(topics, TOPICS)
        + sum(at != CALM_MS * step for step, at in enumerate(times, 1)),
        repr(history["events"]),
    )


def smaller(history: History, like: OwnGroup | None = None) -> Iterator[History]:
    """The boldest edits come first."""
    limit = size(history)
    for edits in (_fewer_events, _fewer_members, _fewer_topics, _fewer_details, _tidier):
        for edited in edits(history):
            if (like is None or like.is_kept_by(edited)) and size(edited) < limit:
                yield edited


def _fewer_events(history: History) -> Iterator[History]:
    events = history["events"]
    for end in range(len(events)):
        yield history | {"events": events[:end]}
    for index, event in enumerate(events):
        without = _put(history, ("events", index), _GONE)
        yield without
        # What the event brings about may as well be so from the start.
        rest = {key: event[key] for key in event if key not in ("at", "join", "subscribe")}
        if name := event.get("join") or event.get("subscribe"):
            settings = _at(history, _MEMBERS).get(name, {}) | rest
            yield _put(without, (*_MEMBERS, name), settings)
        elif name := event.get("create") or event.get("grow"):
            yield _put(without, ("topics", name), event["partitions"])


def _fewer_members(history: History) -> Iterator[History]:
    names = _members(history)
    for name in reversed(names):
        without = _put(history, (*_MEMBERS, name), _GONE)
        yield without | {"events": _not_about(history, _MEMBER_VERBS, name)}
        for heir in names[:_FEW]:
            if heir != name:
                events = _not_about(history, ("join",), name)
                yield without | {"events": _renamed(events, {name: heir})}
    for name, settings in _at(history, _MEMBERS).items():
        count = settings.get("count", 0)
        for fewer in _lower(count):
            yield _put(history, (*_MEMBERS, name, "count"), fewer)
        if count:
            yield from (_renamed(history, {f"{name}-{count - 1}": f"{name}-{n}"}) for n in (0, 1))
            alone = {key: value for key, value in settings.items() if key != "count"}
            others = _at(_put(history, (*_MEMBERS, name), _GONE), _MEMBERS)
            yield _put(history, _MEMBERS, others | {f"{name}-{n}": alone for n in range(count)})
            for other in others:  # One more of the crowd may do as well as a member of its own.
                merged = _put(history, (*_MEMBERS, name, "count"), count + 1)
                merged = _put(merged, (*_MEMBERS, other), _GONE)
                yield _renamed(merged, {other: f"{name}-{count}"})


def _fewer_topics(history: History) -> Iterator[History]:
    names = _topics(history)
    for name in reversed(names):
        without = _put(history, ("topics", name), _GONE)
        without["events"] = _not_about(history, _TOPIC_VERBS, name)
        for heir in names:
            edited = without
            for path in _sections(without):
                if name in (topics := _at(without, path).get("topics", ())):
                    kept = [topic for topic in topics if topic != name] or [heir]
                    edited = _put(edited, (*path, "topics"), kept)
            yield edited


def _fewer_details(history: History) -> Iterator[History]:
    essential = {*_ESSENTIAL_PARTS, *_ESSENTIAL_KEYS, *_MEMBER_VERBS, *_TOPIC_VERBS}
    sections = _sections(history)
    for key in sorted({key for path in sections for key in _at(history, path)} - essential):
        edited = history
        for path in sections:
            edited = _without(edited, path, key)
        yield edited
    for key in sorted(history.keys() - essential - {"topics"}):
        yield _put(history, (key,), _GONE)
    for name, topic in history["topics"].items():
        if isinstance(topic, dict):
            yield _put(history, ("topics", name), topic["partitions"])
    for path in sections:
        settings = _at(history, path)
        for key in sorted(settings.keys() - essential):
            yield _without(history, path, key)
        if "topics" in settings:
            for name in _topics(history):
                kept = [topic for topic in settings["topics"] if topic != name] or [name]
                yield _put(history, (*path, "topics"), kept)
    counts = _partition_counts(history)
    for paths in (counts, *([path] for path in counts)):
        for fewer in _lower(max((_at(history, path) for path in paths), default=0)):
            edited = history
            for path in paths:
                edited = _put(edited, path, fewer)
            yield edited


def _without(history: History, section: KeyPath, key: str) -> History:
    """A run would do without the group's `protocol`, but its readers would not."""
    if (section, key) == (_GROUP, "protocol"):
        return history
    edited: History = _put(history, (*section, key), _GONE)
    return edited


def _tidier(history: History) -> Iterator[History]:
    for names, plain in ((_members(history), MEMBERS), (_topics(history), TOPICS)):
        for order in (sorted(names), names):
            yield _renamed(history, dict(zip(order, plain, strict=False)))
    events = history["events"]
    times = [parse_duration(event["at"]) for event in events]
    for first in range(len(events)):
        shift = CALM_MS * (first + 1) - times[first]
        if first and times[first] + shift < times[first - 1]:
            continue  # The events must stay in order.
        moved = [
            event | {"at": format_duration(at + shift)}
            for event, at in zip(events[first:], times[first:], strict=True)
        ]
        yield history | {"events": events[:first] + moved}


def _lower(number: int) -> list[int]:
    return sorted(n for n in {1, 2, 3, 4, number // 2, number - 2, number - 1} if 0 < n < number)


# Finding one's way in a history


def _members(history: History) -> list[str]:
    joining = [event["join"] for event in history["events"] if "join" in event]
    founders = _at(history, _MEMBERS)
    returning = {f"{name}-{n}" for name in founders for n in range(founders[name].get("count", 0))}
    return [name for name in dict.fromkeys([*founders, *joining]) if name not in returning]


def _topics(history: History) -> list[str]:
    created = [event["create"] for event in history["events"] if "create" in event]
    return list(dict.fromkeys([*history["topics"], *created]))


def _sections(history: History) -> list[KeyPath]:
    """Every mapping that can hold a member's settings."""
    members = [(*_MEMBERS, name) for name in _at(history, _MEMBERS)]
    return [_GROUP, *members, *(("events", index) for index in range(len(history["events"])))]


def _partition_counts(history: History) -> list[KeyPath]:
    paths: list[KeyPath] = [
        ("topics", name, "partitions") if isinstance(topic, dict) else ("topics", name)
        for name, topic in history["topics"].items()
    ]
    events = enumerate(history["events"])
    return paths + [("events", index, "partitions") for index, e in events if "partitions" in e]


def _not_about(history: History, verbs: tuple[str, ...], name: str) -> list[dict[str, Any]]:
    return [event for event in history["events"] if name not in map(event.get, verbs)]


def _misnamed(names: list[str], plain: tuple[str, ...]) -> int:
    return len(set(names).difference(plain[: len(names)]))


def _count_values(data: Any) -> int:
    if isinstance(data, dict | list):
        return sum(map(_count_values, data.values() if isinstance(data, dict) else data))
    return 1


def _at(data: Any, path: KeyPath) -> Any:
    for key in path:
        data = data[key]
    return data


def _put(data: Any, path: KeyPath, value: object) -> Any:
    """`data` with one value replaced, or `_GONE`. Only what lies on the path is copied."""
    edited, key = data.copy(), path[0]
    if len(path) > 1:
        edited[key] = _put(data[key], path[1:], value)
    elif value is not _GONE:
        edited[key] = value
    elif isinstance(key, int) or key in edited:
        del edited[key]
    return edited


def _renamed(data: Any, names: dict[str, str], key: object = None) -> Any:
    """`key` is the one under which `data` stands: it tells names from the format's own words."""
    if isinstance(data, dict):
        if key in ("topics", "members"):
            return {names.get(name, name): _renamed(value, names) for name, value in data.items()}
        return {name: _renamed(value, names, name) for name, value in data.items()}
    if isinstance(data, list):
        return [_renamed(item, names, key) for item in data]
    is_name = key in ("topics", "topic", *_MEMBER_VERBS, *_TOPIC_VERBS)
    return names.get(data, data) if is_name else data
