"""`run_async` has as many tasks as its handlers keep busy."""

import asyncio

from simulator.testing import Cluster

SETTINGS = {"group_id": "g", "auto_offset_reset": "earliest"}


def tasks_used(wait, concurrency):
    async def handle(record):
        tasks.add(asyncio.current_task())
        if wait:
            await asyncio.sleep(wait)

    tasks = set()
    with Cluster({"orders": 3}, handler_time=0) as cluster:
        for key in range(600):
            cluster.send("orders", b"", key=b"%d" % key)
        consumer = cluster.consumer("orders", **SETTINGS)
        asyncio.run(consumer.run_async(handle, concurrency=concurrency, order_by="key"))
        assert consumer.status().handled == 600
    return len(tasks)


def test_a_handler_that_never_waits_does_not_get_a_task_for_each_key():
    assert tasks_used(wait=0, concurrency=1_000) <= 6


def test_handlers_that_wait_get_all_the_tasks_allowed():
    assert tasks_used(wait=1, concurrency=100) == 100
