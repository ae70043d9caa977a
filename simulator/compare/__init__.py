"""One scenario under many strategies.

`what_if` adds events -> `candidates` -> `trials` plays them -> `ranking` -> `advice`
"""

from simulator.compare.contest import SEEDS, Contest, compare
from simulator.compare.result import Comparison, Figures, Row, Trial

__all__ = ["SEEDS", "Comparison", "Contest", "Figures", "Row", "Trial", "compare"]
