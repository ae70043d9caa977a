"""Judging real consumer groups as they stand."""

from simulator.audit import checks
from simulator.audit.balance import best_balance
from simulator.audit.result import Audit, Finding, GroupAudit, MemberLoad
from simulator.importers.snapshot import Snapshot
from simulator.importers.standing import Standing

__all__ = ["Audit", "Finding", "GroupAudit", "audit"]


def audit(snapshot: Snapshot) -> Audit:
    """Judge every group in a snapshot. One that is rebalancing is described, but not judged."""
    groups = {name: _judge(Standing(group, snapshot)) for name, group in snapshot.groups.items()}
    return Audit(groups, snapshot.notes)


def _judge(standing: Standing) -> GroupAudit:
    group = standing.group
    settled = group.state == "stable" and group.members
    balance, best = best_balance(standing) if settled else (None, {})
    lags = standing.lag_by_member()
    return GroupAudit(
        name=group.name,
        state=group.state,
        strategy=group.strategy,
        subscriptions_inferred=group.subscriptions_inferred,
        topics=standing.sizes,
        members={
            name: _load(standing, name, lags.get(name), best.get(name)) for name in group.members
        },
        lag=group.lag,
        balance=balance,
        violations=[] if group.state == "rebalancing" else list(checks.violations(standing)),
        hazards=list(checks.hazards(standing, balance)) if balance else [],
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
    )
