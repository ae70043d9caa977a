"""The simulator's own cost: beside the assignors that it calls, and while nothing happens."""

import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar
from unittest.mock import patch

import simulator
from benchmarks.harness import duration, print_table, ratio, side_by_side
from simulator.hosts.calls import Calls
from simulator.scenario import build_scenario

T = TypeVar("T")


class TimedCalls(Calls):
    """Adds up the time behind the engine's one door to assignors and kafka-python's codec."""

    seconds = 0.0

    def run(self, call: str, function: Callable[..., T], *arguments: Any) -> T:
        def timed() -> T:
            started = time.perf_counter()
            result = function(*arguments)
            TimedCalls.seconds += time.perf_counter() - started
            return result

        return super().run(call, timed)


def group(members: int, partitions: int, **rest: Any) -> simulator.Scenario:
    topics = {f"topic-{n}": partitions // 10 for n in range(10)}
    return build_scenario({"topics": topics, "groups": {"g": {"members": members}}, **rest})


def share_inside(scenario: simulator.Scenario, assignor: str) -> float:
    TimedCalls.seconds = 0.0
    with patch("simulator.api.Calls", TimedCalls):
        started = time.perf_counter()
        simulator.run(scenario, assignor, optimum=False)
        return TimedCalls.seconds / (time.perf_counter() - started)


def restarts() -> Iterator[list[object]]:
    scenario = group(100, 1_000, events=[{"at": "1m", "rolling_restart": "all"}])
    for assignor in ("range", "roundrobin", "id-mod", "cooperative-sticky", "kafka-python:range"):
        started = time.process_time()
        result = simulator.run(scenario, assignor, optimum=False)
        whole = time.process_time() - started
        assert result.ok
        inside = share_inside(scenario, assignor)
        generations = result.groups["g"].generations
        yield [assignor, generations, duration(whole), ratio(1 / inside), "2x or less"]


def quiet() -> Iterator[list[object]]:
    minute, day = (
        group(100, 1_000, events=[{"at": at, "leave": "member-0"}]) for at in ("1m", "1d")
    )
    best = side_by_side(
        {
            "minute": lambda: simulator.run(minute, optimum=False),
            "day": lambda: simulator.run(day, optimum=False),
        },
        seconds=2,
    )
    yield [*map(duration, best.values()), ratio(best["day"] / best["minute"]), "2x or less"]


def shapes() -> Iterator[list[object]]:
    events = [{"at": "1m", "crash": "member-0"}, {"at": "5m", "join": "member-0"}]
    for members, partitions in ((10, 100), (100, 1_000), (1_000, 10_000), (10_000, 100_000)):
        scenario = group(members, partitions, events=events)
        started = time.process_time()
        assert simulator.run(scenario, "cooperative-sticky", optimum=False).ok
        seconds = time.process_time() - started
        yield [members, partitions, duration(seconds), duration(seconds / partitions)]


def main() -> None:
    print_table(
        "A rolling restart of 100 members over 1,000 partitions",
        ["Assignor", "Generations", "Whole run", "Whole / assignors and codec", "Target"],
        restarts(),
    )
    print_table(
        "100 members, quiet until one leaves",
        ["After a minute", "After a day", "Day / minute", "Target"],
        quiet(),
    )
    print_table(
        "Growth: a start, a crash and a return under cooperative-sticky",
        ["Members", "Partitions", "Whole run", "Per partition"],
        shapes(),
    )


if __name__ == "__main__":
    main()
