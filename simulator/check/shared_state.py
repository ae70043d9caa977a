"""Data that a plug-in keeps on its class or in its module, where all its objects see it."""

import inspect
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from typing import Any

from assignors import Assignor, EagerAssignor
from simulator.hosts.python import class_of

_DATA = (dict, list, set, deque, bytearray, tuple, frozenset, str, bytes, int, float, type(None))


class SharedState:
    """Puts that data back as it was, so that no case depends on the ones before it."""

    def __init__(self, plugin: Any) -> None:
        classes = [each for each in class_of(plugin).__mro__ if not _is_trusted(each)]
        written = [plugin] if inspect.isfunction(plugin) else classes
        modules = filter(None, (sys.modules.get(each.__module__) for each in written))
        self._homes: list[Any] = [*classes, *dict.fromkeys(modules)]
        self._reprs = self._current_reprs()
        self._copies = {}
        for home, name, value in self._data():
            with suppress(Exception):  # What cannot be copied is left alone.
                self._copies[home, name] = deepcopy(value)
        self.changed: set[str] = set()
        """The names that any case has changed."""

    def restore(self) -> None:
        reprs = self._current_reprs()
        if reprs == self._reprs:
            return
        for (home, name), _ in reprs.items() - self._reprs.items():
            self.changed.add(f"{home.__name__}.{name}" if isinstance(home, type) else name)
            if (home, name) in self._copies:
                setattr(home, name, deepcopy(self._copies[home, name]))
            elif (home, name) not in self._reprs:
                delattr(home, name)
        self._reprs = self._current_reprs()

    def _current_reprs(self) -> dict[tuple[Any, str], str]:
        return {(home, name): repr(value) for home, name, value in self._data()}

    def _data(self) -> Iterator[tuple[Any, str, Any]]:
        for home in self._homes:
            for name, value in vars(home).items():
                if isinstance(value, _DATA) and not name.startswith("__"):
                    yield home, name, value


def _is_trusted(kind: type) -> bool:
    """Comparing takes time in every case, so it spares the base classes that hold no data."""
    standard = kind.__module__.partition(".")[0] in sys.stdlib_module_names
    return standard or kind in (*Assignor.__mro__, EagerAssignor)
