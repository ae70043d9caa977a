"""A service in virtual time, whose plain handlers run on threads or on tasks."""

from collections import defaultdict
from contextlib import ExitStack
from typing import NamedTuple

import pytest
import sqlalchemy as sa
from sqlalchemy.ext.asyncio import create_async_engine

from assignors.sql import ProcessedRecords
from simulator.testing import Cluster

PARTITIONS = 6
CALL_SECONDS = 0.01
every_guarantee = pytest.mark.parametrize(
    "delivery", ["at-most-once", "at-least-once", "effectively-once", "exactly-once"]
)


class Called(NamedTuple):
    at: float
    numbers: list[int]
    succeeded: bool


class Shop(ExitStack):
    """Records are numbered from 0 as they are sent, and a record's value is its number."""

    def __init__(self, workers, folder):
        super().__init__()
        self.on_tasks, self._database = workers == "tasks", folder / "shop.db"
        self.seconds_for = lambda record: CALL_SECONDS
        topics = {"orders": PARTITIONS, "invoices": 3, "orders.dead": 1}
        self.cluster = Cluster(topics, handler_time=lambda record: self.seconds_for(record))
        self.enter_context(self.cluster)
        self.sent, self.calls, self.dead, self.consumers = [], [], {}, []

    def send(self, count, keys=None, **fields):
        """Every record has a key of its own, unless they share so many `keys`."""
        for n in range(len(self.sent), len(self.sent) + count):
            key = b"key-%d" % (n % keys if keys else n)
            self.sent.append(self.cluster.send("orders", b"%d" % n, key, **fields))

    def trickle(self, count, every, **how):
        for _ in range(count):
            self.send(1, **how)
            self.cluster.advance(every)

    def start(self, handler=lambda *_: None, settings=None, producer=None, **how):
        """A process. It has an `output` if it needs one, or is given a `producer`'s settings."""

        def noted(given, *rest):
            numbers = [*map(number, given)] if "batch" in how else [number(given)]
            succeeded = False
            try:
                handler(given, *rest)
                succeeded = True
            finally:
                self.calls.append(Called(self.cluster.now, numbers, succeeded))

        async def awaited(*arguments):
            noted(*arguments)

        def on_threads(cluster):
            with self.consumer(**settings or {}) as consumer:
                consumer.run(noted, **self._completed(how, producer))

        async def on_tasks(cluster):
            with self.consumer(**settings or {}) as consumer:
                await consumer.run_async(awaited, **self._completed(how, producer))

        return self.cluster.start(on_tasks if self.on_tasks else on_threads)

    def run(self, *arguments, **how):
        self.start(*arguments, **how)
        self.cluster.advance(0.1)
        self.cluster.drain()

    def consumer(self, **settings):
        made = self.cluster.consumer(
            "orders", group_id="billing", auto_offset_reset="earliest", **settings
        )
        self.consumers.append(made)
        return made

    def advance_until(self, condition, step=0.01, within=600):
        deadline = self.cluster.now + within
        while not condition():
            assert self.cluster.now < deadline, self.status()
            self.cluster.advance(step)

    def dead_letter(self, record, error):
        self.dead[number(record)] = error

    def status(self):
        return self.consumers[-1].status()

    @property
    def handled(self):
        """The numbers of the calls that succeeded, in order."""
        return [n for call in self.calls if call.succeeded for n in call.numbers]

    @property
    def committed(self):
        return sum(self.cluster.committed("billing").values())

    def all_but(self, *numbers):
        return [n for n in range(len(self.sent)) if n not in numbers]

    def times_of(self, n):
        return [call.at for call in self.calls if n in call.numbers]

    def position(self, n):
        return self.sent[n].topic, self.sent[n].partition, self.sent[n].offset

    def is_in_order(self, numbers, by="key"):
        lanes = defaultdict(list)
        for n in numbers:
            lanes[getattr(self.sent[n], by)].append(n)
        return all(lane == sorted(lane) for lane in lanes.values())

    def _completed(self, how, producer):
        how, delivery = dict(how), how.get("delivery")
        if delivery == "exactly-once":
            producer = {"transactional_id": self.cluster.process.name, **(producer or {})}
        if producer is not None:
            how["output"] = self.cluster.producer(**producer)
        if delivery == "effectively-once":
            marks = {"message_id": lambda record: str(number(record)), **how.get("processed", {})}
            how["processed"] = ProcessedRecords(self._engine(), **marks)
        return how

    def _engine(self):
        if self.on_tasks:
            return create_async_engine(
                f"sqlite+aiosqlite:///{self._database}", poolclass=sa.NullPool
            )
        engine = sa.create_engine(f"sqlite:///{self._database}")
        self.callback(engine.dispose)
        return engine


def number(record):
    return int(record.value)


def failing(*numbers, error=ValueError):
    """A handler that fails for these records, and for every batch that has one of them."""

    def handle(given, *rest):
        for record in given if type(given) is list else [given]:
            if number(record) in numbers:
                raise error(record.key)

    return handle


def most_in_a_second(times):
    times, first, most = sorted(times), 0, 0
    for last, at in enumerate(times):
        while at - times[first] >= 1:
            first += 1
        most = max(most, last - first + 1)
    return most
