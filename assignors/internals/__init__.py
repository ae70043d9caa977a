"""Everything that depends on kafka-python's private side.

The two `test_internals.py` in tests/assignors and tests/consumer fail when any of it changes.
"""
