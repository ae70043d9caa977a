"""When a record is tried again."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Retry:
    """Call the handler again after it raises one of `on`, up to `attempts` calls in all.

    The wait starts at `backoff` seconds and doubles up to `max_backoff`. Jitter shortens each by
    up to a half. With `attempts=None` it never gives up.

    With `outage=True` the error is a dependency's and no record's: all handlers hold back while
    single calls probe, and no attempt is spent.
    """

    attempts: int | None = None
    backoff: float = 0.1
    max_backoff: float = 30.0
    on: type[Exception] | tuple[type[Exception], ...] = Exception
    outage: bool = False

    def __post_init__(self) -> None:
        if self.attempts is not None:
            require_count("attempts", self.attempts, math.inf)
        for name, seconds in (("backoff", self.backoff), ("max_backoff", self.max_backoff)):
            if not (isinstance(seconds, int | float) and 0 < seconds < math.inf):
                raise ValueError(f"{name} must be a number of seconds above 0, not {seconds!r}")
        kinds = self.on if isinstance(self.on, tuple) else (self.on,)
        if not all(isinstance(kind, type) and issubclass(kind, Exception) for kind in kinds):
            raise TypeError(f"on must be an exception class or a tuple of them, not {self.on!r}")
        if self.outage and self.attempts is not None:
            raise ValueError("an outage spends no attempts: drop attempts=, or outage=True")

    def wait(self, failures: int, chance: float) -> float:
        """The seconds to wait after so many failures. `chance` is from 0 to 1."""
        return min(self.backoff * 2.0 ** min(failures - 1, 64), self.max_backoff) * (1 - chance / 2)


class RetryAfter(Exception):
    """Raise it from a handler to be called again after `seconds`, as an HTTP 429 asks.

    The earliest `Retry` whose `on` matches it limits the attempts. Without one they are unlimited.
    """

    def __init__(self, seconds: float) -> None:
        require_seconds("RetryAfter's wait", seconds)
        super().__init__(seconds)
        self.seconds = seconds


def require_count(name: str, value: object, most: float) -> None:
    if type(value) is not int or not 1 <= value <= most:
        limit = "1 or more" if most == math.inf else f"from 1 to {most:,}"
        raise ValueError(f"{name} must be a whole number, {limit}, not {value!r}")


def require_seconds(name: str, value: object) -> None:
    if not (isinstance(value, int | float) and 0 <= value < math.inf):
        raise ValueError(f"{name} must be a number of seconds, 0 or more, not {value!r}")
