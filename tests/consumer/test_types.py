"""mypy takes handlers of the right shape, and refuses the rest."""

import re
from pathlib import Path

from mypy import api

PROGRAM = """
from confluent_kafka import Message
from kafka.consumer.fetcher import ConsumerRecord as Record
from sqlalchemy import Connection
from sqlalchemy.ext.asyncio import AsyncConnection
from assignors import Batch, GroupConsumer, Out, Retry, confluent
from assignors.sql import ProcessedRecords

def one(record: Record) -> None: ...
def message(record: Message) -> None: ...
def many(records: list[Record]) -> None: ...
def writing(record: Record, connection: Connection) -> None: ...
def writing_many(records: list[Record], connection: Connection) -> None: ...
async def awaiting(record: Record) -> None: ...
async def awaiting_writes(record: Record, connection: AsyncConnection) -> None: ...
def sending(record: Record, out: Out) -> None: ...
def sending_many(records: list[Record], out: Out) -> None: ...
def writing_and_sending(record: Record, connection: Connection, out: Out) -> None: ...
async def awaiting_many(records: list[Record]) -> None: ...
async def awaiting_sends(record: Record, out: Out) -> None: ...
async def awaiting_all(records: list[Record], connection: AsyncConnection, out: Out) -> None: ...

async def main(
    consumer: GroupConsumer, fast: confluent.GroupConsumer, marks: ProcessedRecords, to: object
) -> None:
    consumer.run(one, concurrency=8, order_by=lambda record: record.key, retry=Retry())
    consumer.run(many, "at-most-once", batch=10)
    consumer.run(writing, "effectively-once", processed=marks)
    consumer.run(writing_many, "effectively-once", processed=marks, batch=10)
    await consumer.run_async(awaiting, order_by="key")
    await consumer.run_async(awaiting_writes, "effectively-once", processed=marks)
    consumer.run(many, batch=Batch(500, max_wait=1), retry=[Retry(outage=True), Retry(attempts=3)])
    consumer.run(sending, output=to, dead_letter="orders.dead", rate_limit=200)
    consumer.run(sending_many, "exactly-once", output=to, batch=Batch(500))
    consumer.run(writing_and_sending, "effectively-once", processed=marks, output=to)
    await consumer.run_async(awaiting_many, batch=Batch(500))
    await consumer.run_async(awaiting_sends, "exactly-once", output=to)
    await consumer.run_async(awaiting_all, "effectively-once", processed=marks, output=to, batch=9)
    fast.run(message)
    consumer.run(sending)  # refused
    consumer.run(one, output=to)  # refused
    consumer.run(one, "exactly-once")  # refused
    consumer.run(one, batch=Batch(500))  # refused
    consumer.run(sending, output=to, batch=Batch(500))  # refused
    consumer.run(sending, "effectively-once", processed=marks, output=to)  # refused
    consumer.run(awaiting_sends, output=to)  # refused
    await consumer.run_async(sending, output=to)  # refused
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
