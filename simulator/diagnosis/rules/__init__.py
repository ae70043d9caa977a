"""The likely cause of what a real group did, and the setting to change."""

from simulator.analysis.findings import Finding
from simulator.diagnosis.rules import departures, progress, rebalances
from simulator.diagnosis.rules.evidence import Evidence

__all__ = ["PATIENCE_S", "Evidence", "diagnose"]

PATIENCE_S = 30.0
_RULES = (
    departures.fencings,
    departures.timeouts,
    departures.restarts,
    departures.churn,
    rebalances.resubscriptions,
    rebalances.hold_ups,
    rebalances.long_rebalance,
    rebalances.rejoins,
    rebalances.coordinator_failures,
    rebalances.rebalances_without_cause,
    progress.overload,
    progress.stalls,
)


def diagnose(evidence: Evidence) -> list[Finding]:
    """Causes come before their effects, and a member is blamed once."""
    findings: list[Finding] = []
    blamed: set[str] = set()
    for rule in _RULES:
        for finding in rule(evidence):
            if not (finding.members and blamed.issuperset(finding.members)):
                blamed.update(finding.members)
                findings.append(finding)
    return findings
