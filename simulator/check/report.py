"""What a search found."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from simulator.check.subject import Case, Flaw, Grade

_WHY_IT_MATTERS = {
    "single-owner": "Two members process the same records, and overwrite each other's commits.",
    "handover": "The new owner starts while the old one still reads, and has yet to commit.",
    "coverage": "Those records stay unread until something else starts a rebalance.",
    "subscribed": "A consumer refuses a topic that it did not ask for and rejoins, and can read "
    "nothing from a partition that does not exist.",
    "convergence": "The group spends its time rebalancing. The same group must get the same plan.",
    "assignor-error": "When the assignor fails, no member gets an assignment.",
    "balanced": "You required counts as even as the subscriptions allow.",
    "sticky": "You required no more moves than the best balance needs.",
    "copartitioned": "You required equal partition numbers of like topics to share an owner.",
    "order-independent": "The coordinator lists members in no particular order.",
    "in-range": "kafka-python does not check the number: the record waits, and times out.",
    "stable-key": "A key's records stay in order only within one partition.",
    "lost-leader": "Records sent during the outage overtake the key's earlier ones.",
    "partitioner-error": "To refuse a record on purpose, raise ValueError.",
}


class Counterexample(NamedTuple):
    """One finding, with the smallest case that was seen to show it."""

    rule: str
    message: str
    where: str | None
    """The line of the plug-in's code at which it raised or hung."""
    scenario: Case
    text: str
    """`scenario` as YAML."""
    at_ms: int | None
    group: str | None
    """When and where in `scenario`. None for a partitioner, and if the process was lost."""
    hint: str = ""
    """A likely cause, where the history suggests one."""

    @classmethod
    def of(cls, flaw: Flaw, scenario: Case, text: str) -> "Counterexample":
        return cls(
            flaw.rule, flaw.message, flaw.where, scenario, text, flaw.at_ms, flaw.group, flaw.hint
        )

    @property
    def explanation(self) -> str:
        return f"{_WHY_IT_MATTERS[self.rule]} {self.hint}".rstrip()


@dataclass(frozen=True)
class Report:
    """What a check found. `ok` says that no case broke a rule."""

    kind: str
    label: str
    seed: int
    cases: int
    seconds: float
    """Spent exploring, without shrinking and grading."""
    first_finding_seconds: float | None
    violations: Sequence[Counterexample]
    grades: Sequence[Grade]
    notes: Sequence[str] = ()
    """What was cut short."""

    @property
    def ok(self) -> bool:
        return not self.violations

    def to_json(self) -> dict[str, Any]:
        return {
            "ok": self.ok,
            self.kind: self.label,
            "seed": self.seed,
            "cases": self.cases,
            "seconds": round(self.seconds, 3),
            "first_finding_seconds": self.first_finding_seconds,
            "violations": [
                {
                    "rule": found.rule,
                    "at_ms": found.at_ms,
                    "group": found.group,
                    "message": found.message,
                    "where": found.where,
                    "explanation": found.explanation,
                    "scenario": found.scenario,
                }
                for found in self.violations
            ],
            "notes": list(self.notes),
            "hazards": [],
            "groups": {},
            "grades": {
                grade.name: {"good": grade.good, "text": grade.text, **grade.figures}
                for grade in self.grades
            },
        }
