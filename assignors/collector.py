"""A pause in cyclic garbage collection, for work that builds many lists and no cycles."""

import gc
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


def without_collections(work: Callable[P, T]) -> Callable[P, T]:
    """Otherwise a large plan sets off full collections, each a walk of the user's whole heap."""

    @wraps(work)
    def paused(*arguments: P.args, **keywords: P.kwargs) -> T:
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            return work(*arguments, **keywords)
        finally:
            if was_enabled:
                gc.enable()

    return paused
