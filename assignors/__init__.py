"""Partition assignors, partitioners and a consumer for kafka-python."""

import assignors.requirement  # noqa: F401 - first, to explain why the rest would fail
from assignors.clients.kafka_python.consumer import GroupConsumer
from assignors.delivery.errors import HandlerTimeoutError
from assignors.delivery.policy import Batch
from assignors.delivery.retry import Retry, RetryAfter
from assignors.delivery.status import Status
from assignors.group import Group, Member, Plan
from assignors.membership.errors import BrokerAssignsError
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
from assignors.protocol.leader import InvalidAssignmentError
from assignors.runtime.call import Call
from assignors.runtime.output import Out

__all__ = [
    "Assignor",
    "Batch",
    "BrokerAssignsError",
    "Call",
    "CooperativeStickyAssignor",
    "CopartitionedAssignor",
    "EagerAssignor",
    "Group",
    "GroupConsumer",
    "HandlerTimeoutError",
    "IdModAssignor",
    "IdModPartitioner",
    "InvalidAssignmentError",
    "KeyPartitioner",
    "Member",
    "Out",
    "PartitionerError",
    "Plan",
    "RangeAssignor",
    "ReservedPartitioner",
    "Retry",
    "RetryAfter",
    "RoundRobinAssignor",
    "Status",
    "StickyAssignor",
    "WeightedAssignor",
]
