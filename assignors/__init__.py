"""Partition assignors, partitioners and a consumer for kafka-python."""

import assignors.requirement  # noqa: F401 - first, to explain why the rest would fail
from assignors.consumer import GroupConsumer
from assignors.group import Group, Member, Plan
from assignors.partitioners import (
    IdModPartitioner,
    KeyPartitioner,
    PartitionerError,
    ReservedPartitioner,
)
from assignors.plugins.base import EagerAssignor
from assignors.plugins.classic import RangeAssignor, RoundRobinAssignor
from assignors.plugins.cooperative import Assignor
from assignors.plugins.copartitioned import CopartitionedAssignor
from assignors.plugins.id_mod import IdModAssignor
from assignors.plugins.sticky import CooperativeStickyAssignor, StickyAssignor
from assignors.plugins.weighted import WeightedAssignor

__all__ = [
    "Assignor",
    "CooperativeStickyAssignor",
    "CopartitionedAssignor",
    "EagerAssignor",
    "Group",
    "GroupConsumer",
    "IdModAssignor",
    "IdModPartitioner",
    "KeyPartitioner",
    "Member",
    "PartitionerError",
    "Plan",
    "RangeAssignor",
    "ReservedPartitioner",
    "RoundRobinAssignor",
    "StickyAssignor",
    "WeightedAssignor",
]
