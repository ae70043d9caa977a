"""Between asyncio and kafka-python's futures, for async rebalance listeners."""

import asyncio
import concurrent.futures
from collections.abc import Coroutine, Generator
from typing import Any

from kafka.future import Future


class AwaitableFuture(Future):
    """kafka-python's own can be awaited only on its private loop."""

    def __await__(self) -> Generator[Any, None, Any]:
        bridge: concurrent.futures.Future[Any] = concurrent.futures.Future()
        bridge.set_running_or_notify_cancel()
        self.add_callback(bridge.set_result)
        self.add_errback(bridge.set_exception)
        return asyncio.wrap_future(bridge).__await__()


def complete(coroutine: Coroutine[Any, Any, Any], loop: asyncio.AbstractEventLoop | None) -> None:
    """Run it on the application's `loop` if that is free to, or else on a new one."""
    try:
        blocked = asyncio.get_running_loop()
    except RuntimeError:
        blocked = None
    if loop is not None and loop.is_running() and loop is not blocked:
        asyncio.run_coroutine_threadsafe(coroutine, loop).result()
    elif blocked is None:
        asyncio.run(coroutine)
    else:
        with concurrent.futures.ThreadPoolExecutor(1) as thread:
            thread.submit(asyncio.run, coroutine).result()
