"""The weighted strategy as a plug-in: measuring, reporting, and asking for a rebalance."""

from assignors.plugins.weighted.assignor import WeightedAssignor

__all__ = ["WeightedAssignor"]
