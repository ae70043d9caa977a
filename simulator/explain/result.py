"""What `explain` makes of some logs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from simulator.diagnosis import Diagnosis
from simulator.diagnosis.result import GroupVerdict


@dataclass(frozen=True, slots=True)
class Summary(GroupVerdict):
    rebalances: int
    started_at: float | None

    @property
    def badness(self) -> tuple[int, int, int]:
        return len(self.violations), len(self.hazards), self.rebalances


@dataclass(frozen=True, slots=True)
class Explanation:
    groups: Sequence[Summary]
    """The worst first."""
    worst: Diagnosis
    """All that is known of the first. Of the others, only their summaries are kept."""

    def to_json(self) -> dict[str, Any]:
        """As `watch`'s of the worst group, but with the findings of all."""
        return self.worst.to_json() | {
            "group": self.worst.group,
            "violations": [found.to_json() for each in self.groups for found in each.violations],
            "hazards": [found.to_json() for each in self.groups for found in each.hazards],
            "groups": {
                each.group: {"status": each.status, "rebalances": each.rebalances}
                for each in self.groups
            },
        }
