"""Everything that depends on a client's private side.

A test in tests/assignors/test_internals.py or tests/clients fails when any of it changes.
"""
