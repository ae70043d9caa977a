"""Where a member's figures come from: the user's mapping or function, or its own consumer."""

import inspect
import logging
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from typing import Literal, TypeAlias

from assignors.protocol.client import Offsets
from assignors.strategies.weighted import MAX_LOAD, Loads

log = logging.getLogger(__name__)

Partition: TypeAlias = tuple[str, int]
LoadFunction: TypeAlias = Callable[[str, int], float | None]
Load: TypeAlias = Loads | LoadFunction | Literal["rate", "lag"]

_CATCH_UP_WINDOWS = 20
_SIGMAS = 4


class LoadSource:
    """No figures at all, so that every partition counts the same."""

    def figures(self, partitions: Iterable[Partition]) -> Loads:
        """The figures that it has for these partitions. It never raises."""
        return {}

    def observe(self, now: float, offsets: Mapping[Partition, Offsets]) -> None:
        """Take note of the consumer's offsets."""

    def noise(self, load: float) -> float:
        """How far chance alone may carry a sum of figures from `load`."""
        return 0.0


class GivenLoads(LoadSource):
    """The user's figures."""

    def __init__(self, lookup: LoadFunction) -> None:
        self._lookup = lookup
        self._failing = False

    def figures(self, partitions: Iterable[Partition]) -> Loads:
        found = {}
        failure = None
        for partition in partitions:
            try:
                if (answer := self._lookup(*partition)) is None:
                    continue
                if not 0 <= (figure := float(answer)) <= MAX_LOAD:
                    raise ValueError(f"{answer!r} is not from 0 to {MAX_LOAD:g}")
                found[partition] = figure
            except Exception as error:
                failure = partition, error
        if failure and not self._failing:
            log.warning("weighted: load= gave no figure for %s: %r", *failure)
        self._failing = failure is not None or (self._failing and not found)
        return found


class LoadMeter(LoadSource):
    """Records written a second, over the last `window` seconds.

    Records read would hide the load of a member that cannot keep up. With `lag`, it adds the rate
    that would clear the backlog in 20 windows. The backlog alone would vanish once hot partitions
    were parted, and nothing would keep them so.
    """

    def __init__(self, window: float, *, lag: bool) -> None:
        self._window = window
        self._per_waiting_record = 1 / (_CATCH_UP_WINDOWS * window) if lag else 0.0
        self._samples: dict[Partition, deque[tuple[float, Offsets]]] = {}

    def observe(self, now: float, offsets: Mapping[Partition, Offsets]) -> None:
        self._samples = {p: self._samples.get(p) or deque() for p in offsets}
        for partition, samples in self._samples.items():
            if samples and offsets[partition].end < samples[-1][1].end:
                samples.clear()  # The log was cut, or the topic made anew.
            samples.append((now, offsets[partition]))
            while len(samples) > 2 and now - samples[1][0] >= self._window:
                samples.popleft()

    def figures(self, partitions: Iterable[Partition]) -> Loads:
        found = {}
        for partition in self._samples.keys() & partitions:
            samples = self._samples[partition]
            (then, first), (now, last) = samples[0], samples[-1]
            if now - then >= self._window / 2:
                catching_up = max(last.end - last.position, 0) * self._per_waiting_record
                found[partition] = (last.end - first.end) / (now - then) + catching_up
        return dict(sorted(found.items()))

    def noise(self, load: float) -> float:
        # A count of n random arrivals has a standard deviation of the square root of n.
        records = max(load * self._window, _SIGMAS**2)
        return float(_SIGMAS * records**0.5 / self._window)


def source_of(load: Load | None, window: float) -> LoadSource:
    if load is None:
        return LoadSource()
    if isinstance(load, Mapping) and isinstance(next(iter(load), ()), tuple):
        return GivenLoads(lambda topic, number: load.get((topic, number)))
    if callable(load) and _takes_a_topic_and_a_partition(load):
        return GivenLoads(load)
    if load in ("rate", "lag"):
        return LoadMeter(window, lag=load == "lag")
    error = ValueError if isinstance(load, str) else TypeError
    raise error(
        "load must be 'rate', 'lag', a mapping from (topic, partition), or a function of a topic"
        f" and a partition, not {load!r:.100}"
    )


def _takes_a_topic_and_a_partition(function: LoadFunction) -> bool:
    try:
        inspect.signature(function).bind("topic", 0)
    except TypeError:
        return False
    except ValueError:
        pass  # Some built-in functions do not say.
    return True
