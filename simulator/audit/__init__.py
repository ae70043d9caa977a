"""Judging real consumer groups as they stand."""

from simulator.analysis.findings import Finding
from simulator.audit import causes, checks, offsets
from simulator.audit.balance import best_balance
from simulator.audit.result import Audit, GroupAudit, MemberLoad
from simulator.importers.snapshot import Snapshot
from simulator.importers.standing import Standing

__all__ = ["Audit", "Finding", "GroupAudit", "audit"]


def audit(snapshot: Snapshot, *, max_lag: int = offsets.MAX_LAG) -> Audit:
    """Judge every group in a snapshot. A partition with `max_lag` records waiting is far behind.

    While a group rebalances, its owners and its lag are not judged.
    """
    groups = snapshot.groups.items()
    return Audit({n: _judge(Standing(g, snapshot), max_lag) for n, g in groups}, snapshot.notes)


def _judge(standing: Standing, max_lag: int) -> GroupAudit:
    group = standing.group
    settled = group.state == "stable" and group.members
    balance, best = best_balance(standing) if settled and not group.unknown_owners else (None, {})
    findings = list(checks.availability(standing))
    if group.state != "rebalancing":
        findings += checks.ownership(standing)
        findings += offsets.hazards(standing, max_lag)
        findings += checks.evenness(standing, balance)
    lags = standing.lag_by_member()
    return GroupAudit(
        name=group.name,
        state=group.state,
        strategy=group.strategy,
        fixed_layout=bool(balance and balance.moves and causes.fixed_layout(standing)),
        protocol=group.protocol,
        epoch=group.epoch,
        assignment_epoch=group.assignment_epoch,
        subscriptions_inferred=group.subscriptions_inferred,
        topics=standing.sizes,
        members={
            name: _load(standing, name, lags.get(name), best.get(name)) for name in group.members
        },
        lag=group.lag,
        balance=balance,
        violations=[finding for finding in findings if not finding.hazard],
        hazards=[finding for finding in findings if finding.hazard],
    )


def _load(standing: Standing, name: str, lag: int | None, best: int | None) -> MemberLoad:
    member = standing.group.members[name]
    return MemberLoad(
        id=member.id,
        host=member.host,
        instance_id=member.instance_id,
        rack=member.rack,
        owns=member.owns,
        partitions=standing.counts[name],
        lag=lag,
        best=best,
        client=member.client,
        revoking=member.revoking,
        epoch=member.epoch,
        target=member.target,
    )
