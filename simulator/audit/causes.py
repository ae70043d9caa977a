"""Why a group's strategy leaves it uneven, and what to change."""

from simulator.importers.index import GroupIndex
from simulator.importers.snapshot import SeenGroup

_STICKY = {
    "java": "partition.assignment.strategy=org.apache.kafka.clients.consumer."
    "CooperativeStickyAssignor",
    "librdkafka": "partition.assignment.strategy=cooperative-sticky",
}


def fixed_layout(index: GroupIndex) -> str | None:
    """The cause and the cure, if the strategy would give this layout again in every rebalance."""
    group = index.group
    strategy = group.strategy and group.strategy.removesuffix("-eager")
    if strategy == "range" or (strategy is None and _looks_like_range(index)):
        guess = "This is how range assigns: it" if strategy is None else "range"
        return (
            f"{guess} splits each topic by itself, and gives what is left over to the same first "
            f"members. Use {_better(group)}"
        )
    if strategy == "roundrobin":
        return f"roundrobin is even only where all members subscribe alike. Use {_better(group)}"
    if strategy != "id-mod":
        return None
    if (slots := group.slots) and slots < len(group.members):
        return (
            f"id-mod with slots={slots} gives partitions to {slots} members, and the others stand "
            f"by. Set slots={len(group.members)}, or run {slots}"
        )
    if slots and slots > len(group.members):
        return (
            f"id-mod has slots={slots}, and the members share the partitions of the vacant ones. "
            f"Run {slots} members"
        )
    return (
        "id-mod gives partition p of every topic to slot p mod n. Check that slots= is the number "
        "of members, and make the partition counts multiples of it"
    )


def uneven(index: GroupIndex) -> str:
    """A sentence to end a finding with, or nothing."""
    if cause := fixed_layout(index):
        return f". {cause}"
    strategy = index.group.strategy
    if strategy not in ("sticky", "cooperative-sticky", "uniform"):
        return ""
    return (
        f". Kafka's {strategy} leaves this only where members subscribe to different topics, "
        "as it makes no chain of moves. Subscribe them alike"
    )


def _better(group: SeenGroup) -> str:
    if group.protocol == "consumer":
        return "group.remote.assignor=uniform"
    return _STICKY.get(group.client or "", "cooperative-sticky")


def _looks_like_range(index: GroupIndex) -> bool:
    """Each topic is cut into near-equal runs, and the same member has the first."""
    firsts = set()
    for topic, size in index.sizes.items():
        if not index.readers[topic]:
            continue
        each, extra = divmod(size, index.readers[topic])
        runs = sorted(m.owns[topic] for m in index.group.members.values() if topic in m.owns)
        lengths = [each + (place < extra) for place in range(min(size, index.readers[topic]))]
        firsts.add(index.owner[topic].get(0))
        broken = any(run[-1] - run[0] >= len(run) for run in runs)
        if broken or len(firsts) > 1 or list(map(len, runs)) != lengths:
            return False
    return True
