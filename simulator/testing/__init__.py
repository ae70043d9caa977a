"""`groupsim check` for a test suite, and the hypothesis strategies and state machine behind it."""

from simulator.check.histories import Space
from simulator.check.machine import GroupMachine
from simulator.check.report import Counterexample, Report
from simulator.check.strategies import histories
from simulator.testing.plugins import CheckFailed, check_assignor, check_partitioner, group_machine

__all__ = [
    "CheckFailed",
    "Counterexample",
    "GroupMachine",
    "Report",
    "Space",
    "check_assignor",
    "check_partitioner",
    "group_machine",
    "histories",
]
