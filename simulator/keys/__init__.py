"""How real keys fall on partitions, and how many a change would move."""

from simulator.keys.analysis import analyse_keys
from simulator.keys.reading import read_keys
from simulator.keys.result import HotKey, KeyReport, Repartitioning

__all__ = ["HotKey", "KeyReport", "Repartitioning", "analyse_keys", "read_keys"]
