"""How many members a group needs.

`traffic` finds each partition's rate -> `search` chooses counts -> `trials` plays them -> `result`
"""

from simulator.size.result import GroupSize, Sizing
from simulator.size.search import size

__all__ = ["GroupSize", "Sizing", "size"]
