"""What the runtime is given."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from assignors.network.messages import Request
from assignors.runtime.clock import Clock
from assignors.runtime.reader import Reader


class Transport(Protocol):
    """Carries requests, as `assignors.network.connections.Connections` does."""

    def send(self, request: Request) -> None: ...

    def poll(self, seconds: float) -> list[tuple[Request, object]]:
        """The outcomes that have arrived, after waiting up to `seconds` for one or for `wake`."""

    def wake(self) -> None:
        """Make this `poll` or the next return. Safe from any thread and in a signal handler."""

    def close(self) -> None: ...


class Environment(NamedTuple):
    clock: Clock
    connections: Transport
    reader: Reader
    around_attempt: Callable[[Any], Any] | None = None
    """From a `Call` to a context manager, which is entered before the attempt and its database
    transaction; with `async with` under `run_async`. The simulator spends virtual time in it."""
