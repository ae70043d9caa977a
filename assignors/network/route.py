"""Which broker a request goes to, and how long to wait after one has failed."""

import logging
import math
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from kafka import errors

from assignors.network.messages import (
    Address,
    AssignorCall,
    FetchMetadata,
    FindCoordinator,
    Join,
    Request,
    Sync,
)
from assignors.network.settings import MemberSettings

log = logging.getLogger("assignors.consumer")

R = TypeVar("R", bound=Request)

UNREACHABLE = (
    errors.Cancelled,
    errors.CorrelationIdError,
    errors.KafkaConnectionError,
    errors.KafkaTimeoutError,
    errors.NodeNotReadyError,
    errors.RequestTimedOutError,
)
TRANSIENT = (errors.RetriableError, errors.UnknownError)
"""Worth another try. A broker answers UNKNOWN_SERVER_ERROR to anything that it did not expect."""
_NOT_THE_COORDINATOR = (errors.NotCoordinatorError, errors.CoordinatorNotAvailableError)
_SHORTEST_TIMEOUT = 2.0
# The broker may hold a join or a sync for the whole rebalance timeout.
_JOIN_GRACE = 5.0
# A coordinator that moves is found again well within this, and is not worth a warning.
_WARN_AFTER = 2.0
_WARN_AGAIN_AFTER = 60.0
# A broker that has lost its controller goes on naming the coordinator that it knew last.
_ASK_ANOTHER_AFTER = 10.0


class Backoff:
    """A wait that doubles with each failure."""

    def __init__(self, longest: float = 2.0) -> None:
        self.until = -math.inf
        self._longest = longest
        self._wait = 0.0

    def failed(self, now: float) -> None:
        self._wait = min(max(0.05, 2 * self._wait), self._longest)
        self.until = now + self._wait

    def succeeded(self) -> None:
        self._wait, self.until = 0.0, -math.inf


class Route:
    """Finds the coordinator, and moves on from a broker that does not answer."""

    def __init__(self, settings: MemberSettings, on_error: Callable[[Exception], None]) -> None:
        self.outbox: list[Request] = []
        self.coordinator: Address | None = None
        self.unreachable_since: float | None = None
        """When the coordinator stopped answering."""
        self.throttled_until = -math.inf
        """When the latest pause that a broker has asked for ends."""
        self.backoff = Backoff()
        self._settings = settings
        self._on_error = on_error
        self._brokers = list(settings.bootstrap_servers)
        self._finding = self._warned = False
        self._found_at = self._server_error_logged_at = -math.inf
        self._timeouts: dict[type[Request], int] = {}

    @property
    def any_broker(self) -> Address:
        """The coordinator, which must work anyway, or else the same one until it fails.

        Two brokers' metadata may differ for a moment.
        """
        return self.coordinator or self._brokers[0]

    def learn(self, brokers: Iterable[Address]) -> None:
        """The bootstrap servers stay, for the day when every broker has a new address."""
        known = dict.fromkeys([*brokers, *self._settings.bootstrap_servers])
        kept = [broker for broker in self._brokers if broker in known]
        self._brokers = list(dict.fromkeys([*kept, *known]))

    def send(
        self, request: R, to: Address, now: float, then: Callable[[R, Any, float], None]
    ) -> None:
        """Have `then(request, outcome, now)` called when the outcome is known."""
        request.to, request.sent_at, request.then = to, now, then
        request.timeout = self._timeout(request)
        self.outbox.append(request)

    def find_coordinator(self, now: float) -> None:
        if self.coordinator is None and not self._finding and now >= self.backoff.until:
            self._finding = True
            self.send(FindCoordinator(), self.any_broker, now, self._on_found)

    def observe(self, request: Request, outcome: object, now: float) -> None:
        """Draw conclusions about the broker from any request's outcome."""
        if isinstance(request, AssignorCall):
            return
        if request.throttle:
            self.throttled_until = max(self.throttled_until, now + request.throttle)
        self.note_server_error(request, outcome, now)
        kind = type(request)
        timed_out = isinstance(outcome, errors.KafkaTimeoutError)
        self._timeouts[kind] = min(self._timeouts.get(kind, 0) + 1, 8) if timed_out else 0
        if isinstance(outcome, UNREACHABLE):
            self._put_last(request.to)
        if request.to != self.coordinator or request.sent_at < self._found_at:
            return
        if isinstance(outcome, UNREACHABLE + _NOT_THE_COORDINATOR):
            self._lose_coordinator(outcome, now)
        elif self.unreachable_since is not None and not isinstance(request, FetchMetadata):
            self.backoff.succeeded()
            if self._warned:
                silence = now - self.unreachable_since
                log.info(
                    "Group %s: the coordinator is back after %.0f s",
                    self._settings.group_id,
                    silence,
                )
            self.unreachable_since, self._warned = None, False

    def note_server_error(self, request: Request, outcome: object, now: float) -> None:
        quiet = now < self._server_error_logged_at + _WARN_AGAIN_AFTER
        if isinstance(outcome, errors.UnknownError) and not quiet:
            self._server_error_logged_at = now
            log.warning(
                "Group %s: broker %s:%d failed on a request (%s), which will be sent again: %s",
                self._settings.group_id,
                *request.to,
                type(request).__name__,
                outcome,
            )

    def _on_found(self, request: FindCoordinator, outcome: Any, now: float) -> None:
        self._finding = False
        since = self.unreachable_since
        if since is not None and now >= since + _ASK_ANOTHER_AFTER:
            self._put_last(request.to)
        if not isinstance(outcome, Exception):
            self.coordinator, self._found_at = outcome, now
            return
        self._lose_coordinator(outcome, now)
        if not isinstance(outcome, TRANSIENT):
            self._on_error(outcome)

    def _put_last(self, broker: Address) -> None:
        if broker in self._brokers:
            self._brokers.remove(broker)
            self._brokers.append(broker)

    def _lose_coordinator(self, cause: Exception, now: float) -> None:
        self.coordinator = None
        self.backoff.failed(now)
        if self.unreachable_since is None:
            self.unreachable_since = now
        elif not self._warned and now - self.unreachable_since >= _WARN_AFTER:
            self._warned = True
            log.warning(
                "Group %s: cannot reach the coordinator, and will keep trying (%s)",
                self._settings.group_id,
                cause,
            )

    def _timeout(self, request: Request) -> float:
        """Short enough to find another coordinator within the session. It grows for a slow one."""
        settings = self._settings
        if isinstance(request, Join | Sync):
            return settings.rebalance_timeout + _JOIN_GRACE
        usual = max(settings.session_timeout / 6, _SHORTEST_TIMEOUT)
        return min(usual * (1 + self._timeouts.get(type(request), 0)), settings.request_timeout)
