"""An offline Kafka group coordinator that replays rebalances and judges them."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from simulator.analysis.findings import Finding
    from simulator.analysis.metrics import GroupMetrics
    from simulator.api import run
    from simulator.comparison import Comparison, compare
    from simulator.errors import InputError
    from simulator.report.html import to_html
    from simulator.result import Result
    from simulator.scenario import Scenario, load_scenario

__all__ = [
    "Comparison",
    "Finding",
    "GroupMetrics",
    "InputError",
    "Result",
    "Scenario",
    "compare",
    "load_scenario",
    "run",
    "to_html",
]

# Loaded on first use, so that `groupsim --help` starts at once.
_HOMES = {
    "Comparison": "comparison",
    "Finding": "analysis.findings",
    "GroupMetrics": "analysis.metrics",
    "InputError": "errors",
    "Result": "result",
    "Scenario": "scenario",
    "compare": "comparison",
    "load_scenario": "scenario",
    "run": "api",
    "to_html": "report.html",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
