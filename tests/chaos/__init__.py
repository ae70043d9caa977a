"""Consumers as processes on a real broker, under faults. `make chaos` runs the long version."""
