"""How soon, and how many at once: outages, a run of dead letters, and the rate limit."""

import logging
import math
from collections import deque

from assignors.delivery.policy import Policy

log = logging.getLogger("assignors.consumer")

# A call begins a moment after it is allowed, and those moments differ.
_MARGIN = 1.02
# Timers are late. So much of the lost time is made up for, within the limit of each second.
_CATCH_UP = 0.05


class RateLimit:
    """Spaces calls evenly, and allows no second to hold more than its share."""

    def __init__(self, calls_per_second: float) -> None:
        self._gap = _MARGIN / calls_per_second
        self._latest: deque[float] = deque(maxlen=max(int(calls_per_second), 1))
        self.next_call_at = -math.inf
        self._evenly_at = -math.inf

    def count_call(self, now: float) -> None:
        latest = self._latest
        latest.append(now)
        self.next_call_at = self._evenly_at = max(self._evenly_at, now - _CATCH_UP) + self._gap
        if len(latest) == latest.maxlen:
            self.next_call_at = max(self.next_call_at, latest[0] + len(latest) * self._gap)


class Pacing:
    def __init__(self, policy: Policy) -> None:
        self.outage_since: float | None = None
        self.braking = False
        """Too many records in a row were dead letters, so one is tried at a time."""
        self.most_turns = policy.concurrency
        self.single_calls = policy.rate_limit is not None
        """Whether a turn is one call, so that each can be held back."""
        self._policy = policy
        self._rate_limit = RateLimit(policy.rate_limit) if policy.rate_limit else None
        self._held_until = -math.inf
        self._failed_probes = self._dead_in_a_row = self._untried_in_a_row = 0

    @property
    def next_call_at(self) -> float:
        limit = self._rate_limit
        return max(self._held_until, limit.next_call_at) if limit else self._held_until

    def began(self, now: float) -> None:
        if self._rate_limit:
            self._rate_limit.count_call(now)

    def hold_until(self, moment: float) -> None:
        self._held_until = max(self._held_until, moment)

    def succeeded(self, began: float, now: float) -> None:
        """Each success allows one more call at once, so the pace doubles with each round."""
        self._dead_in_a_row = self._untried_in_a_row = 0
        if self.outage_since is not None:
            if began < self.outage_since:
                return
            log.warning("The outage is over after %.0f s", now - self.outage_since)
            self.outage_since, self._failed_probes = None, 0
        if self.braking:
            log.warning("A record has succeeded: handling goes back to its usual pace")
            self.braking = False
        if self.most_turns < self._policy.concurrency:
            self.most_turns += 1
        self.single_calls = bool(self._rate_limit) or self.most_turns < self._policy.concurrency

    def met_outage(self, began: float, now: float, error: BaseException) -> int:
        """Returns how many calls have found it, or 0 for one that was under way when it began."""
        if self.outage_since is None:
            self.outage_since = now
            log.warning(
                "An outage has begun (%s): handlers hold back, and single calls probe",
                type(error).__name__,
            )
        elif began <= self.outage_since:
            return 0
        self._slow_down()
        self._failed_probes += 1
        return self._failed_probes

    def spent_attempts(self) -> None:
        self._dead_in_a_row += 1
        if self._dead_in_a_row == self._policy.max_dead_letters:
            log.error(
                "%d records in a row have spent their attempts, so a dependency may be down."
                " One record is tried at a time until one succeeds",
                self._dead_in_a_row,
            )
            self.braking = True
            self._slow_down()

    def gave_up_at_once(self) -> None:
        """No `Retry` matches its error, which says that the record is at fault: nothing waits."""
        self._untried_in_a_row += 1
        if self._untried_in_a_row == self._policy.max_dead_letters:
            log.error(
                "%d records in a row are dead letters, so the handler may be at fault. No Retry"
                " matches their errors, and so the consumer does not slow down",
                self._untried_in_a_row,
            )

    def _slow_down(self) -> None:
        self.most_turns, self.single_calls = 1, True
