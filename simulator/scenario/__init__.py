"""Scenario files: their model, and how they are read, checked and written."""

from simulator.scenario.durations import format_duration, parse_duration
from simulator.scenario.resolved import Scenario

__all__ = ["Scenario", "format_duration", "parse_duration"]
