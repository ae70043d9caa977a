"""Scenarios in which one thing grows tenfold, to show that nothing grows faster than its job."""

import random
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import simulator
from benchmarks.harness import duration, print_table, ratio, side_by_side

Written = dict[str, Any]


def scenario(group: Written, topics: Written | int = 12, **rest: Any) -> Written:
    return {
        "seed": random.getrandbits(31),
        "topics": {"t": topics} if isinstance(topics, int) else topics,
        "groups": {"g": {"assignor": "cooperative-sticky", "members": 3} | group},
        **rest,
    }


def every_minute(times: int, event: Written | Callable[[int], Written]) -> list[Written]:
    return [{"at": f"{n + 1}m"} | (event(n) if callable(event) else event) for n in range(times)]


def slowly(**settings: Any) -> Written:
    return {"p": {"topic": "t", "rate": 0.2} | settings}


def static_restart(members: int) -> Written:
    events = [{"at": "1m", "rolling_restart": "all"}]
    return scenario({"static": True, "members": members}, members, events=events)


def crashes(times: int, delivery: str) -> Written:
    events = every_minute(times, {"restart": "member-0", "graceful": False})
    group = {"delivery": delivery, "rate": 3, "batch_size": 20, "commit_interval": "30s"}
    return scenario(group, events=events, producers=slowly(rate=1))


def stalls(times: int) -> Written:
    events = every_minute(times, {"stall": "member-0", "for": "50s"})
    return scenario({"rate": 3, "batch_size": 20}, events=events, producers=slowly(rate=1))


def broker_crashes(times: int) -> Written:
    events = every_minute(times, lambda n: {"crash_broker": n % 3 + 1, "down": "20s"})
    topics = {"t": {"partitions": 12, "replicas": 3}}
    return scenario({}, topics, events=events, producers=slowly(rate=1, acks=1))


def passing_topics(times: int) -> Written:
    events = every_minute(
        times, lambda n: {"delete": f"u{n - 1}"} if n % 2 else {"create": f"u{n}", "partitions": 3}
    )
    return scenario({"topics": ["t"]}, events=events)


def groups(count: int, own_topics: bool) -> Written:
    names = [f"t{n}" if own_topics else "t" for n in range(count)]
    return {
        "topics": dict.fromkeys(names, 4),
        "groups": {
            f"g{n}": {"members": 2, "topics": topic, "lag": {topic: 5}}
            for n, topic in enumerate(names)
        },
        "events": [{"at": "1m", "restart": "member-0", "group": f"g{n}"} for n in range(count)],
    }


def producers(count: int) -> Written:
    senders = {f"p{n}": {"topic": "t", "rate": 1} for n in range(count)}
    return scenario({}, producers=senders, until="10s")


def listed(count: int) -> Written:
    records = [{"key": f"k{n}", "value": {"id": n}} for n in range(count)]
    return scenario({}, producers={"p": {"topic": "t", "records": records}})


def at_once(members: int, verb: str) -> Written:
    events = [{"at": "1m", verb: f"member-{n}"} for n in range(members // 2)]
    return scenario({"members": members}, members, events=events)


FAMILIES: dict[str, tuple[int, Callable[[int], Written]]] = {
    "static members, restarted in turn": (500, static_restart),
    "members, of which half crash at once": (500, partial(at_once, verb="crash")),
    "members that join at once": (
        500,
        lambda n: scenario({}, n, events=[{"at": "1m", "scale": n}]),
    ),
    "members with a backlog": (500, lambda n: scenario({"members": n, "lag": {"t": 9}}, n)),
    "partitions with a backlog, on one member": (
        10_000,
        lambda n: scenario({"members": 1, "lag": {"t": 1}}, n),
    ),
    "topics with a backlog": (
        1_000,
        lambda n: scenario({"lag": (topics := {f"t{i}": 2 for i in range(n)})}, topics),
    ),
    "restarts of one member": (
        200,
        lambda n: scenario({}, events=every_minute(n, {"restart": "member-0"})),
    ),
    "crashes that repeat records": (200, partial(crashes, delivery="at-least-once")),
    "crashes that lose records": (200, partial(crashes, delivery="at-most-once")),
    "stalls past the session": (200, stalls),
    "coordinator failovers": (
        500,
        lambda n: scenario({}, events=every_minute(n, {"failover": "g"})),
    ),
    "broker crashes under `acks: 1`": (200, broker_crashes),
    "topics that come and go": (500, passing_topics),
    "groups on one topic": (100, partial(groups, own_topics=False)),
    "groups, each on its own topic": (100, partial(groups, own_topics=True)),
    "producers": (500, producers),
    "listed records": (5_000, listed),
    "unkeyed records, reordered": (
        20_000,
        lambda n: scenario({"rate": 900}, producers=slowly(rate=n / 10, keyed=False), until="10s"),
    ),
}


def play(written: Written) -> None:
    result = simulator.run(written, optimum=False)
    assert all(each.rule == "order" for each in result.violations), result.violations
    result.to_json()


def rows(wanted: list[str]) -> Iterator[list[object]]:
    for name, (size, build) in FAMILIES.items():
        if all(word in name for word in wanted):
            runs = {str(n): partial(play, build(n)) for n in (size, 10 * size)}
            small, large = side_by_side(runs, rounds=2).values()
            yield [name, 10 * size, duration(small), duration(large), ratio(large / small)]


if __name__ == "__main__":
    print_table(
        "A scenario, as one thing grows tenfold",
        ["What grows", "To", "A tenth", "Full size", "Ratio"],
        rows([word for word in sys.argv[1:] if word != "--full"]),
    )
