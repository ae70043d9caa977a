"""What handlers leave behind, and the verdict on it. Nothing here asks a consumer."""

import os
import struct
from typing import NamedTuple

import sqlalchemy as sa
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


class Verdict(NamedTuple):
    lost: int
    duplicated: int
    reordered: int


def judge(sent, entries):
    """`entries` are (id, number) in the order handled; the numbers below `sent` were produced."""
    seen, latest, reordered = set(), {}, 0
    for key, number in entries:
        if number not in seen:
            seen.add(number)
            reordered += number < latest.get(key, -1)
            latest[key] = max(number, latest.get(key, -1))
    return Verdict(len(set(range(sent)) - seen), len(entries) - len(seen), reordered)
