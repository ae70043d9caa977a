"""A min-cost flow of partitions from pools to members, by the primal-dual method.

A pool is a number of interchangeable partitions. Members are the nodes 0 to n - 1, and pools
follow. Giving a partition to a member costs `rack_cost` unless the two are near, and one less if
the member owned it. Each node has a price, and partitions travel only along tight arcs: those
whose cost equals the rise in price. No arc ever costs less than that, so the flow is always the
cheapest way to place what it has placed.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from heapq import heappop, heappush
from itertools import pairwise
from typing import TypeAlias

from assignors.strategies.sticky.nodesets import NodeSet, NodeSets, PathStep, without

_UNLIMITED = 2**62

_Kind: TypeAlias = tuple[int, NodeSet | None, int]
"""What the tightness of a node's arcs depends on: its way, the nodes near it, and its price.

The way is 1 for a pool, whose arcs give partitions, and -1 for a member, whose arcs take them back.
None stands for being near every node. A long chain has a kind for each node, and the garbage
collector forgets plain tuples but not named ones.
"""
_NEW_MEMBER: _Kind = -1, None, 0


class FlowNetwork:
    """Starts with every partition at its owner, unless that is across racks."""

    def __init__(
        self, sets: NodeSets, members: int, quotas: Mapping[int, int], rack_cost: int = 2
    ) -> None:
        """Only members that have a quota take part."""
        self.sets = sets
        self.members = members
        self.excess = [0] * members
        """By node, the partitions that it must still pass on; negative if it lacks some."""
        self.owned: dict[int, Mapping[int, int]] = {}
        """By pool and member, how many partitions the member came with."""
        self.gained: dict[int, dict[int, int]] = {}
        """By pool and member, how many more than that it has now. Never zero."""
        nothing = sets.empty
        self.tight = [nothing] * members
        """By node, where it can send a partition without making the flow dearer than need be."""

        self._taking_part = [*quotas]
        self._one = sets.one
        self._rack_cost = rack_cost
        self._nodes: dict[_Kind, NodeSet] = defaultdict(sets.new, {_NEW_MEMBER: sets.of(quotas)})
        self._kind_of: list[_Kind] = []
        # The arcs that leave each node, of two kinds. Plain arcs carry partitions to and from a
        # member that did not own them, and owner's arcs take its own away or give them back.
        self._plain_arcs = [nothing] * members
        self._owners_arcs = [nothing] * members
        for member, quota in quotas.items():
            self.excess[member] = -quota

    def add_pool(
        self,
        size: int,
        subscribers: NodeSet,
        owned: Mapping[int, int],
        near: NodeSet | None = None,
        price: int = 0,
    ) -> int:
        """Add a pool for `subscribers` to take from. At a `price` of 1, giving up is free."""
        pool, sets = len(self.excess), self.sets
        only = self._one(pool)
        excess, owners_arcs = self.excess, self._owners_arcs
        excess.append(size - sum(owned.values()))
        self.owned[pool] = owned
        self.gained[pool] = {}
        self._taking_part.append(pool)
        self._nodes[1, near, price] |= only
        self._plain_arcs.append(subscribers)
        owners_arcs.append(sets.empty)
        self.tight.append(sets.empty)
        for member, count in owned.items():
            excess[member] += count
            owners_arcs[member] |= only
        if near is not None and owned:
            for member in sets.elements(without(sets.of(owned), near)):
                self.give(pool, member, -owned[member])
        return pool

    def set_near(self, members: NodeSet, pools: NodeSet) -> None:
        """Tell members, once, what the pools' `near` already says."""
        members = members & self._nodes[_NEW_MEMBER]
        self._nodes[_NEW_MEMBER] ^= members
        self._nodes[-1, self.sets.frozen(pools), 0] |= members

    def give(self, pool: int, member: int, count: int) -> None:
        """Move partitions along a tight arc: from pool to member, or back for a negative count."""
        self.excess[pool] -= count
        self.excess[member] += count
        gained = self.gained[pool]
        before = gained.pop(member, 0)
        if after := before + count:
            gained[member] = after
        if (before > 0) != (after > 0):
            self._plain_arcs[member] ^= (only := self._one(pool))
            self.tight[member] ^= only
        if before < 0 or after < 0:
            if (before < 0) != (after < 0):
                self._owners_arcs[pool] ^= (only := self._one(member))
                self.tight[pool] ^= only
            if -self.owned[pool][member] in (before, after):
                self._owners_arcs[member] ^= (only := self._one(pool))
                self.tight[member] ^= only

    def give_one_each(self, pool: int, members: list[int]) -> None:
        """As `give`, and quicker, for members that have just what they came with of the pool."""
        excess, plain_arcs, tight, only = self.excess, self._plain_arcs, self.tight, self._one(pool)
        excess[pool] -= len(members)
        self.gained[pool].update(dict.fromkeys(members, 1))
        for member in members:
            excess[member] += 1
            plain_arcs[member] |= only
            tight[member] |= only

    def held(self, pool: int, member: int) -> int:
        return self.owned[pool].get(member, 0) + self.gained[pool].get(member, 0)

    def settle(self) -> None:
        """Place every partition at the least cost. The quotas must allow it."""
        self.find_tight_arcs()
        while stuck := self.flood():
            self._raise_prices(stuck)
            self.find_tight_arcs()

    def flood(self) -> NodeSet:
        """Send as much excess as possible along tight arcs, by Dinic's method.

        Returns the nodes that the remaining excess can reach: none if all of it was placed.
        """
        excess, sets = self.excess, self.sets
        sources = [node for node in self._taking_part if excess[node] > 0]
        short = sets.of([node for node in self._taking_part if excess[node] < 0])
        while sources:
            layers, reached = self._layers(sources, short)
            if not short & reached:
                return reached
            step = sets.stepper(self.tight)
            for source in sources:
                while excess[source] and (path := self._path(source, layers, short, step)):
                    self._send(path)
                    if not excess[path[-1]]:
                        short ^= self._one(path[-1])
            sources = [source for source in sources if excess[source]]
        return sets.empty

    def _layers(self, sources: list[int], short: NodeSet) -> tuple[list[NodeSet], NodeSet]:
        """Nodes by their distance from the sources, as far as the last that is short; and all."""
        sets, arcs_of = self.sets, self.tight.__getitem__
        layers, reached, to_find = [sets.of(sources)], sets.of(sources), sets.union([short])
        nodes = sources
        while nodes and to_find:
            layers.append(layer := without(sets.union(map(arcs_of, nodes)), reached))
            reached |= layer
            to_find ^= layer & short
            nodes = sets.elements(layer)
        return [*layers, sets.empty], reached

    def _path(
        self, source: int, layers: list[NodeSet], short: NodeSet, step: PathStep
    ) -> list[int]:
        """A path down the layers to a node that is short, if any. Dead ends leave their layer."""
        path, excess, one = [source], self.excess, self._one
        node, depth = source, 1
        while True:
            if (head := step(node, layers[depth], short)) >= 0:
                path.append(node := head)
                if excess[head] < 0:
                    return path
                depth += 1
            else:
                depth -= 1
                layers[depth] ^= one(path.pop())
                if not depth:
                    return path
                node = path[-1]

    def _send(self, path: list[int]) -> None:
        count = min(self.excess[path[0]], -self.excess[path[-1]])
        for tail, head in pairwise(path):
            if count == 1:
                break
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

    def _raise_prices(self, stuck: NodeSet) -> None:
        """Add to each price its node's distance from `stuck`, by Dijkstra's method.

        An arc's length is what it lacks of being tight, so all shortest paths become tight.
        """
        sets = self.sets
        unseen = sets.union(self._nodes.values())
        raised: dict[_Kind, NodeSet] = defaultdict(sets.new)
        waiting = {0: stuck}
        distances = [0]
        while distances and unseen:
            distance = heappop(distances)
            nearest = waiting.pop(distance) & unseen
            unseen ^= nearest
            offers: dict[int, NodeSet] = defaultdict(sets.new)
            for (way, near, price), nodes in self._by_kind(nearest):
                price += distance
                raised[way, near, price] |= nodes
                tails = sets.elements(nodes)
                for arcs, offer in (self._plain_arcs, price), (self._owners_arcs, price - way):
                    if heads := sets.union(map(arcs.__getitem__, tails)) & unseen:
                        if near is not None:
                            offers[offer + way * self._rack_cost] |= without(heads, near)
                            heads &= near
                        offers[offer] |= heads
            for offer, heads in offers.items():
                for (_, _, price), alike in self._by_kind(heads):
                    if (further := offer - price) in waiting:
                        waiting[further] |= alike
                    else:
                        waiting[further] = alike
                        heappush(distances, further)
        for (way, near, price), nodes in self._by_kind(unseen):
            raised[way, near, price + distance] |= nodes
        self._nodes = raised

    def find_tight_arcs(self) -> None:
        """Bring `tight` up to date with new pools or prices."""
        priced, nothing = self._by_price().get, self.sets.new()
        tight, plain_arcs, owners_arcs = self.tight, self._plain_arcs, self._owners_arcs
        self._kind_of = kind_of = [_NEW_MEMBER] * len(tight)
        for kind, nodes in self._nodes.items():
            way, near, price = kind
            plain_fit = priced((-way, price), nothing)
            owners_fit = priced((-way, price - way), nothing)
            if near is not None:
                far = price + way * self._rack_cost
                plain_fit = plain_fit & near | without(priced((-way, far), nothing), near)
                owners_fit = owners_fit & near | without(priced((-way, far - way), nothing), near)
            for node in self.sets.elements(nodes):
                kind_of[node] = kind
                heads = plain_fit & plain_arcs[node] | owners_fit & owners_arcs[node]
                if heads != tight[node]:  # Every set that is kept costs the garbage collector.
                    tight[node] = heads

    def _by_price(self) -> dict[tuple[int, int], NodeSet]:
        """The nodes of each way and price. Without racks that is one kind, whose set is shared."""
        priced: dict[tuple[int, int], NodeSet] = defaultdict(self.sets.new)
        for (way, near, price), nodes in self._nodes.items():
            if near is not None:
                priced[way, price] |= nodes
        for (way, near, price), nodes in self._nodes.items():
            if near is None:
                in_racks = priced.get((way, price))
                priced[way, price] = in_racks | nodes if in_racks else nodes
        return priced

    def _by_kind(self, nodes: NodeSet) -> Iterator[tuple[_Kind, NodeSet]]:
        """Split up the set, which is left empty if it can be changed."""
        while nodes:
            kind = self._kind_of[self.sets.any_of(nodes)]
            alike = nodes & self._nodes[kind]
            nodes ^= alike
            yield kind, alike
