"""Stream keys through the producers' hashes, and count."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeAlias

from assignors.partitioners.hashes import HASHES
from assignors.partitioners.id_mod import whole_number
from simulator import limits
from simulator.errors import InputError, quote, unknown
from simulator.keys.result import HotKey, KeyReport, Repartitioning
from simulator.keys.sketches import DistinctSample, Hashes, HeavyHitters

Key: TypeAlias = bytes | str | int | None

ID_MOD = "id-mod"
HASH_NAMES = (*HASHES, ID_MOD)
_BATCH_KEYS = 50_000
_BATCH_BYTES = 4 * 2**20
_COUNTED_BYTES = 2**18


def analyse_keys(
    keys: Iterable[Key],
    partitions: int,
    *,
    hash: str = "murmur2",
    grow_to: Sequence[int] = (),
    top: int = 10,
) -> KeyReport:
    """Report how `keys`, one per record, fall on `partitions`, in one pass and bounded memory.

    Text is hashed as UTF-8 and an integer as its digits; None is a record without a key.
    `grow_to` lists the partition counts to try: by default half as many again, and double.
    """
    counts = sorted(set(grow_to or (partitions + (partitions + 1) // 2, 2 * partitions)))
    _check(partitions, hash, grow_to, top)
    others = [name for name in HASHES if name != hash]
    functions = [_id_of if hash == ID_MOD else HASHES[hash], *(HASHES[name] for name in others)]
    now = _Placement(partitions, hash, 0)
    changes = [_Placement(count, hash, 0) for count in counts]
    changes += [_Placement(partitions, name, index) for index, name in enumerate(others, 1)]

    sample, hot, unkeyed = DistinctSample(), HeavyHitters(), 0
    for batch, without_key in _batches(keys):
        unkeyed += without_key
        hashed = _hashed(batch, functions)
        present = now.partitions_of(hashed)
        for placement in (now, *changes):
            placement.add(hashed, batch.values(), present)
        sample.add(hashed)
        hot.add(hashed, batch)

    records = sum(now.loads)
    if not records:
        cause = f"all {unkeyed:,} records lack one" if unkeyed else "there are no records"
        raise InputError(f"found no keys: {cause}")
    return KeyReport(
        partitions=partitions,
        hash=hash,
        records=records,
        unkeyed_records=unkeyed,
        distinct_keys=min(records, len(sample.kept) * sample.one_in),
        exact=sample.one_in == 1,
        skew=now.skew(),
        records_by_partition=now.loads,
        hottest=[
            HotKey(key.decode(errors="backslashreplace"), hashes[0] % partitions, least, most)
            for most, least, key, hashes in hot.most_frequent(top)
        ],
        changes=[change.compared_with(now, list(sample.kept)) for change in changes],
    )


class _Placement:
    """The records that one hash and one partition count put on each partition."""

    def __init__(self, partitions: int, hash_name: str, hash_index: int) -> None:
        self.loads = [0] * partitions
        self._hash_name = hash_name
        self._hash_index = hash_index
        self._moved = 0

    def partitions_of(self, keys: list[Hashes]) -> list[int]:
        index, count = self._hash_index, len(self.loads)
        return [hashes[index] % count for hashes in keys]

    def add(self, keys: list[Hashes], records: Iterable[int], present: list[int]) -> None:
        loads, moved = self.loads, 0
        for new, old, count in zip(self.partitions_of(keys), present, records, strict=True):
            loads[new] += count
            if new != old:
                moved += count
        self._moved += moved

    def skew(self) -> float:
        return max(self.loads) * len(self.loads) / sum(self.loads)

    def compared_with(self, now: "_Placement", sample: list[Hashes]) -> Repartitioning:
        pairs = zip(self.partitions_of(sample), now.partitions_of(sample), strict=True)
        return Repartitioning(
            partitions=len(self.loads),
            hash=self._hash_name,
            records_moved=self._moved / sum(self.loads),
            keys_moved=sum(new != old for new, old in pairs) / len(sample),
            skew=self.skew(),
        )


def _check(partitions: int, hash_name: str, grow_to: Sequence[int], top: int) -> None:
    if hash_name not in HASH_NAMES:
        raise InputError(unknown("hash", hash_name, HASH_NAMES))
    if partitions < 1:
        raise InputError(f"a topic has at least 1 partition, not {partitions}")
    if top < 0:
        raise InputError(f"cannot list {top} hottest keys")
    limits.PARTITIONS.check(max([partitions, *grow_to]))
    limits.GROWTHS.check(len(grow_to))
    limits.HOT_KEYS.check(top)
    if grow_to and min(grow_to) <= partitions:
        raise InputError(f"a topic of {partitions} partitions cannot grow to {min(grow_to)}")


def _batches(keys: Iterable[Key]) -> Iterator[tuple[Counter[bytes], int]]:
    """Counts of each key, and of records without one. A key is hashed once for each batch."""
    batch: Counter[bytes] = Counter()
    uncounted: list[bytes] = []  # Counting many at once is quicker.
    size = unkeyed = 0
    for key in keys:
        if key is None:
            unkeyed += 1
            continue
        serialized = key if type(key) is bytes else _serialized(key)
        uncounted.append(serialized)
        size += len(serialized) + 1
        if size >= _COUNTED_BYTES:
            batch.update(uncounted)
            uncounted, size = [], 0
            if len(batch) >= _BATCH_KEYS or sum(map(len, batch)) >= _BATCH_BYTES:
                yield batch, unkeyed
                batch, unkeyed = Counter(), 0
    batch.update(uncounted)
    yield batch, unkeyed


def _serialized(key: object) -> bytes:
    if isinstance(key, str) or type(key) is int:
        return key.encode() if isinstance(key, str) else str(key).encode()
    if isinstance(key, bytes | bytearray | memoryview):
        return bytes(key)
    raise InputError(f"a key is text, bytes, an integer or None, not {quote(key)}")


def _hashed(keys: Iterable[bytes], functions: list[Callable[[bytes], int]]) -> list[Hashes]:
    return list(zip(*(map(function, keys) for function in functions), strict=True))


def _id_of(key: bytes) -> int:
    try:
        return whole_number(key.decode())
    except ValueError as problem:
        raise InputError(f"{ID_MOD} needs integer keys: {problem}") from None
