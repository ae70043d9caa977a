"""Goal 4, exactly: trade partitions in rings for as long as that spreads topics better.

A member's k-th partition of a topic costs k, which is least when the squares of such counts are.
A flow is the cheapest just if no ring of tight arcs has a negative cost, and Bellman and Ford's
search finds those rings. It is slow, so it gets a fixed amount of work.
"""

from collections.abc import Iterator

from assignors.strategies.sticky.pools import Pools

WORK = 20_000
"""How many arcs to examine."""
_FEWEST_PASSES = 4


def polish(pools: Pools) -> None:
    network = pools.network
    if not any(network.gained.values()):
        return
    arcs = sum(network.sets.size(topic.subscribers) * len(topic.pools) for topic in pools.topics)
    if arcs * _FEWEST_PASSES <= WORK:
        _Search(pools).run()


class _Search:
    def __init__(self, pools: Pools) -> None:
        self._network = pools.network
        self._siblings = {pool: [*topic.pools] for pool, topic in pools.topic_of.items()}
        self._has: dict[int, dict[int, int]] = {}
        """By pool and member, how much of the pool's topic the member has. Blanks are absent."""
        for topic in pools.topics:
            self._has |= dict.fromkeys(topic.pools, pools.counts(topic))

    def run(self) -> None:
        cost = [0] * len(self._network.excess)
        came_from: dict[int, tuple[int, int]] = {}
        waiting = dict.fromkeys(range(self._network.members))  # Only their arcs are negative.
        work = WORK
        while waiting and work > 0:
            del waiting[tail := next(iter(waiting))]
            arcs = self._arcs(tail)
            work -= len(arcs) + 1
            for head, member, step in arcs:
                if cost[tail] + step < cost[head]:
                    ring = [(tail, member, head)]
                    while (node := ring[-1][0]) != head and node in came_from:
                        ring.append((*came_from[node], node))
                    work -= len(ring) // 2
                    if node == head:
                        waiting |= dict.fromkeys(self._trade(ring))
                        came_from.clear()
                        break
                    cost[head] = cost[tail] + step
                    came_from[head] = tail, member
                    waiting[head] = None

    def _arcs(self, node: int) -> list[tuple[int, int, int]]:
        """Each tight arc from `node`: where it leads, the member that it affects, and its cost."""
        tight, has = self._network.tight, self._has
        sets = self._network.sets
        heads = sets.elements(tight[node])
        if node < self._network.members:
            return [(pool, node, -has[pool][node] if pool in has else 0) for pool in heads]
        if node not in has:
            return [(member, member, 0) for member in heads]
        counts = has[node]
        arcs = [(member, member, counts[member] + 1) for member in heads]
        # Swapping two partitions of one topic, from different racks, leaves its spread as it is.
        for sibling in self._siblings[node]:
            if sibling != node:
                swaps = (m for m in heads if counts[m] and sets.has(tight[m], sibling))
                if (member := next(swaps, None)) is not None:
                    arcs.append((sibling, member, 0))
        return arcs

    def _trade(self, ring: list[tuple[int, int, int]]) -> Iterator[int]:
        """Send one partition round the ring, and yield the nodes whose arcs change."""
        for tail, member, head in ring:
            yield member
            for pool, count in (tail, 1), (head, -1):
                if pool != member:
                    self._network.give(pool, member, count)
                    if pool in self._has:
                        self._has[pool][member] += count
                    yield from self._siblings.get(pool, [pool])
