"""Partition assignors, partitioners and a consumer for kafka-python."""

from assignors.partitioners import (
    IdModPartitioner,
    KeyPartitioner,
    PartitionerError,
    ReservedPartitioner,
)

__all__ = [
    "IdModPartitioner",
    "KeyPartitioner",
    "PartitionerError",
    "ReservedPartitioner",
]
