"""What a real group went through, and why. `watch` and `explain` share all of it.

They tell a `recorder` what they see, and it writes the trace. `history` reads the trace back as
memberships and rebalances, which `rules` judges and `replay` turns into a scenario.
"""

from simulator.diagnosis.history import Entry
from simulator.diagnosis.result import Diagnosis

__all__ = ["Diagnosis", "Entry"]
