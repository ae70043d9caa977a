"""`serving()`: a consumer for the length of an `async with`."""

import asyncio
import logging
import subprocess
import sys

import pytest

from tests.consumer.support import Handler, place

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


async def nothing(record):
    pass


async def fail(record):
    try:
        int("seven")
    except ValueError:
        raise LookupError("no such order")  # noqa: B904


async def forever():
    await asyncio.Event().wait()


def no_task_is_left():
    return asyncio.all_tasks() == {asyncio.current_task()}


def test_it_hands_over_at_the_end(group, caplog):
    caplog.set_level(logging.INFO, "assignors.consumer")
    consumer, other, seen = group.consumer(), group.start(Handler()), []

    async def handle(record):
        seen.append(place(record))

    async def main():
        async with consumer.serving(handle, concurrency=4):
            await asyncio.to_thread(group.wait_for_shares, consumer, other)
            group.send(3)
            await asyncio.to_thread(group.wait, lambda: len(seen) == 6)
        assert no_task_is_left()

    asyncio.run(main())
    assert "handing over" in caplog.text
    assert consumer.status().partitions == {}
    group.wait_for_shares(other)
    group.wait_until_committed()
    assert other.status().handled == 6


def test_a_static_member_keeps_its_place(rig):
    consumer = rig.consumer(group_instance_id="pod-0")

    async def main():
        async with consumer.serving(nothing):
            await asyncio.to_thread(rig.wait_for_shares, consumer)

    asyncio.run(main())
    consumer.close()
    assert len(rig.describe()["members"]) == 1


def test_a_block_that_ends_at_once(group):
    consumer = group.consumer()

    async def main():
        async with consumer.serving(nothing):
            pass
        assert no_task_is_left()

    asyncio.run(main())
    assert consumer.status().state == "idle"


def test_a_failure_interrupts_the_block_and_is_raised_from_it(group, caplog):
    consumer = group.consumer()
    group.send(partitions=group.partitions[:1])

    async def main():
        with pytest.raises(LookupError, match="no such order") as raised:
            async with consumer.serving(fail):
                await forever()
        assert asyncio.current_task().cancelling() == 0
        assert not consumer.status().alive
        assert isinstance(raised.value.__context__, ValueError)

    asyncio.run(main())
    assert f"has failed at offset 0 of partition 0 of topic {group.topic}" in caplog.text


def test_a_failure_is_raised_even_if_the_block_swallows_its_cancellation(rig):
    consumer = rig.consumer()
    rig.send()

    async def main():
        with pytest.raises(LookupError):
            async with consumer.serving(fail):
                with pytest.raises(asyncio.CancelledError):
                    await forever()
        assert asyncio.current_task().cancelling() == 0

    asyncio.run(main())


@pytest.mark.parametrize("steps", range(4))
def test_a_failure_as_the_block_ends_cancels_nothing_after_it(rig, steps, monkeypatch):
    consumer = rig.consumer()

    async def fail_soon(handler):
        await asyncio.sleep(0)
        raise LookupError

    async def main():
        with pytest.raises(LookupError):
            async with consumer.serving(nothing):
                for _ in range(steps):
                    await asyncio.sleep(0)
        await asyncio.sleep(0.01)

    monkeypatch.setattr(consumer, "run_async", fail_soon)
    asyncio.run(main())


@pytest.mark.parametrize(
    ("options", "error"),
    [({"concurrency": 0}, ValueError), ({"concurency": 2}, TypeError)],
)
def test_refused_arguments_keep_the_block_from_starting(rig, options, error):
    async def main():
        async with rig.consumer().serving(nothing, **options):
            pytest.fail("the block has started")

    with pytest.raises(error, match="concur"):
        asyncio.run(main())


@pytest.mark.parametrize("cancellations", [1, 2])
def test_one_cancellation_lets_the_handler_finish_and_a_second_does_not(rig, cancellations):
    consumer = rig.consumer()
    rig.send(partitions=rig.partitions[:1])

    async def main():
        began, may_end = asyncio.Event(), asyncio.Event()

        async def handle(record):
            began.set()
            await may_end.wait()

        async def application():
            async with consumer.serving(handle):
                await forever()

        task = asyncio.create_task(application())
        await began.wait()
        task.cancel()
        await asyncio.sleep(0.1)
        if cancellations == 2:
            task.cancel()
        else:
            may_end.set()
        await asyncio.wait([task])
        assert task.cancelled()
        assert no_task_is_left()

    asyncio.run(main())
    assert rig.committed().get(rig.partitions[0], 0) == (1 if cancellations == 1 else 0)


def test_a_cancellation_while_it_starts_leaves_nothing_running(rig):
    async def main():
        asyncio.current_task().cancel()
        with pytest.raises(asyncio.CancelledError):
            async with rig.consumer().serving(nothing):
                await forever()
        assert no_task_is_left()

    asyncio.run(main())


PROGRAM = """
import asyncio, sys
from assignors import GroupConsumer

async def handle(record):
    print("handled", flush=True)

async def main():
    background = asyncio.create_task(asyncio.Event().wait())
    settings = {"bootstrap_servers": sys.argv[1], "auto_offset_reset": "earliest"}
    with GroupConsumer(sys.argv[2], group_id=sys.argv[3], **settings) as consumer:
        try:
            async with consumer.serving(handle):
                await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0.01)
            print("cleaned up" if not background.done() else "the loop was torn down")

asyncio.run(main())
"""


def test_sigterm_in_a_program_without_a_handler_unwinds_the_block(rig):
    rig.send(partitions=rig.partitions[:1])
    command = [sys.executable, "-c", PROGRAM, rig.broker.bootstrap, rig.topic, rig.group]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    program = rig.enter_context(subprocess.Popen(command, **pipes))
    rig.callback(program.kill)
    assert program.stdout.readline() == "handled\n"
    program.terminate()
    assert program.communicate() == ("cleaned up\n", "")
    assert program.returncode == 143
    assert rig.committed()[rig.partitions[0]] == 1
