"""All that blocks: the lock, threads, the event loop, signals, and calls of users' code.

It is given its clock, its connections and its reader, so the simulator runs it in virtual time.
"""
