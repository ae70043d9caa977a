"""What `analyse_keys` finds. The field names are those of `groupsim keys --json`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class HotKey:
    key: str
    partition: int
    records: int
    """At least this many; exactly so where `records_at_most` agrees."""
    records_at_most: int


@dataclass(frozen=True)
class Repartitioning:
    """The same keys under another partition count or hash."""

    partitions: int
    hash: str
    records_moved: float
    """The share of keyed records whose partition would differ, from 0 to 1."""
    keys_moved: float
    """The same share of distinct keys."""
    skew: float


@dataclass(frozen=True)
class KeyReport:
    partitions: int
    hash: str
    records: int
    """Records with a key. Every share is a share of these."""
    unkeyed_records: int
    distinct_keys: int
    exact: bool
    """False if there were so many keys that `distinct_keys` and `keys_moved` are estimates."""
    skew: float
    """The busiest partition's records over the mean; 1 is even."""
    records_by_partition: list[int]
    hottest: list[HotKey]
    changes: list[Repartitioning]
