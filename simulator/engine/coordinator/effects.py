"""What a coordinator asks to have done. It does nothing outside its own state."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

from assignors.network.messages import Request
from simulator import trace
from simulator.engine.messages import Connection


@dataclass(slots=True)
class Reply:
    """The answer to a request that has been waiting."""

    to: Connection
    request: Request
    outcome: object


@dataclass(slots=True)
class Alert:
    """These members' next heartbeats will not get the usual answer, so they must really be sent."""

    to: Iterable[Connection]


@dataclass(slots=True)
class Timer:
    """To be handed back to the coordinator at this time. It cannot be cancelled."""

    at_ms: int
    action: Callable[..., None]
    arguments: tuple[Any, ...]


Effect: TypeAlias = Reply | Alert | Timer | trace.Event


class Step:
    """The time of the coordinator's present step, and the effects that it has had so far."""

    def __init__(self) -> None:
        self.now = 0
        self.effects: list[Effect] = []

    def reply(self, to: Connection, request: Request, outcome: object) -> None:
        self.effects.append(Reply(to, request, outcome))

    def alert(self, to: Iterable[Connection]) -> None:
        self.effects.append(Alert(to))

    def after(self, delay_ms: int, action: Callable[..., None], *arguments: object) -> None:
        self.effects.append(Timer(self.now + delay_ms, action, arguments))

    def emit(self, event: trace.Event) -> None:
        self.effects.append(event)
