"""`run_async` tells its own cancellation from one that a handler meets."""

import asyncio
import threading

import pytest

from tests.consumer.support import field


def first_partition(rig, records):
    rig.send(records, rig.partitions[:1])
    return rig.consumer()


@pytest.mark.parametrize("clean_up", [ConnectionError, None])
def test_a_record_whose_handler_was_cancelled_stays_unfinished(group, clean_up):
    consumer, dead = first_partition(group, 1), []

    async def main():
        begun = asyncio.Event()

        async def handle(record):
            begun.set()
            try:
                await asyncio.Event().wait()
            finally:
                if clean_up:  # As a rollback does, on a connection whose query was cut off.
                    raise clean_up

        running = asyncio.create_task(
            consumer.run_async(handle, dead_letter=lambda record, error: dead.append(error))
        )
        await begun.wait()
        running.cancel()
        await asyncio.wait([running])
        assert running.cancelled()

    asyncio.run(main())
    consumer.close()
    assert dead == []
    assert group.committed().get(group.partitions[0], 0) == 0


def test_a_failed_task_group_does_not_make_a_later_failure_a_cancellation(group):
    """On Python 3.11 it leaves its task counted as being cancelled."""
    consumer, dead, handled = first_partition(group, 3), [], []

    async def fail():
        raise ValueError

    async def handle(record):
        if (offset := field(record, "offset")) == 0:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(fail())
        elif offset == 1:
            (future := asyncio.get_running_loop().create_future()).cancel()
            await future
        handled.append(offset)
        consumer.stop()

    def give_up(record, error):
        dead.append(field(record, "offset"))

    async def main():
        running = asyncio.create_task(consumer.run_async(handle, dead_letter=give_up))
        await asyncio.wait([running])
        assert not running.cancelled()
        running.result()

    asyncio.run(main())
    assert (dead, handled) == ([0, 1], [2])


def test_a_refused_second_run_does_not_undo_a_stop(group):
    consumer, arrived, refused = first_partition(group, 1), threading.Event(), group.gate()

    def hold_the_reader(record):
        arrived.set()
        refused.wait(2)

    async def handle(record):
        pass

    async def main():
        first = asyncio.create_task(consumer.run_async(handle, order_by=hold_the_reader))
        assert await asyncio.to_thread(arrived.wait, 60)
        consumer.stop()
        with pytest.raises(RuntimeError, match="already"):
            await consumer.run_async(handle)
        refused.set()
        await asyncio.wait_for(first, 30)

    asyncio.run(main())
