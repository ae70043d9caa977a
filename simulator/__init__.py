"""An offline Kafka group coordinator that replays rebalances and judges them."""

import sys
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from simulator.analysis.findings import Finding
    from simulator.analysis.metrics import GroupMetrics
    from simulator.api import run
    from simulator.compare import Comparison, compare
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
    "Comparison": "compare",
    "Finding": "analysis.findings",
    "GroupMetrics": "analysis.metrics",
    "InputError": "errors",
    "Result": "result",
    "Scenario": "scenario",
    "compare": "compare",
    "load_scenario": "scenario",
    "run": "api",
    "to_html": "report.html",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


class _Package(ModuleType):
    def __setattr__(self, name: str, value: object) -> None:
        # Importing the folder `compare` would otherwise hide the function of the same name.
        if not (name in _HOMES and isinstance(value, ModuleType)):
            super().__setattr__(name, value)


sys.modules[__name__].__class__ = _Package
