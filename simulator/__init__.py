"""An offline Kafka group coordinator that replays rebalances and judges them."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from simulator.api import run
    from simulator.errors import InputError
    from simulator.metrics import GroupMetrics
    from simulator.result import Result
    from simulator.rules import Finding
    from simulator.scenario import Scenario, load_scenario

__all__ = ["Finding", "GroupMetrics", "InputError", "Result", "Scenario", "load_scenario", "run"]

# Loaded on first use, so that `groupsim --help` starts at once.
_HOMES = {
    "Finding": "rules",
    "GroupMetrics": "metrics",
    "InputError": "errors",
    "Result": "result",
    "Scenario": "scenario",
    "load_scenario": "scenario",
    "run": "api",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
