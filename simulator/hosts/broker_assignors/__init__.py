"""Kafka's two broker-side assignors, in Python, so that the consumer protocol needs no Java."""

from collections.abc import Callable

from simulator.engine.interfaces import BrokerAssignor
from simulator.hosts.broker_assignors.ranges import BrokerRangeAssignor
from simulator.hosts.broker_assignors.uniform import UniformAssignor

BROKER_ASSIGNORS: dict[str, Callable[[], BrokerAssignor]] = {
    "uniform": UniformAssignor,
    "range": BrokerRangeAssignor,
}
