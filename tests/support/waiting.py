"""Waiting on a condition instead of a clock."""

import time
from contextlib import suppress


def wait_until(condition, *, timeout=90, explain=lambda: ""):
    """Return the first true value of `condition()`, or fail with `explain()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still waiting after {timeout} s {explain()}"
        time.sleep(0.05)
    return value


def wait_until_accepting(database, process, log, refusal):
    """Fails with the server's log if its process ends before it takes a connection."""

    def accepting():
        assert process.poll() is None, log.read_text()
        with suppress(refusal), database.connect():
            return True

    wait_until(accepting, explain=log.read_text)
