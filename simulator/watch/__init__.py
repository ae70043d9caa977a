"""Following a live group, and judging what it did.

`follow` looks, `tracker` turns looks into a `history`, and `diagnosis` and `replay` read that.
"""

from simulator.watch.follow import watch
from simulator.watch.history import Entry
from simulator.watch.result import Watch

__all__ = ["Entry", "Watch", "watch"]
