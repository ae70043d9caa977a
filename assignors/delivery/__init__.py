"""Which record is fetched, which is handled next, and what may be committed.

Nothing here does I/O, reads a clock or calls users' code. `machine` puts the parts together.
"""
