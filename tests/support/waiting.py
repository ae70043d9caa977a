"""Waiting on a condition instead of a clock."""

import time


def wait_until(condition, *, timeout=90, explain=lambda: ""):
    """Return the first true value of `condition()`, or fail with `explain()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still waiting after {timeout} s {explain()}"
        time.sleep(0.05)
    return value
