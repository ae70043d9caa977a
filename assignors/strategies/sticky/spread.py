"""Goal 4, quickly: make the same number of moves again, this time choosing them by topic.

Once prices are final, every flow along tight arcs is as good as any other on goals 1 to 3. So
nothing here can spoil those, however it chooses.
"""

from collections import Counter, defaultdict
from heapq import heapify, heappop, heapreplace
from itertools import accumulate

from assignors.strategies.sticky.bitsets import Bitset, bitset, elements
from assignors.strategies.sticky.network import Network
from assignors.strategies.sticky.pools import Pools

_ASKED_PER_PARTITION = 4
_GOLDEN_RATIO = 0.618034  # Its multiples, modulo 1, lie as evenly as any.


def spread(pools: Pools) -> None:
    """Undo the flow's free choices, and choose again. Whatever then does not fit is rerouted."""
    _shed(pools, *_undo(pools))
    _deal(pools)
    pools.network.flood()


def _undo(pools: Pools) -> tuple[dict[int, int], Bitset]:
    """Returns how many partitions each member had chosen to give up, and who had taken some."""
    network = pools.network
    shed: dict[int, int] = defaultdict(int)
    takers = set()
    for pool in pools.topic_of:
        tight = network.tight[pool]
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
    outlets = {pool: (network.tight[pool] & takers).bit_count() for pool in topic_of}
    wanted = bitset(pool for pool, count in outlets.items() if count)

    names = {pool: topic.name for pool, topic in topic_of.items()}
    even = {pool: topic.size / topic.subscribers.bit_count() for pool, topic in topic_of.items()}

    def fair_count(pool: int) -> float:
        """What a taker can expect to have, if one more partition comes loose."""
        return max(even[pool], (network.excess[pool] + 1) / outlets[pool])

    fair = {pool: fair_count(pool) for pool in elements(wanted)}
    for member, left in shed.items():
        owned = pools.group.members[member].owned
        choices = [
            (fair[pool] - len(owned[names[pool]]), pool, 0)
            for pool in elements(network.tight[member] & wanted)
        ]
        heapify(choices)
        gone: dict[str, int] = {}  # By topic. A choice is brought up to date when it comes first.
        while left and choices:
            level, pool, gone_then = choices[0]
            if (gone_now := gone.get(names[pool], 0)) > gone_then:
                heapreplace(choices, (level + gone_now - gone_then, pool, gone_now))
                continue
            held = network.held(pool, member)
            count = min(held, left // len(choices) or 1)
            network.give(pool, member, -count)
            left -= count
            gone[names[pool]] = gone_now + count
            fair[pool] = fair_count(pool)
            if count == held:
                heappop(choices)


def _deal(pools: Pools) -> None:
    """Give loose partitions to those who have least of the topic, allowing for what they lack."""
    network, excess = pools.network, pools.network.excess
    short = bitset(member for member in range(network.members) if excess[member] < 0)
    # Members that the prices have made to give up their own are left to the rerouting.
    open_to = {
        pool: network.tight[pool] & short & ~bitset(network.gained[pool])
        for pool in pools.topic_of
        if excess[pool]
    }
    chances = [0] * network.members  # The pools still to come that a member may take from.
    for members, count in Counter(open_to.values()).items():
        for member in elements(members):
            chances[member] += count
    counts_of: dict[str, list[int]] = {}
    for turn, pool in enumerate(sorted(open_to, key=lambda pool: open_to[pool].bit_count())):
        left, topic, takers = excess[pool], pools.topic_of[pool], open_to[pool] & short
        has = counts_of.get(topic.name) or pools.counts(topic)
        if len(topic.pools) > 1:
            # Many racks cut a topic into many small pools, too many for each to ask everybody.
            counts_of[topic.name] = has
            takers = _sample(takers, _ASKED_PER_PARTITION * (left + 1), turn)
        choices = []
        for member in elements(takers):
            choices.append((has[member] + excess[member] / chances[member], member))
            chances[member] -= 1
        short &= ~_share_out(network, pool, choices, has)


def _share_out(
    network: Network, pool: int, choices: list[tuple[float, int]], has: list[int]
) -> Bitset:
    """Give a pool to the members with the lowest levels. Returns those that it has filled."""
    excess, left, filled = network.excess, network.excess[pool], 0
    if left >= 2 * len(choices) > 0:
        # Most of it can be poured, like water, with one gift to each.
        totals = enumerate(accumulate(sorted(level for level, _ in choices)), 1)
        water = min((left + total) / lifted for lifted, total in totals)
        for place, (level, member) in enumerate(choices):
            if (count := min(int(water - level), -excess[member] - 1)) > 0:
                network.give(pool, member, count)
                has[member] += count
                left -= count
                choices[place] = level + count, member
    heapify(choices)
    while left and choices:
        level, member = choices[0]
        count = left // len(choices) or 1
        if count < -excess[member]:
            heapreplace(choices, (level + count, member))
        else:
            count = -excess[member]
            heappop(choices)
            filled |= 1 << member
        network.give(pool, member, count)
        has[member] += count
        left -= count
    return filled


def _sample(members: Bitset, about: int, turn: int) -> Bitset:
    """A run of about so many of the members, in a place that differs from turn to turn."""
    if (count := members.bit_count()) <= about:
        return members
    length = members.bit_length()
    width, start = length * about // count, int(turn * _GOLDEN_RATIO * length) % length
    window = ((1 << width) - 1) << start
    return members & (window | window >> length) or members
