"""Everything that depends on kafka-python's private side.

tests/assignors/test_internals.py fails when any of it changes.
"""
