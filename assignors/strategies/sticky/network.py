"""A min-cost flow of partitions from pools to members, by the primal-dual method.

A pool is a number of interchangeable partitions. Members are the nodes 0 to n - 1, and pools
follow. Giving a partition to a member costs `rack_cost` unless the two are near, and one less if
the member owned it. Each node has a price, and partitions travel only along tight arcs: those
whose cost equals the rise in price. No arc ever costs less than that, so the flow is always the
cheapest way to place what it has placed.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise

from assignors.strategies.sticky.bitsets import Bitset, bitset, elements

EVERY_NODE: Bitset = -1
_UNLIMITED = 2**62


class Network:
    """Starts with every partition at its owner, unless that is across racks."""

    def __init__(self, quotas: Sequence[int], rack_cost: int = 2) -> None:
        self.members = members = len(quotas)
        self.excess = [-quota for quota in quotas]
        """By node, the partitions that it must still pass on; negative if it lacks some."""
        self.owned: dict[int, Mapping[int, int]] = {}
        """By pool and member, how many partitions the member came with."""
        self.gained: dict[int, dict[int, int]] = {}
        """By pool and member, how many more than that it has now. Never zero."""

        self._rack_cost = rack_cost
        self._price = [0] * members
        self._near = [EVERY_NODE] * members
        # The arcs that leave each node, of two kinds. Plain arcs carry partitions to and from a
        # member that did not own them, and owner's arcs take its own away or give them back.
        self._plain_arcs = [0] * members
        self._owners_arcs = [0] * members
        # For each kind, the nodes whose price would make such an arc tight.
        self._plain_fit: list[Bitset] = []
        self._owners_fit: list[Bitset] = []

    def add_pool(
        self,
        size: int,
        readers: Bitset,
        owned: Mapping[int, int],
        near: Bitset = EVERY_NODE,
        price: int = 0,
    ) -> int:
        """Add a pool that `readers` may take from. At a `price` of 1, owners give up for free."""
        pool = len(self.excess)
        bit = 1 << pool
        excess, owners_arcs = self.excess, self._owners_arcs
        excess.append(size - sum(owned.values()))
        self.owned[pool] = owned
        self.gained[pool] = {}
        self._price.append(price)
        self._near.append(near)
        self._plain_arcs.append(readers)
        owners_arcs.append(0)
        for member, count in owned.items():
            excess[member] += count
            owners_arcs[member] |= bit
        if near != EVERY_NODE and owned:
            for member in elements(bitset(owned) & ~near):
                self.give(pool, member, -owned[member])
        return pool

    def set_far(self, members: Bitset, pools: Bitset) -> None:
        """Tell members what their pools' `near` already says."""
        near = ~pools
        for member in elements(members):
            self._near[member] = near

    def give(self, pool: int, member: int, count: int) -> None:
        """Move partitions from a pool to a member, or back if `count` is negative."""
        self.excess[pool] -= count
        self.excess[member] += count
        gained = self.gained[pool]
        before = gained.pop(member, 0)
        if after := before + count:
            gained[member] = after
        if (before > 0) != (after > 0):
            self._plain_arcs[member] ^= 1 << pool
        if before < 0 or after < 0:
            if (before < 0) != (after < 0):
                self._owners_arcs[pool] ^= 1 << member
            if -self.owned[pool][member] in (before, after):
                self._owners_arcs[member] ^= 1 << pool

    def held(self, pool: int, member: int) -> int:
        return self.owned[pool].get(member, 0) + self.gained[pool].get(member, 0)

    def tight(self, node: int) -> Bitset:
        """Where `node` can send a partition without making the flow dearer than it must be."""
        return (
            self._plain_arcs[node] & self._plain_fit[node]
            | self._owners_arcs[node] & self._owners_fit[node]
        )

    def settle(self) -> None:
        """Place every partition at the least cost. The quotas must allow it."""
        while stuck := self.flood():
            self._raise_prices(stuck)

    def flood(self) -> Bitset:
        """Send as much excess as possible along tight arcs, by Dinic's method.

        Returns the nodes that the remaining excess can reach: none if all of it was placed.
        """
        if not self._plain_fit:
            self._fit_prices()
        excess = self.excess
        sources = [node for node, count in enumerate(excess) if count > 0]
        short = bitset(node for node, count in enumerate(excess) if count < 0)
        while sources:
            layers = self._layers(bitset(sources), short)
            if not short & (reached := sum(layers)):
                return reached
            for source in sources:
                while excess[source] and (path := self._path(source, layers, short)):
                    self._send(path)
                    if not excess[path[-1]]:
                        short ^= 1 << path[-1]
            sources = [source for source in sources if excess[source]]
        return 0

    def _layers(self, sources: Bitset, short: Bitset) -> list[Bitset]:
        """Nodes by their distance from the sources, as far as the last that is short."""
        layers = [sources]
        unseen = ~sources
        while layers[-1] and short & unseen:
            following = 0
            for node in elements(layers[-1]):
                following |= self.tight(node)
            layers.append(following & unseen)
            unseen &= ~following
        return [*layers, 0]

    def _path(self, source: int, layers: list[Bitset], short: Bitset) -> list[int]:
        """A path down the layers to a node that is short, if any. Dead ends leave their layer."""
        path = [source]
        while path:
            onward = self.tight(path[-1]) & layers[len(path)]
            if ends := onward & short:
                path.append(ends.bit_length() - 1)
                break
            if onward:
                path.append(onward.bit_length() - 1)
            else:
                dead_end = path.pop()
                layers[len(path)] ^= 1 << dead_end
        return path

    def _send(self, path: list[int]) -> None:
        count = min(self.excess[path[0]], -self.excess[path[-1]])
        for tail, head in pairwise(path):
            # An arc's cost changes where the member has just what it owned.
            if tail < head:
                gained = self.gained[head].get(tail, 0)
                limit = gained if gained > 0 else self.owned[head][tail] + gained
            else:
                gained = self.gained[tail].get(head, 0)
                limit = -gained if gained < 0 else _UNLIMITED
            if limit < count:
                count = limit
        for tail, head in pairwise(path):
            if tail < head:
                self.give(head, tail, -count)
            else:
                self.give(tail, head, count)

    def _raise_prices(self, stuck: Bitset) -> None:
        """Add to each price its node's distance from `stuck`, by Dijkstra's method.

        An arc's length is what it lacks of being tight, so all shortest paths become tight.
        """
        price, priced = self._price, self._by_price()
        waiting: dict[int, Bitset] = defaultdict(int, {0: stuck})
        unseen = (1 << len(price)) - 1
        while waiting and unseen:
            distance = min(waiting)
            nearest = waiting.pop(distance) & unseen
            unseen ^= nearest
            offers: dict[int, Bitset] = defaultdict(int)
            for node in elements(nearest):
                price[node] += distance
                way = -1 if node < self.members else 1
                for arcs, offer in (
                    (self._plain_arcs[node] & unseen, price[node]),
                    (self._owners_arcs[node] & unseen, price[node] - way),
                ):
                    if near := arcs & self._near[node]:
                        offers[offer] |= near
                    if near != arcs:
                        offers[offer + way * self._rack_cost] |= arcs ^ near
            for offer, heads in offers.items():
                while heads:
                    current = price[heads.bit_length() - 1]
                    waiting[offer - current] |= heads & priced[current]
                    heads &= ~priced[current]
        for node in elements(unseen):
            price[node] += distance
        self._fit_prices()

    def _fit_prices(self) -> None:
        priced = self._by_price()
        fits: dict[tuple[int, int, Bitset], tuple[Bitset, Bitset]] = {}
        self._plain_fit, self._owners_fit = [], []
        for node, (price, near) in enumerate(zip(self._price, self._near, strict=True)):
            way = -1 if node < self.members else 1
            if not (fit := fits.get((way, price, near))):
                far_price = price + way * self._rack_cost
                fit = fits[way, price, near] = (
                    priced[price] & near | priced[far_price] & ~near,
                    priced[price - way] & near | priced[far_price - way] & ~near,
                )
            self._plain_fit.append(fit[0])
            self._owners_fit.append(fit[1])

    def _by_price(self) -> dict[int, Bitset]:
        priced: dict[int, Bitset] = defaultdict(int)
        for node, price in enumerate(self._price):
            priced[price] |= 1 << node
        return priced
