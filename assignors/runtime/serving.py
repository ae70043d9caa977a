"""Runs a consumer beside an async application, so that neither outlives the other's failure."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from typing import Any

log = logging.getLogger("assignors.consumer")


@asynccontextmanager
async def in_background(
    run: Coroutine[Any, Any, None], hand_over: Callable[[], None]
) -> AsyncIterator[None]:
    owner, running = asyncio.current_task(), asyncio.create_task(run)
    assert owner is not None
    has_cancelled = False

    def cancel_owner_on_failure(_: object) -> None:
        nonlocal has_cancelled
        if not running.cancelled() and isinstance(error := running.exception(), Exception):
            where = getattr(error, "record_position", None)
            at = f" at {where}" if where else ""
            log.error("The consumer has failed%s (%s)", at, type(error).__name__)
            has_cancelled = owner.cancel()

    await asyncio.sleep(0)
    if running.done():  # Its arguments were refused: the application must not start.
        running.result()
    running.add_done_callback(cancel_owner_on_failure)
    try:
        yield
    except asyncio.CancelledError:
        if not has_cancelled or owner.uncancel():
            raise
    finally:
        running.remove_done_callback(cancel_owner_on_failure)
        if not running.done():
            hand_over()
        await running
