"""Judging real consumer groups as they stand."""

from simulator.analysis.findings import Finding
from simulator.audit import causes, checks, offsets, waiting
from simulator.audit.balance import best_balance
from simulator.audit.result import Audit, GroupAudit, MemberLoad
from simulator.importers.index import GroupIndex
from simulator.importers.snapshot import SeenGroup, Snapshot

__all__ = ["Audit", "Finding", "GroupAudit", "audit"]


def audit(snapshot: Snapshot, *, max_lag: int = offsets.MAX_LAG) -> Audit:
    """Judge every group in a snapshot. A partition with `max_lag` records waiting is far behind.

    While a group rebalances, its owners and its lag are not judged.
    """
    groups = {name: _judge(group, snapshot, max_lag) for name, group in snapshot.groups.items()}
    return Audit(groups, snapshot.notes, snapshot.skipped)


def _judge(group: SeenGroup, snapshot: Snapshot, max_lag: int) -> GroupAudit:
    index = GroupIndex(group, snapshot)
    settled = group.state == "stable" and group.members
    balance, best = best_balance(index) if settled and not group.unknown_owners else (None, {})
    findings = list(checks.availability(index))
    findings += waiting.retention(index, snapshot.retention)
    if group.state != "rebalancing":
        findings += checks.ownership(index)
        findings += offsets.hazards(index, max_lag)
        findings += checks.evenness(index, balance)
    lags = index.lag_by_member()
    return GroupAudit(
        name=group.name,
        state=group.state,
        strategy=group.strategy,
        fixed_layout=bool(balance and balance.moves and causes.fixed_layout(index)),
        protocol=group.protocol,
        epoch=group.epoch,
        assignment_epoch=group.assignment_epoch,
        subscriptions_inferred=group.subscriptions_inferred,
        topics=index.sizes,
        members={
            name: _load(index, name, lags.get(name), best.get(name)) for name in group.members
        },
        lag=group.lag,
        uncommitted=sum(sum(each.values()) for each in group.uncommitted().values()),
        oldest=waiting.oldest_unread(group),
        catch_up_s=waiting.catch_up_s(index) if settled else None,
        balance=balance,
        violations=[finding for finding in findings if not finding.hazard],
        hazards=[finding for finding in findings if finding.hazard],
    )


def _load(index: GroupIndex, name: str, lag: int | None, best: int | None) -> MemberLoad:
    member = index.group.members[name]
    return MemberLoad(
        id=member.id,
        host=member.host,
        instance_id=member.instance_id,
        rack=member.rack,
        owns=member.owns,
        partitions=index.counts[name],
        lag=lag,
        best=best,
        client=member.client,
        revoking=member.revoking,
        epoch=member.epoch,
        target=member.target,
    )
