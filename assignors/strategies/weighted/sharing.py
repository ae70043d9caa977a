"""What the busiest member alone does not decide: newcomers' shares, and idle partitions."""

from bisect import bisect_right
from heapq import heapify, heappop, heappush

from assignors.group import Group, Member
from assignors.strategies.sticky import sticky
from assignors.strategies.weighted.packing import NOBODY, Packing

_REFUSALS = 16


def welcome(packing: Packing, tolerance: float) -> None:
    """Fill up members that came with nothing, from the busiest.

    One more member in twenty gains the busiest 5%, and should still not stand idle.
    """
    low = packing.fair / (1 + tolerance)
    donors = [(-packing.level(m), m) for m in packing.members if len(packing.shares[m]) > 1]
    heapify(donors)
    for newcomer in sorted(packing.newcomers, key=packing.weights.__getitem__, reverse=True):
        passed = []
        refusals = 0
        while donors and refusals < _REFUSALS and packing.level(newcomer) < low:
            entry = heappop(donors)
            donor = entry[1]
            offer = [p for p in packing.shares[donor] if newcomer in packing.readers[p]]
            if (gift := _gift(packing, offer, donor, newcomer)) is None:
                passed.append(entry)
                refusals += bool(offer)
                continue
            packing.take(gift, donor)
            packing.give(gift, newcomer)
            if len(packing.shares[donor]) > 1:
                heappush(donors, (-packing.level(donor), donor))
        for entry in passed:
            heappush(donors, entry)


def _gift(packing: Packing, offer: list[int], donor: int, taker: int) -> int | None:
    """The heaviest that narrows the gap without reversing it, or else the lightest that helps."""
    loads, weights, cost_of = packing.loads, packing.weights, packing.costs.__getitem__
    offer = sorted(filter(cost_of, offer), key=cost_of)
    gap = (packing.level(donor) - packing.level(taker)) * weights[taker]
    even = gap * weights[donor] / (weights[donor] + weights[taker])
    ideal = min(even, packing.fair * weights[taker] - loads[taker])
    if at := bisect_right(offer, ideal, key=cost_of):
        return offer[at - 1]
    return offer[0] if offer and cost_of(offer[0]) < 0.999 * gap else None


def deal_idle(packing: Packing, *, anyway: bool) -> None:
    """Partitions without load even out the counts, whenever the plan changes in any case."""
    costs, owners, shares = packing.costs, packing.owners, packing.shares
    if all(costs):
        return
    idle = [partition for partition, cost in enumerate(costs) if not cost]
    if not (anyway or packing.newcomers or NOBODY in owners or packing.strays()):
        return

    # To the sticky solver, a member's loaded partitions are a topic that only it can read.
    pools: dict[frozenset[int], list[int]] = {}
    for partition in idle:
        pools.setdefault(packing.readers[partition], []).append(partition)
    counts = {}
    topics: list[list[str]] = [[] for _ in shares]
    owned: list[dict[str, list[int]]] = [{} for _ in shares]
    for member, share in enumerate(shares):
        share[:] = filter(costs.__getitem__, share)
        if share:
            counts[name := f"loaded-{member}"] = len(share)
            topics[member].append(name)
    named = {f"idle-{index}": pool for index, pool in enumerate(pools.values())}
    for readers, (name, pool) in zip(pools, named.items(), strict=True):
        counts[name] = len(pool)
        for member in readers:
            topics[member].append(name)
        for number, partition in enumerate(pool):
            if owners[partition] != NOBODY:
                owned[owners[partition]].setdefault(name, []).append(number)
    members = [Member(str(m), frozenset(topics[m]), owned=owned[m]) for m in range(len(shares))]
    weights = {str(member): weight for member, weight in enumerate(packing.weights)}
    plan = sticky(Group(members, dict(sorted(counts.items()))), weights)
    for share, given in zip(shares, plan.values(), strict=True):
        share += (named[name][n] for name in named if name in given for n in given[name])
