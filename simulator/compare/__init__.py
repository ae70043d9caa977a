"""One scenario under many strategies.

`what_if` adds events -> `candidates` -> `trials` plays them -> `ranking` -> `advice`
"""

from simulator.compare.comparing import SEEDS, PlannedComparison, compare
from simulator.compare.result import Comparison, Figures, Row, Trial

__all__ = ["SEEDS", "Comparison", "Figures", "PlannedComparison", "Row", "Trial", "compare"]
