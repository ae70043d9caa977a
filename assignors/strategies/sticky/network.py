"""A min-cost flow of partitions from pools to members, by the primal-dual method.

A pool is a number of interchangeable partitions. Members are the nodes 0 to n - 1, and pools
follow. Giving a partition to a member costs `rack_cost` unless the two are near, and one less if
the member owned it. Each node has a price, and partitions travel only along tight arcs: those
whose cost equals the rise in price. No arc ever costs less than that, so the flow is always the
cheapest way to place what it has placed.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from assignors.strategies.sticky.bitsets import Bitset, bitset, elements, union

EVERY_NODE: Bitset = -1
_UNLIMITED = 2**62


class _Kind(NamedTuple):
    """What the tightness of a node's arcs depends on. Even large networks have few kinds."""

    way: int
    """1 for a pool, whose arcs give partitions, and -1 for a member, whose arcs take them back."""
    near: Bitset
    price: int


_NEW_MEMBER = _Kind(way=-1, near=EVERY_NODE, price=0)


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
        self.tight = [0] * members
        """By node, where it can send a partition without making the flow dearer than need be."""

        self._rack_cost = rack_cost
        self._nodes: dict[_Kind, Bitset] = defaultdict(int)
        self._nodes[_NEW_MEMBER] = (1 << members) - 1
        self._kind_of: list[_Kind] = []
        # The arcs that leave each node, of two kinds. Plain arcs carry partitions to and from a
        # member that did not own them, and owner's arcs take its own away or give them back.
        self._plain_arcs = [0] * members
        self._owners_arcs = [0] * members

    def add_pool(
        self,
        size: int,
        subscribers: Bitset,
        owned: Mapping[int, int],
        near: Bitset = EVERY_NODE,
        price: int = 0,
    ) -> int:
        """Add a pool for `subscribers` to take from. At a `price` of 1, giving up is free."""
        pool = len(self.excess)
        bit = 1 << pool
        excess, owners_arcs = self.excess, self._owners_arcs
        excess.append(size - sum(owned.values()))
        self.owned[pool] = owned
        self.gained[pool] = {}
        self._nodes[_Kind(1, near, price)] |= bit
        self._plain_arcs.append(subscribers)
        owners_arcs.append(0)
        self.tight.append(0)
        for member, count in owned.items():
            excess[member] += count
            owners_arcs[member] |= bit
        if near != EVERY_NODE and owned:
            for member in elements(bitset(owned) & ~near):
                self.give(pool, member, -owned[member])
        return pool

    def set_near(self, members: Bitset, pools: Bitset) -> None:
        """Tell members, once, what the pools' `near` already says."""
        self._nodes[_NEW_MEMBER] ^= members
        self._nodes[_NEW_MEMBER._replace(near=pools)] |= members

    def give(self, pool: int, member: int, count: int) -> None:
        """Move partitions along a tight arc: from pool to member, or back for a negative count."""
        self.excess[pool] -= count
        self.excess[member] += count
        gained = self.gained[pool]
        before = gained.pop(member, 0)
        if after := before + count:
            gained[member] = after
        if (before > 0) != (after > 0):
            self._plain_arcs[member] ^= (bit := 1 << pool)
            self.tight[member] ^= bit
        if before < 0 or after < 0:
            if (before < 0) != (after < 0):
                self._owners_arcs[pool] ^= (bit := 1 << member)
                self.tight[pool] ^= bit
            if -self.owned[pool][member] in (before, after):
                self._owners_arcs[member] ^= (bit := 1 << pool)
                self.tight[member] ^= bit

    def held(self, pool: int, member: int) -> int:
        return self.owned[pool].get(member, 0) + self.gained[pool].get(member, 0)

    def settle(self) -> None:
        """Place every partition at the least cost. The quotas must allow it."""
        self.find_tight_arcs()
        while stuck := self.flood():
            self._raise_prices(stuck)
            self.find_tight_arcs()

    def flood(self) -> Bitset:
        """Send as much excess as possible along tight arcs, by Dinic's method.

        Returns the nodes that the remaining excess can reach: none if all of it was placed.
        """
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
            following = union(map(self.tight.__getitem__, elements(layers[-1])))
            layers.append(following & unseen)
            unseen &= ~following
        return [*layers, 0]

    def _path(self, source: int, layers: list[Bitset], short: Bitset) -> list[int]:
        """A path down the layers to a node that is short, if any. Dead ends leave their layer."""
        path = [source]
        while path:
            onward = self.tight[path[-1]] & layers[len(path)]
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
        priced = self._by_price()
        unseen = union(priced.values())
        raised: dict[_Kind, Bitset] = defaultdict(int)
        waiting: dict[int, Bitset] = defaultdict(int, {0: stuck})
        while waiting and unseen:
            distance = min(waiting)
            nearest = waiting.pop(distance) & unseen
            unseen ^= nearest
            offers: dict[int, Bitset] = defaultdict(int)
            for (way, near, price), nodes in self._by_kind(nearest):
                price += distance
                raised[_Kind(way, near, price)] |= nodes
                tails = elements(nodes)
                for arcs, offer in (self._plain_arcs, price), (self._owners_arcs, price - way):
                    if heads := union(map(arcs.__getitem__, tails)) & unseen:
                        offers[offer] |= heads & near
                        offers[offer + way * self._rack_cost] |= heads & ~near
            for offer, heads in offers.items():
                while heads:
                    price = self._kind_of[heads.bit_length() - 1].price
                    waiting[offer - price] |= heads & priced[price]
                    heads &= ~priced[price]
        for (way, near, price), nodes in self._by_kind(unseen):
            raised[_Kind(way, near, price + distance)] |= nodes
        self._nodes = raised

    def find_tight_arcs(self) -> None:
        """Bring `tight` up to date with new pools or prices."""
        priced = self._by_price()
        tight, plain_arcs, owners_arcs = self.tight, self._plain_arcs, self._owners_arcs
        self._kind_of = kind_of = [_NEW_MEMBER] * len(tight)
        for kind, nodes in self._nodes.items():
            way, near, price = kind
            far_price = price + way * self._rack_cost
            plain_fit = priced[price] & near | priced[far_price] & ~near
            owners_fit = priced[price - way] & near | priced[far_price - way] & ~near
            for node in elements(nodes):
                kind_of[node] = kind
                tight[node] = plain_arcs[node] & plain_fit | owners_arcs[node] & owners_fit

    def _by_kind(self, nodes: Bitset) -> Iterator[tuple[_Kind, Bitset]]:
        while nodes:
            kind = self._kind_of[nodes.bit_length() - 1]
            yield kind, (alike := nodes & self._nodes[kind])
            nodes ^= alike

    def _by_price(self) -> dict[int, Bitset]:
        priced: dict[int, Bitset] = defaultdict(int)
        for kind, nodes in self._nodes.items():
            priced[kind.price] |= nodes
        return priced
