"""What a watch saw, and its judgement."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from simulator.audit.result import GroupAudit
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
