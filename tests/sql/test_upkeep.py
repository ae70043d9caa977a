"""`forget` and `prune`, with each kind of engine."""

import asyncio
from types import SimpleNamespace

import pytest
import sqlalchemy as sa
from kafka.structs import TopicPartition
from sqlalchemy.ext.asyncio import create_async_engine

from assignors.delivery.records import PartitionRecords
from assignors.sql import ProcessedRecords

RECORD = SimpleNamespace(offset=7, timestamp=1)


@pytest.mark.parametrize("message_id", [None, lambda record: record.offset])
def test_forget_async_makes_one_topic_new_again(tmp_path, message_id):
    async def unseen(processed, topic):
        batch = PartitionRecords("billing", TopicPartition(topic, 0), [RECORD])
        async with processed.claim_async([batch]) as (_, records):
            return len(records)

    async def play():
        engine = create_async_engine(f"sqlite+aiosqlite:///{tmp_path}/db")
        processed = ProcessedRecords(engine, message_id=message_id)
        try:
            before = [await unseen(processed, topic) for topic in "aabb"]
            await processed.forget_async("billing", "a")
            return before, [await unseen(processed, topic) for topic in "ab"]
        finally:
            await engine.dispose()

    assert asyncio.run(play()) == ([1, 0, 1, 0], [1, 0])


def test_a_call_for_the_other_kind_of_engine_says_what_to_do():
    asynchronous = ProcessedRecords(create_async_engine("sqlite+aiosqlite://"))
    with pytest.raises(TypeError, match="await forget_async"):
        asynchronous.forget("billing", "a")
    with pytest.raises(TypeError, match=r"run_async\(\) prunes"):
        asynchronous.prune("billing")
    engine = sa.create_engine("sqlite://")
    with pytest.raises(TypeError, match=r"call forget\(\)"):
        asyncio.run(ProcessedRecords(engine).forget_async("billing", "a"))
    engine.dispose()
