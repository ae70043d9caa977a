"""Keep one partition for records whose key carries a marker."""

from typing import Literal

from assignors.partitioners.base import PartitionerError, describe
from assignors.partitioners.hashes import HashName, hash_named
from assignors.partitioners.keyed import KeyedPartitioner


class ReservedPartitioner(KeyedPartitioner):
    """Sends keys that contain `marker` to one partition, and everything else to the rest.

    Args:
        marker: Looked for in the serialized key; text is taken as UTF-8.
        partition: The reserved partition. A negative number counts from the end.
        others: "hash" keeps each other key on one partition, in order; "random" scatters them.
        hash: The hash for those other keys, as in `KeyPartitioner`.
        partitions: Use only this many partitions, so that growing the topic moves no key.
    """

    def __init__(
        self,
        marker: str | bytes,
        partition: int = -1,
        others: Literal["hash", "random"] = "hash",
        *,
        hash: HashName = "murmur2",
        partitions: int | None = None,
    ) -> None:
        super().__init__(partitions)
        if not isinstance(marker, str | bytes) or not marker:
            raise ValueError(f"marker must be text or bytes, and not empty; got {marker!r}")
        if type(partition) is not int:
            raise ValueError(f"partition must be a whole number, not {partition!r}")
        if others not in ("hash", "random"):
            raise ValueError(f"others must be 'hash' or 'random', not {others!r}")
        self._marker = marker.encode() if isinstance(marker, str) else marker
        self._reserved = partition
        self._scatters_others = others == "random"
        self._hash = hash_named(hash)
        self._fewest = max(2, partition + 1, -partition)
        if partitions is not None and partitions < self._fewest:
            raise ValueError(f"{self._need()}, but it is pinned to partitions={partitions}")

    def _need(self) -> str:
        return (
            f"ReservedPartitioner needs at least {self._fewest} partitions, to reserve "
            f"partition {self._reserved} and have another for the other records"
        )

    def usable_count(self, actual: int, topic: str | None = None) -> int:
        if actual < self._fewest:
            raise PartitionerError(f"{self._need()}, but {describe(topic)} has {actual}")
        return super().usable_count(actual, topic)

    def place(self, key: bytes, count: int) -> int | None:
        reserved = self._reserved % count
        if key.find(self._marker) >= 0:
            return reserved
        if self._scatters_others:
            return None
        among_others = self._hash(key) % (count - 1)
        return among_others if among_others < reserved else among_others + 1

    def _is_open(self, partition: int, count: int) -> bool:
        return partition != self._reserved % count
