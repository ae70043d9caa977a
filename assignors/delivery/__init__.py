"""Which record runs next, and what may be committed.

Only `handling` runs the user's code. The rest does no I/O and is told the time.
"""
