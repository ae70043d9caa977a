"""Runs a consumer beside an async application, so that neither outlives the other's failure."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

log = logging.getLogger("assignors.consumer")


@asynccontextmanager
async def in_background(run: Awaitable[None], shut_down: Callable[[], None]) -> AsyncIterator[None]:
    owner = asyncio.current_task()
    assert owner is not None
    is_in_block = has_cancelled = False

    async def run_to_its_end() -> BaseException | None:
        """It returns the error. Raised from a task, SIGTERM's `SystemExit` would stop the loop."""
        nonlocal has_cancelled
        try:
            await run
        except asyncio.CancelledError:
            raise
        except BaseException as error:
            if is_in_block:
                _log_failure(error)
                has_cancelled = owner.cancel()
            return error
        return None

    running = asyncio.create_task(run_to_its_end())
    try:
        await asyncio.sleep(0)
        if running.done() and (refusal := running.result()):
            raise refusal  # Of its arguments: the application must not start.
        is_in_block = True
        yield
    finally:
        is_in_block = False
        if has_cancelled:
            owner.uncancel()
        if not running.done():
            shut_down()
        if error := await running:
            # Raising it here sets its context to our own cancellation, and would lose the real one.
            context = error.__context__
            try:
                raise error
            finally:
                error.__context__ = context


def _log_failure(error: BaseException) -> None:
    """At once, since the block may take long to unwind, or its framework hide the error."""
    if where := getattr(error, "record_position", None):
        log.error("The consumer has failed at %s (%s)", where, type(error).__name__)
    elif isinstance(error, Exception):
        log.error("The consumer has failed (%s)", type(error).__name__)
