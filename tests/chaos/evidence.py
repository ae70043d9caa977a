"""What handlers leave behind, and the verdict on it. Nothing here asks a consumer."""

import json
import os
import struct
from collections import Counter
from contextlib import closing
from typing import NamedTuple

import sqlalchemy as sa
from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, Consumer, KafkaError, TopicPartition
from sqlalchemy.ext.asyncio import create_async_engine

ENTRY = struct.Struct("ii")
# No unique constraint: a record that is applied twice must show.
APPLIED = sa.Table(
    "applied",
    sa.MetaData(),
    sa.Column("place", sa.Integer, primary_key=True),
    sa.Column("id", sa.Integer),
    sa.Column("number", sa.Integer),
    implicit_returning=False,
)


class Journal:
    """One file that a group's processes append to. An entry is one write: it survives a kill."""

    def __init__(self, path):
        self.path = path

    def writer(self):
        descriptor = os.open(self.path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
        return lambda *entry: os.write(descriptor, ENTRY.pack(*entry))

    def entries(self):
        return list(ENTRY.iter_unpack(self.path.read_bytes())) if self.path.exists() else []


class Database:
    def __init__(self, url):
        self.url = url
        APPLIED.create(self.engine(poolclass=sa.NullPool))

    def engine(self, asynchronous=False, **options):
        return (create_async_engine if asynchronous else sa.create_engine)(self.url, **options)

    def entries(self):
        with self.engine(poolclass=sa.NullPool).connect() as connection:
            query = sa.select(APPLIED.c.id, APPLIED.c.number).order_by(APPLIED.c.place)
            return [tuple(row) for row in connection.execute(query)]


class Topic:
    """Its records, as a stock `read_committed` consumer gets them."""

    def __init__(self, bootstrap, name):
        self.bootstrap, self.name = bootstrap, name

    def entries(self):
        """Waits for open transactions: a killed member's hides all that follows it."""
        ends, reached, found = self._log_ends(), {}, []
        with closing(self._consumer("read_committed")) as consumer:
            consumer.assign([TopicPartition(self.name, each, OFFSET_BEGINNING) for each in ends])
            while any(reached.get(number, 0) < end for number, end in ends.items()):
                records = consumer.consume(10_000, 0.2)
                found += [tuple(json.loads(r.value()).values()) for r in records if not r.error()]
                reached |= _ends_in(records)
        return found

    def _log_ends(self):
        """By fetching, which outlasts a change of leader where asking for watermarks fails."""
        ends = {}
        with closing(self._consumer("read_uncommitted")) as consumer:
            numbers = consumer.list_topics(self.name, 60).topics[self.name].partitions
            consumer.assign([TopicPartition(self.name, each, OFFSET_END) for each in numbers])
            while len(ends) < len(numbers):
                ends |= _ends_in(consumer.consume(100, 0.2))
        return ends

    def _consumer(self, isolation):
        config = {"group.id": "judge", "enable.auto.commit": False, "enable.partition.eof": True}
        config |= {"bootstrap.servers": self.bootstrap, "isolation.level": isolation}
        return Consumer(config | {"log_level": 0, "fetch.queue.backoff.ms": 10})


def _ends_in(records):
    return {
        record.partition(): record.offset()
        for record in records
        if record.error() and record.error().code() == KafkaError._PARTITION_EOF
    }


class Verdict(NamedTuple):
    lost: int
    duplicated: int
    reordered: int


def judge(log, entries):
    """Both are (id, number): all that the brokers hold, and what was handled, in that order.

    A record that the brokers lost may have been handled or not, but only once.
    """
    held, handled = set(log), Counter(entries)
    latest, reordered = {}, 0
    for key, number in filter(held.__contains__, handled):
        reordered += number < latest.get(key, -1)
        latest[key] = max(number, latest.get(key, -1))
    return Verdict(len(held - handled.keys()), handled.total() - len(handled), reordered)
