"""One real group's trace, and its judgement."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from simulator.analysis.findings import Finding
from simulator.audit.result import Health
from simulator.diagnosis.history import GroupHistory
from simulator.importers.snapshot import SeenMember, Snapshot
from simulator.trace import Trace


@dataclass(frozen=True, slots=True)
class GroupVerdict:
    group: str
    findings: Sequence[Finding]

    @property
    def violations(self) -> list[Finding]:
        return [finding for finding in self.findings if not finding.hazard]

    @property
    def hazards(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.hazard]

    @property
    def status(self) -> Health:
        if self.violations:
            return "broken"
        return "warning" if self.findings else "healthy"

    @property
    def ok(self) -> bool:
        return not self.violations


@dataclass(frozen=True, slots=True)
class Diagnosis(GroupVerdict):
    trace: Trace
    history: GroupHistory
    members: Mapping[str, SeenMember]
    """By member id, all that is known of each member in the trace."""
    start: Snapshot
    """The group at the start."""
    started_at: float | None
    """Seconds since the epoch. None for logs without times."""
    notes: Sequence[str]

    @property
    def moves(self) -> int:
        return sum(rebalance.moves for rebalance in self.history.rebalances)

    @property
    def rebalancing_ms(self) -> int:
        end_ms = self.history.end_ms
        return sum(
            (end_ms if each.end_ms is None else each.end_ms) - each.start_ms
            for each in self.history.rebalances
        )

    def to_json(self) -> dict[str, Any]:
        rebalances = [
            {
                "start_ms": each.start_ms,
                "end_ms": each.end_ms,
                "causes": each.causes,
                "moves": each.moves,
                "waited_for": [delay.member for delay in each.held_up],
            }
            for each in self.history.rebalances
        ]
        return {
            "ok": self.ok,
            "status": self.status,
            "violations": [finding.to_json() for finding in self.violations],
            "hazards": [finding.to_json() for finding in self.hazards],
            "started_at": self.started_at,
            "watched_ms": self.history.end_ms,
            "events": [entry._asdict() for entry in self.history.entries],
            "rebalances": rebalances,
            "moves": self.moves,
            "notes": list(self.notes),
        }
