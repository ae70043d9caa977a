"""Tests without a broker: of assignors, of partitioners, and of whole services."""

from simulator.check.histories import Space
from simulator.check.machine import GroupMachine
from simulator.check.report import Counterexample, Report
from simulator.check.strategies import histories
from simulator.testing.cluster import Cluster
from simulator.testing.pending_work import StuckError
from simulator.testing.plugins import CheckFailed, check_assignor, check_partitioner, group_machine
from simulator.testing.process import Process
from simulator.testing.services.check import ServiceReport, check_service
from simulator.testing.services.service import Service

__all__ = [
    "CheckFailed",
    "Cluster",
    "Counterexample",
    "GroupMachine",
    "Process",
    "Report",
    "Service",
    "ServiceReport",
    "Space",
    "StuckError",
    "check_assignor",
    "check_partitioner",
    "check_service",
    "group_machine",
    "histories",
]
