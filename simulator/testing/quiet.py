"""Keeps what simulated processes log out of a test's output."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def logging_disabled() -> Iterator[None]:
    usual = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        yield
    finally:
        logging.disable(usual)
