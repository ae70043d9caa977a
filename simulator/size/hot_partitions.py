"""Partitions that fall behind even with a member to themselves, and what would help."""

from collections.abc import Mapping, Sequence
from math import ceil

from simulator.analysis.findings import name_partitions
from simulator.common.wording import per_second, plural
from simulator.engine.records.capacity import handlers_per_partition
from simulator.scenario.settings import Settings
from simulator.size.traffic import Traffic
from simulator.trace import Partition, usable_handlers

ROUNDING = 1e-9


def partition_capacity(settings: Settings, hot_key_share: float) -> float:
    """The records a second that such a member can take from one partition."""
    return settings.rate * usable_handlers(handlers_per_partition(settings), hot_key_share)


def explain(traffic: Mapping[str, Traffic], members: Sequence[Settings]) -> str | None:
    """None if every partition is within the capacity of some member."""
    kinds = {(each.rate, handlers_per_partition(each)): each for each in members}.values()
    hot: dict[Partition, float] = {}
    for topic, (rates, shares) in traffic.items():
        for number, (rate, share) in enumerate(zip(rates, shares, strict=True)):
            if rate > max(partition_capacity(each, share) for each in kinds) * (1 + ROUNDING):
                hot[topic, number] = rate
    if not hot:
        return None

    def key_rate(partition: Partition) -> float:
        return hot[partition] * traffic[partition[0]].hot_key_shares[partition[1]]

    member = max(kinds, key=lambda each: partition_capacity(each, 0))
    worst = max(hot, key=key_rate)
    if key_rate(worst) > member.rate * (1 + ROUNDING):
        return (
            f"{_getting(hot, worst)}, of which {per_second(key_rate(worst))} have the same key, or "
            f"none. Those stay in order, and one handler can take {per_second(member.rate)}. "
            "Neither members nor concurrency helps. Make the handler faster, or split that key"
        )
    worst = max(hot, key=hot.__getitem__)
    handlers = handlers_per_partition(member)
    readers = "the one handler that reads" if handlers == 1 else f"the {handlers:,} that share"
    return (
        f"{_getting(hot, worst)}, and {readers} a partition can take "
        f"{per_second(member.rate * handlers)}. More members do not help. "
        + _cures(worst[0], traffic[worst[0]].rates, member)
    )


def _getting(hot: Mapping[Partition, float], worst: Partition) -> str:
    gets = f"gets {per_second(hot[worst])} records a second"
    if len(hot) == 1:
        return f"{name_partitions(hot)} is a hot partition: it {gets}"
    return f"{name_partitions(hot)} are hot partitions: {name_partitions([worst])} {gets}"


def _cures(topic: str, rates: Sequence[float], member: Settings) -> str:
    partitions = ceil(sum(rates) / partition_capacity(member, 0) - ROUNDING)
    cure = "spread its keys more evenly"
    if partitions > len(rates):
        cure = f"grow {topic} from {plural(len(rates), 'partition')} to at least {partitions:,}"
    cures = f"Make the handler faster, or {cure}"
    handlers = ceil(max(rates) / member.rate - ROUNDING)
    by_key = member.model_copy(update={"order_by": "key", "concurrency": handlers})
    if handlers_per_partition(by_key) < handlers:
        return cures
    return (
        f"{cures}. If only each key must stay in order, handlers can share a partition: try "
        f"--order-by key --concurrency {max(handlers, member.concurrency)}"
    )
