"""Notices a group that goes round in circles, which could never be simulated to its end."""

from collections.abc import Hashable, Mapping

from simulator import trace
from simulator.engine.clock import Clock
from simulator.engine.network import Link

MOST_REBALANCES = 200
MOST_REPEATS = 8
"""With nothing disturbing it, a group has diverged after this many rebalances of either kind."""
MOST_REBALANCES_WITH_PROGRESS = 5_000
"""Or after this many, even if it gets through some records in between."""


class Halted(Exception):
    """Unwinds the step in which a group failed. It is simulated no further; the others go on."""

    def __init__(self, why: trace.Diverged | trace.AssignorFailed) -> None:
        super().__init__(why)
        self.why = why


class Divergence:
    def __init__(self, group: str, clock: Clock, links: Mapping[str, Link]) -> None:
        self.progressed = False
        """Set when records take a step forward that a crash cannot undo."""
        self._group = group
        self._clock = clock
        self._links = links
        self._epoch = 0
        self._rebalances = self._before_progress = 0
        self._outcomes: set[Hashable] = set()
        self._reason = ""
        self._removed_live_member = False
        self._slow_member: str | None = None

    def disturb(self) -> None:
        """Something outside the assignor has happened that may take rebalances to absorb."""
        self._rebalances = self._before_progress = 0
        self._outcomes.clear()
        self._slow_member = None

    def observe(self, event: trace.Event) -> None:
        """Follow what the coordinator reports."""
        if type(event) is trace.RebalanceStarted:
            self._reason = event.reason
        elif type(event) is trace.Removed:
            self._disturb_if_progressed()
            link = self._links.get(event.member)
            if link is None or not link.up:
                self.disturb()
            else:
                self._removed_live_member = True
        elif type(event) is trace.TargetComputed and event.leader is None:
            # A broker computes one for each change. Only removals can recur by themselves.
            self._epoch = event.epoch
            if self._removed_live_member:
                self._count(frozenset(part.member for part in event.new_parts))
            self._removed_live_member = False
        elif type(event) is trace.TargetComputed:
            self._epoch = event.epoch
            # The first rebalances after a disturbance are the usual case, and not worth comparing.
            targets = event.assignments if self._rebalances > 2 else ()
            self._count(frozenset((target.member, target.partitions) for target in targets))

    def count_poll_timeout(self, member: str) -> None:
        self._disturb_if_progressed()
        if member in self._outcomes:
            self._slow_member = member
        self._count(member)

    def _disturb_if_progressed(self) -> None:
        if self.progressed:
            self.progressed = False
            undisturbed = self._before_progress + self._rebalances
            self.disturb()
            self._before_progress = undisturbed

    def _count(self, outcome: Hashable) -> None:
        self._rebalances += 1
        self._outcomes.add(outcome)
        repeats = self._rebalances - len(self._outcomes)
        total = self._before_progress + self._rebalances
        if (
            self._rebalances >= MOST_REBALANCES
            or repeats >= MOST_REPEATS + len(self._links)
            or total >= MOST_REBALANCES_WITH_PROGRESS
        ):
            reason = self._reason
            if self._slow_member is not None:
                reason = f"{self._slow_member} takes longer over a batch than its max_poll_interval"
            now = self._clock.now
            raise Halted(trace.Diverged(now, self._group, self._epoch, total, reason))
