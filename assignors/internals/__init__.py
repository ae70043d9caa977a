"""Everything that depends on kafka-python's private side.

The two `test_internals.py` in tests/assignors and tests/consumer fail when any of it changes.
"""

from assignors.internals.assignor import (
    CoordinatorClient,
    calling_client,
    new_assignment,
    partition_metadata,
)

__all__ = ["CoordinatorClient", "calling_client", "new_assignment", "partition_metadata"]
