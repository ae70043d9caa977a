"""Two summaries of a stream of keys, exact at first and of bounded size ever after."""

import heapq
from typing import NamedTuple, TypeAlias

Hashes: TypeAlias = tuple[int, ...]
"""A key's value under each hash. At 63 bits or more, it also serves as the key's identity."""

EXACT_KEYS = 50_000
_SHOWN_BYTES = 200


class DistinctSample:
    """Every distinct key at first; then a fair half of them, then a quarter, and so on."""

    def __init__(self) -> None:
        self.kept: set[Hashes] = set()
        self.one_in = 1

    def add(self, keys: list[Hashes]) -> None:
        self.kept |= self._chosen(keys)
        while len(self.kept) > EXACT_KEYS:
            self.one_in *= 2
            self.kept = self._chosen(self.kept)

    def _chosen(self, keys: list[Hashes] | set[Hashes]) -> set[Hashes]:
        # Hashing a tuple of integers ignores PYTHONHASHSEED. Its high bits are mixed well enough
        # to be unrelated to any partition.
        return {hashes for hashes in keys if not (hash(hashes) >> 32) % self.one_in}


class KeyCount(NamedTuple):
    at_most: int
    at_least: int
    key: bytes
    hashes: Hashes


class HeavyHitters:
    """Counts of the most frequent keys: the Space-Saving method, applied a batch at a time."""

    def __init__(self) -> None:
        # Plain tuples in the order of KeyCount, which cost far less to make.
        self._tallies: dict[Hashes, tuple[int, int, bytes]] = {}
        self._forgotten = 0  # no key that is absent from the tallies was seen more often

    def add(self, keys: list[Hashes], counts: dict[bytes, int]) -> None:
        tallies = self._tallies
        unseen = self._forgotten, 0, b""
        overflowed = self._forgotten > 0
        if overflowed:  # from now on, a new key seen once in a batch is forgotten at once
            self._forgotten += 1
        for hashes, key, count in zip(keys, counts, counts.values(), strict=True):
            if overflowed and count == 1 and hashes not in tallies:
                continue
            at_most, at_least, _ = tallies.get(hashes, unseen)
            shown = key if len(key) <= _SHOWN_BYTES else key[:_SHOWN_BYTES] + b"..."
            tallies[hashes] = at_most + count, at_least + count, shown
        if len(tallies) > EXACT_KEYS:
            bounds = sorted((tally[0] for tally in tallies.values()), reverse=True)
            cut = bounds[EXACT_KEYS // 2]
            self._forgotten = max(self._forgotten, cut)
            self._tallies = {hashes: tally for hashes, tally in tallies.items() if tally[0] > cut}

    def most_frequent(self, top: int) -> list[KeyCount]:
        """Up to `top` keys known to repeat, the most frequent first and ties in order of key."""
        repeated = (
            KeyCount(*tally, hashes) for hashes, tally in self._tallies.items() if tally[1] > 1
        )
        return heapq.nsmallest(top, repeated, key=lambda tally: (-tally.at_least, tally.key))
