"""What a watch saw, and its judgement."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from simulator.audit.result import GroupAudit, Health
from simulator.diagnosis import Diagnosis


@dataclass(frozen=True, slots=True)
class Watch(Diagnosis):
    final: GroupAudit
    """The group as it stood at `final_ms`: at the end, unless it could not be described then."""
    final_ms: int
    lag: Sequence[tuple[int, int]]
    look_ms: int
    sample_ms: int
    """The mean times between two descriptions of the group, and between two samples of offsets."""

    @property
    def peak_lag(self) -> int:
        return max((lag for _, lag in self.lag), default=0)

    def to_json(self) -> dict[str, Any]:
        return Diagnosis.to_json(self) | {
            "look_ms": self.look_ms,
            "sample_ms": self.sample_ms,
            "lag": self.lag,
            "peak_lag": self.peak_lag,
            "groups": {self.group: self.final.to_json()},
            "groups_at_ms": self.final_ms,
        }


@dataclass(frozen=True, slots=True)
class ClusterWatch:
    watches: Mapping[str, Watch]
    """By group, the worst first."""
    skipped: Mapping[str, str]
    """The groups that could not be judged, and why."""
    notes: Sequence[str]

    @property
    def status(self) -> Health:
        return next((watch.status for watch in self.watches.values()), "healthy")

    def to_json(self) -> dict[str, Any]:
        watches = self.watches.values()
        return {
            "ok": self.status != "broken",
            "status": self.status,
            "violations": [f.to_json() for watch in watches for f in watch.violations],
            "hazards": [f.to_json() for watch in watches for f in watch.hazards],
            "watches": {watch.group: watch.to_json() for watch in watches},
            "skipped": dict(self.skipped),
            "notes": list(self.notes),
        }
