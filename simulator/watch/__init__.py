"""Following a live group: `follow` polls it, and `tracker` turns what it sees into a trace."""

from simulator.diagnosis import Entry
from simulator.watch.follow import watch, watch_all
from simulator.watch.result import ClusterWatch, Watch

__all__ = ["ClusterWatch", "Entry", "Watch", "watch", "watch_all"]
