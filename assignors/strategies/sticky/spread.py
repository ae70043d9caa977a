"""Goal 4, quickly: make the same number of moves again, this time choosing them by topic.

Once prices are final, every flow along tight arcs is as good as any other on goals 1 to 3. So
nothing here can spoil those, however it chooses.
"""

from collections import defaultdict
from heapq import heapify, heappop, heapreplace

from assignors.strategies.sticky.bitsets import Bitset, bitset, elements
from assignors.strategies.sticky.network import Network
from assignors.strategies.sticky.pools import Pools, Topic


def spread(pools: Pools) -> None:
    """Undo the flow's free choices, and choose again. Whatever then does not fit is rerouted."""
    network = pools.network
    shed, takers = _undo(pools)
    _shed(pools, shed, takers)
    short = bitset(member for member in range(network.members) if network.excess[member] < 0)
    for topic in pools.topics:
        short = _deal(network, topic, short)
    network.flood()


def _undo(pools: Pools) -> tuple[dict[int, int], Bitset]:
    """Returns how many partitions each member had chosen to give up, and who had taken some."""
    network = pools.network
    shed: dict[int, int] = defaultdict(int)
    takers = set()
    for pool in pools.topic_of:
        tight = network.tight(pool)
        for member, count in [*network.gained[pool].items()]:
            if count > 0:
                takers.add(member)
            elif tight >> member & 1:
                shed[member] -= count
            else:
                continue
            network.give(pool, member, -count)
    return shed, bitset(takers)


def _shed(pools: Pools, shed: dict[int, int], takers: Bitset) -> None:
    """Each member gives up the topics of which it has most, compared with those who take them."""
    network, topic_of = pools.network, pools.topic_of
    outlets = {pool: (network.tight(pool) & takers).bit_count() for pool in topic_of}
    wanted = bitset(pool for pool, count in outlets.items() if count)

    def fair_count(pool: int) -> float:
        topic = topic_of[pool]
        loose = sum(network.excess[sibling] for sibling in topic.pools)
        return max(topic.size / topic.readers.bit_count(), (loose + 1) / outlets[pool])

    fair = {pool: fair_count(pool) for pool in elements(wanted)}
    for member, left in shed.items():
        choices = [
            (fair[pool] - len(topic_of[pool].owners[member]), pool, 0)
            for pool in elements(network.tight(member) & wanted)
        ]
        heapify(choices)
        gone: dict[str, int] = defaultdict(int)
        while left and choices:
            level, pool, gone_then = choices[0]
            topic = topic_of[pool]
            if gone_then != gone[topic.name]:
                heapreplace(choices, (level + gone[topic.name] - gone_then, pool, gone[topic.name]))
                continue
            held = network.held(pool, member)
            count = min(held, left // len(choices) or 1)
            network.give(pool, member, -count)
            left -= count
            gone[topic.name] += count
            for sibling in topic.pools:
                if sibling in fair:
                    fair[sibling] = fair_count(sibling)
            if count == held:
                heappop(choices)


def _deal(network: Network, topic: Topic, short: Bitset) -> Bitset:
    """Give a topic's loose partitions to those who have least of it, and then who lack most.

    Returns the members that are still short.
    """
    excess = network.excess
    if not any(excess[pool] for pool in topic.pools):
        return short
    has = [0] * network.members
    for member, numbers in topic.owners.items():
        has[member] = len(numbers)
    for pool in topic.pools:
        for member, count in network.gained[pool].items():
            has[member] += count
    for pool in topic.pools:
        if not (left := excess[pool]):
            continue
        gained = network.gained[pool]
        takers = elements(network.tight(pool) & short & ~bitset(gained))
        takers.sort(key=excess.__getitem__)
        takers.sort(key=has.__getitem__)
        choices = [(has[member], excess[member], member) for member in takers[:left]]
        while left and choices:
            member = choices[0][2]
            count = min(-excess[member], left // len(choices) or 1)
            network.give(pool, member, count)
            left -= count
            has[member] += count
            if excess[member]:
                heapreplace(choices, (has[member], excess[member], member))
            else:
                heappop(choices)
                short ^= 1 << member
    return short
