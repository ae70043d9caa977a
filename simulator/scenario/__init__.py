"""Scenario files: their model, and how they are read, checked and written.

text -> `source` (plain data with lines) -> `document` (as written) -> `resolve` -> `resolved`
"""

from simulator.scenario.dump import dump_scenario
from simulator.scenario.durations import format_duration, parse_duration
from simulator.scenario.load import build_scenario, bundled, load_scenario, parse_scenario
from simulator.scenario.resolved import Scenario

__all__ = [
    "Scenario",
    "build_scenario",
    "bundled",
    "dump_scenario",
    "format_duration",
    "load_scenario",
    "parse_duration",
    "parse_scenario",
]
