"""Keeps a simulation apart from the global state of the test around it."""

import logging
import random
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


@contextmanager
def seeded_random(seed: float) -> Iterator[None]:
    """For code that draws from the `random` module."""
    usual = random.getstate()
    random.seed(seed)
    try:
        yield
    finally:
        random.setstate(usual)
