"""Requests to brokers: what they are, where they go, and how they are sent.

Only `connections`, `wire` and the `librdkafka_` settings touch the network. The rest does no I/O
and is told the time, so the simulator runs it too.
"""
