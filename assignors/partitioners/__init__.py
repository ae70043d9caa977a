"""Partitioners for `KafkaProducer(partitioner=...)`: record -> partition."""

from assignors.partitioners.base import PartitionerError
from assignors.partitioners.id_mod import IdModPartitioner
from assignors.partitioners.key import KeyPartitioner
from assignors.partitioners.reserved import ReservedPartitioner

__all__ = ["IdModPartitioner", "KeyPartitioner", "PartitionerError", "ReservedPartitioner"]
