"""What a watch saw, and its judgement."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from simulator.analysis.findings import Finding
from simulator.audit.result import GroupAudit, Status
from simulator.importers.snapshot import Snapshot
from simulator.watch.history import History


@dataclass(frozen=True, slots=True)
class Watch:
    history: History
    findings: Sequence[Finding]
    final: GroupAudit
    """The group as it stood at the end."""
    start: Snapshot
    """The group at the first look, with the rates of the whole time."""
    started_at: float
    """Seconds since the epoch."""
    look_ms: int
    sample_ms: int
    """The mean times between two looks at the members, and at the offsets."""
    notes: Sequence[str]

    @property
    def violations(self) -> list[Finding]:
        return [finding for finding in self.findings if not finding.hazard]

    @property
    def hazards(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.hazard]

    @property
    def status(self) -> Status:
        return "broken" if self.violations else "warning" if self.findings else "healthy"

    @property
    def ok(self) -> bool:
        return not self.violations

    @property
    def moves(self) -> int:
        return sum(rebalance.moves for rebalance in self.history.rebalances)

    @property
    def rebalancing_ms(self) -> int:
        end_ms = self.history.end_ms
        return sum((each.end_ms or end_ms) - each.start_ms for each in self.history.rebalances)

    @property
    def peak_lag(self) -> int:
        return max((lag for _, lag in self.history.lag.points), default=0)

    def to_json(self) -> dict[str, Any]:
        history = self.history
        rebalances = [
            {
                "start_ms": each.start_ms,
                "end_ms": each.end_ms,
                "causes": each.causes,
                "moves": each.moves,
                "waited_for": [delay.stay.name for delay in each.held_up],
            }
            for each in history.rebalances
        ]
        return {
            "ok": self.ok,
            "status": self.status,
            "violations": [finding.to_json() for finding in self.violations],
            "hazards": [finding.to_json() for finding in self.hazards],
            "started_at": self.started_at,
            "watched_ms": history.end_ms,
            "look_ms": self.look_ms,
            "sample_ms": self.sample_ms,
            "events": [entry._asdict() for entry in history.entries],
            "rebalances": rebalances,
            "moves": self.moves,
            "lag": history.lag.points,
            "peak_lag": self.peak_lag,
            "groups": {self.final.name: self.final.to_json()},
            "notes": list(self.notes),
        }
