"""Listens for a signal for which the program has set no handler of its own."""

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_DEFAULTS: dict[int, Any] = {
    signal.SIGINT: signal.default_int_handler,
    signal.SIGTERM: signal.SIG_DFL,
}
_listeners: dict[int, list[Callable[[], None]]] = {number: [] for number in _DEFAULTS}


@contextmanager
def listening(number: int, listener: Callable[[], None]) -> Iterator[None]:
    """Only on the main thread. Several consumers may listen at once, under `run_async`."""
    if signal.getsignal(number) not in (_DEFAULTS[number], _tell_listeners):
        yield
        return
    _listeners[number].append(listener)
    signal.signal(number, _tell_listeners)
    try:
        yield
    finally:
        _listeners[number] = [each for each in _listeners[number] if each is not listener]
        if not _listeners[number]:
            _restore(number)


def _tell_listeners(number: int, frame: object) -> None:
    for listener in _listeners[number]:
        listener()


def _restore(number: int) -> None:
    if signal.getsignal(number) is _tell_listeners:
        signal.signal(number, _DEFAULTS[number])


def _restore_in_child() -> None:
    """Or the workers of a handler's process pool could not be terminated."""
    for number in _DEFAULTS:
        _listeners[number] = []
        _restore(number)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_restore_in_child)
