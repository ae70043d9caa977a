"""mypy takes handlers of the right shape, and refuses the rest."""

import re
from pathlib import Path

from mypy import api

PROGRAM = """
from confluent_kafka import Message
from kafka.consumer.fetcher import ConsumerRecord as Record
from sqlalchemy import Connection
from sqlalchemy.ext.asyncio import AsyncConnection
from assignors import GroupConsumer, Retry, confluent
from assignors.sql import ProcessedRecords

def one(record: Record) -> None: ...
def message(record: Message) -> None: ...
def many(records: list[Record]) -> None: ...
def writing(record: Record, connection: Connection) -> None: ...
def writing_many(records: list[Record], connection: Connection) -> None: ...
async def awaiting(record: Record) -> None: ...
async def awaiting_writes(record: Record, connection: AsyncConnection) -> None: ...

async def main(
    consumer: GroupConsumer, fast: confluent.GroupConsumer, marks: ProcessedRecords
) -> None:
    consumer.run(one, concurrency=8, order_by=lambda record: record.key, retry=Retry())
    consumer.run(many, "at-most-once", batch=10)
    consumer.run(writing, "effectively-once", processed=marks)
    consumer.run(writing_many, "effectively-once", processed=marks, batch=10)
    await consumer.run_async(awaiting, order_by="key")
    await consumer.run_async(awaiting_writes, "effectively-once", processed=marks)
    fast.run(message)
    fast.run(one)  # refused
    consumer.run(many)  # refused
    consumer.run(one, batch=10)  # refused
    consumer.run(writing)  # refused
    consumer.run(awaiting)  # refused
    consumer.run(writing, "effectively-once")  # refused
    consumer.run(one, "effectively-once", processed=marks)  # refused
    consumer.run(one, order_by="id")  # refused
    await consumer.run_async(one)  # refused
    await consumer.run_async(writing, "effectively-once", processed=marks)  # refused
"""


def test_overloads(monkeypatch, tmp_path):
    monkeypatch.chdir(Path(__file__).parents[2])
    (program := tmp_path / "program.py").write_text(PROGRAM)
    report, _, _ = api.run([str(program)])
    refused = {int(line) for line in re.findall(r"program.py:(\d+): error", report)}
    lines = enumerate(PROGRAM.splitlines(), start=1)
    assert refused == {number for number, line in lines if line.endswith("# refused")}, report
