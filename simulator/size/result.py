"""What `size` finds."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any


@dataclass(frozen=True)
class GroupSize:
    current: int
    records_per_second: float
    members: int | None = None
    """The fewest whose lag does not grow."""
    reason: str | None = None
    """Why no count keeps up."""
    through_deploy: int | None = None
    """The fewest that clear each restart's lag before the next member stops."""
    with_one_lost: int | None = None
    """The fewest whose lag does not grow once the busiest has crashed."""
    busiest: float | None = None
    """With `members`, the busiest one's traffic as a share of what it can handle."""
    broken: bool = False
    """The assignor broke a rule, which `reason` gives."""
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class Sizing:
    scenario: str
    traffic: float
    groups: Mapping[str, GroupSize]
    guesses: Sequence[str]

    @property
    def ok(self) -> bool:
        return not any(group.broken for group in self.groups.values())

    def to_json(self) -> dict[str, Any]:
        """What `groupsim size --json` prints, as plain data."""
        groups = {name: asdict(g) | {"notes": list(g.notes)} for name, g in self.groups.items()}
        return {
            "ok": self.ok,
            "scenario": self.scenario,
            "traffic": self.traffic,
            "guesses": list(self.guesses),
            "groups": groups,
        }
