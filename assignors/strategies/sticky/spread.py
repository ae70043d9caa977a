"""Goal 4, quickly: make the same number of moves again, this time choosing them by topic.

Once prices are final, every flow along tight arcs is as good as any other on goals 1 to 3. So
nothing here can spoil those, however it chooses.
"""

from collections import Counter, defaultdict
from heapq import heapify, heappop, heapreplace
from itertools import accumulate

from assignors.strategies.sticky.network import FlowNetwork
from assignors.strategies.sticky.nodesets import NodeSet, without
from assignors.strategies.sticky.pools import Pools

_ASKED_PER_PARTITION = 4


def spread(pools: Pools) -> None:
    """Undo the flow's free choices, and choose again. Whatever then does not fit is rerouted."""
    shed, takers = _undo(pools)
    if shed:
        _shed(pools, shed, takers)
    if any(pools.network.excess):
        _deal(pools)
        pools.network.flood()


def _undo(pools: Pools) -> tuple[dict[int, int], NodeSet]:
    """Returns how many partitions each member had chosen to give up, and who had taken some."""
    network = pools.network
    shed: dict[int, int] = defaultdict(int)
    takers = set()
    for pool in pools.topic_of:
        tight = network.tight[pool]
        for member, count in [*network.gained[pool].items()]:
            if count > 0:
                takers.add(member)
            elif network.sets.has(tight, member):
                shed[member] -= count
            else:
                continue
            network.give(pool, member, -count)
    return shed, network.sets.of(takers)


def _shed(pools: Pools, shed: dict[int, int], takers: NodeSet) -> None:
    """Each member gives up the topics of which it has most, compared with those who take them."""
    network, topic_of, sets = pools.network, pools.topic_of, pools.network.sets
    outlets = {pool: sets.size(network.tight[pool] & takers) for pool in topic_of}
    wanted = sets.of(pool for pool, count in outlets.items() if count)

    names = {pool: topic.name for pool, topic in topic_of.items()}
    came_with = {pool: topic.came_with for pool, topic in topic_of.items()}
    even = {pool: topic.size / sets.size(topic.subscribers) for pool, topic in topic_of.items()}

    def fair_count(pool: int) -> float:
        """What a taker can expect to have, if one more partition comes loose."""
        return max(even[pool], (network.excess[pool] + 1) / outlets[pool])

    fair = {pool: fair_count(pool) for pool in sets.elements(wanted)}
    for member, left in shed.items():
        choices = [
            (fair[pool] - came_with[pool][member], pool, 0)
            for pool in sets.elements(network.tight[member] & wanted)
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
    network, excess, sets = pools.network, pools.network.excess, pools.network.sets
    short = sets.of(member for member in range(network.members) if excess[member] < 0)
    # Members that the prices have made to give up their own are left to the rerouting.
    open_to = {
        pool: sets.frozen(without(network.tight[pool] & short, sets.of(network.gained[pool])))
        for pool in pools.topic_of
        if excess[pool]
    }
    chances = [0] * network.members  # The pools still to come that a member may take from.
    for members, count in Counter(open_to.values()).items():
        for member in sets.elements(members):
            chances[member] += count
    counts_of: dict[str, dict[int, int]] = {}
    for turn, pool in enumerate(sorted(open_to, key=lambda pool: sets.size(open_to[pool]))):
        left, topic, takers = excess[pool], pools.topic_of[pool], open_to[pool] & short
        has = counts_of[topic.name] if topic.name in counts_of else pools.counts(topic)
        if len(topic.pools) > 1:
            # Many racks cut a topic into many small pools, too many for each to ask everybody.
            counts_of[topic.name] = has
            takers = sets.sample(takers, _ASKED_PER_PARTITION * (left + 1), turn)
        members = sets.elements(takers)
        levels = [has.get(member, 0) + excess[member] / chances[member] for member in members]
        for member in members:
            chances[member] -= 1
        given = _share_out(network, pool, members, levels)
        short ^= sets.of([member for member in given if not excess[member]])
        if topic.name in counts_of:
            for member in given:
                has[member] += network.gained[pool][member]


def _share_out(
    network: FlowNetwork, pool: int, members: list[int], levels: list[float]
) -> list[int]:
    """Give a pool to the members with the lowest levels. Returns those that got some."""
    excess, left = network.excess, network.excess[pool]
    if left <= len(members):
        places = sorted(range(len(members)), key=levels.__getitem__)[:left]
        if levels[places[-1]] < levels[places[0]] + 1:  # So nobody would get a second.
            network.give_one_each(pool, lowest := [*map(members.__getitem__, places)])
            return lowest
    choices = [*zip(levels, members, strict=True)]
    if left >= 2 * len(choices) > 0:
        # Most of it can be poured, like water, with one gift to each.
        totals = enumerate(accumulate(sorted(levels)), 1)
        water = min((left + total) / lifted for lifted, total in totals)
        for place, (level, member) in enumerate(choices):
            if (count := min(int(water - level), -excess[member] - 1)) > 0:
                network.give(pool, member, count)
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
        network.give(pool, member, count)
        left -= count
    return [*filter(network.gained[pool].__contains__, members)]
