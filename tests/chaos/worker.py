"""One member's process. Ours alternate between the two clients."""

import asyncio
import json
import logging
import random
import threading
import time
from contextlib import suppress
from typing import NamedTuple

from kafka import ConsumerRebalanceListener, KafkaConsumer
from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor as Stock
from kafka.errors import CommitFailedError, KafkaTimeoutError, RebalanceInProgressError

from assignors import CooperativeStickyAssignor, GroupConsumer, confluent
from assignors.sql import ProcessedRecords
from tests.chaos.evidence import APPLIED, Database, Journal

WORK, SLOW_WORK, SLOW_SECONDS = 0.008, 0.7, 4.0
CONCURRENCY = 3


class Mode(NamedTuple):
    name: str
    # A delivery guarantee, or "stock" (all defaults), or "stock-cooperative" (commits each batch).
    kind: str
    evidence: Journal | Database
    # With "threads" or "tasks", several keys run at once.
    workers: str | None = None


class CountExpulsions(ConsumerRebalanceListener):
    def __init__(self, journal):
        self._note = journal.writer()

    def on_partitions_assigned(self, assigned):
        pass

    def on_partitions_revoked(self, revoked):
        pass

    def on_partitions_lost(self, lost):
        self._note(0, 0)


class Member:
    def __init__(self, mode, settings, topics, expulsions, number):
        self.mode, self.settings, self.topics, self.number = mode, settings, topics, number
        self.listener = CountExpulsions(expulsions)
        self.slow_until, self.wide, self.leaving = 0.0, True, False

    def obey(self, order):
        if order == "leave":
            self.leaving = True
        elif order == "slow":
            self.slow_until = time.monotonic() + SLOW_SECONDS
        elif order == "resubscribe" or (order == "finish" and not self.wide):
            self.wide = not self.wide
            self.subscribe()

    def subscribe(self):
        self.consumer.subscribe(self.topics if self.wide else self.topics[:1], **self.callbacks)

    def work(self):
        """How long a record takes. Handlers that run at once are as much slower."""
        if time.monotonic() < self.slow_until:
            return SLOW_WORK
        return WORK * (CONCURRENCY if self.mode.workers else 1)


def message(record):
    return json.loads(record.value() if callable(record.value) else record.value)


class Ours(Member):
    def serve(self, orders):
        # Half have a listener, which makes a partition's release wait for the application's thread.
        listening = self.number % 4 < 2
        if self.number % 2:
            config = {name.replace("_", "."): value for name, value in self.settings.items()}
            self.consumer = confluent.GroupConsumer(
                config | {"log_level": 0}, [CooperativeStickyAssignor]
            )
            self.callbacks = (
                {"on_lost": lambda _, lost: self.listener.on_partitions_lost(lost)}
                if listening
                else {}
            )
        else:
            self.consumer = GroupConsumer(**self.settings)
            self.callbacks = {"listener": self.listener} if listening else {}
        with self.consumer:
            self.subscribe()
            threading.Thread(target=self._take_orders, args=[orders], daemon=True).start()
            how = {"concurrency": CONCURRENCY, "order_by": "key"} if self.mode.workers else {}
            if self.mode.kind == "effectively-once":
                how["processed"] = self._processed()
            else:
                self._note = self.mode.evidence.writer()
            if self.mode.workers == "tasks":
                asyncio.run(self.consumer.run_async(self._handle_async, self.mode.kind, **how))
            else:
                self.consumer.run(self._handle, self.mode.kind, **how)

    def _take_orders(self, orders):
        while not self.leaving:
            self.obey(orders.recv())
        self.consumer.stop()

    def _processed(self):
        engine = self.mode.evidence.engine(asynchronous=self.mode.workers == "tasks")
        by_id = (
            {"message_id": lambda record: message(record)["number"]} if self.mode.workers else {}
        )
        size = 50 if engine.name == "sqlite" else random.Random(self.number).choice([1, 7, 50])
        return ProcessedRecords(engine, records_per_transaction=size, **by_id)

    def work(self):
        # SQLite has one writer, so its members must together be as fast as the others' are each.
        return super().work() / (8 if "sqlite" in getattr(self.mode.evidence, "url", "") else 1)

    def _handle(self, record, connection=None):
        time.sleep(self.work())
        if connection is None:
            self._note(*message(record).values())
        else:
            connection.execute(APPLIED.insert(), message(record))

    async def _handle_async(self, record, connection=None):
        await asyncio.sleep(self.work())
        if connection is None:
            self._note(*message(record).values())
        else:
            await connection.execute(APPLIED.insert(), message(record))


class StockKafkaPython(Member):
    def serve(self, orders):
        cooperative, note = self.mode.kind == "stock-cooperative", self.mode.evidence.writer()
        strategy = {"partition_assignment_strategy": [Stock]} if cooperative else {}
        # By default it would skip what reaches a new partition before it does.
        self.consumer = KafkaConsumer(auto_offset_reset="earliest", **self.settings, **strategy)
        self.callbacks = {"listener": self.listener}
        with self.consumer:
            self.subscribe()
            while not self.leaving:
                polled = self.consumer.poll(1000)
                for records in polled.values():
                    for record in records:
                        time.sleep(self.work())
                        note(*message(record).values())
                if polled and cooperative:
                    with suppress(CommitFailedError, KafkaTimeoutError, RebalanceInProgressError):
                        self.consumer.commit()
                while orders.poll():
                    self.obey(orders.recv())


def work(mode, settings, topics, expulsions, orders, number):
    logging.disable(logging.ERROR)
    kind = StockKafkaPython if mode.kind.startswith("stock") else Ours
    kind(mode, settings, topics, expulsions, number).serve(orders)
