"""The copartitioned strategy as a plug-in."""

import logging
from collections.abc import Iterable

from assignors.group import Group, Plan
from assignors.plugins.cooperative import Assignor
from assignors.protocol.handover import safe_part
from assignors.protocol.ownership import ResolvedOwnership
from assignors.strategies.copartitioned import Families, copartitioned, families

log = logging.getLogger(__name__)


class CopartitionedAssignor(Assignor):
    """Keeps partition i of joined topics on one member, and moves as few such bundles as it can.

    `together` lists the topics of each join, like `[["orders", "payments"]]`. By default all
    subscribed topics with equal partition counts are joined.
    """

    name = "copartitioned"
    pins_partitions = True

    def __init__(self, *, together: Iterable[Iterable[str]] | None = None) -> None:
        super().__init__()
        self._together = None if together is None else _joins(together)

    def plan(self, group: Group) -> Plan:
        return copartitioned(group, families(group, self._together))

    def _this_rebalance(
        self, group: Group, ownership: ResolvedOwnership, unseen: Plan
    ) -> tuple[Plan, set[str]]:
        joined = families(group, self._together)
        self._warn(group, joined)
        plan = copartitioned(group, joined)
        if any(unseen.values()):
            plan = _moving_nothing(plan, group, joined)
        return safe_part(plan, group.members, ownership, joined.values())

    def _warn(self, group: Group, joined: Families) -> None:
        whole = {frozenset(topics) for topics in joined.values()}
        for named in self._together or ():
            counts = {t: group.partitions[t] for t in sorted(named) if t in group.partitions}
            listed = ", ".join(f"{topic} ({count})" for topic, count in counts.items())
            if counts and frozenset(counts) not in whole:
                log.warning("copartitioned: no member subscribes to all of %s", listed)
            elif len(set(counts.values())) > 1:
                log.warning(
                    "copartitioned: the partition counts of %s differ, so they are paired only as"
                    " far as they go, and one key may have different numbers in them",
                    listed,
                )


def _moving_nothing(plan: Plan, group: Group, joined: Families) -> Plan:
    """Leave bundles with their owners, since any may have a part that the leader cannot see.

    Another rebalance follows as soon as it can.
    """
    name_of = {topic: name for name, topics in joined.items() for topic in topics}
    owners = {
        (name_of[topic], number): member.id
        for member in group.members
        for topic, numbers in member.owned.items()
        if member.topics.issuperset(joined[name_of[topic]])
        for number in numbers
    }
    kept: Plan = {member.id: {} for member in group.members}
    for planned, assigned in plan.items():
        for topic, numbers in assigned.items():
            for number in numbers:
                owner = owners.get((name_of[topic], number), planned)
                kept[owner].setdefault(topic, []).append(number)
    return {
        member: {t: sorted(ns) for t, ns in assigned.items()} for member, assigned in kept.items()
    }


def _joins(together: Iterable[Iterable[str]]) -> list[frozenset[str]]:
    """Joins that share a topic are one join."""
    joins: list[frozenset[str]] = []
    for entry in _listed(together, together):
        names = _listed(entry, together)
        if not all(isinstance(name, str) for name in names):
            raise _misshapen(together)
        topics = frozenset(map(str, names))
        overlapping = [join for join in joins if join & topics]
        joins = [join for join in joins if not join & topics] + [topics.union(*overlapping)]
    return joins


def _listed(value: object, together: object) -> list[object]:
    if isinstance(value, str | bytes) or not isinstance(value, Iterable):
        raise _misshapen(together)
    return list(value)


def _misshapen(together: object) -> TypeError:
    return TypeError(
        f"together must be a list of lists of topics, like [['orders', 'payments']], "
        f"not {together!r}"
    )
