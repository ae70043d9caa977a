"""Following a live group: `follow` polls it, and `tracker` turns what it sees into a trace."""

from simulator.diagnosis import Entry
from simulator.watch.follow import watch
from simulator.watch.result import Watch

__all__ = ["Entry", "Watch", "watch"]
