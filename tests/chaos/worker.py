"""One member's process. Ours alternate between the two clients.

With $CHAOS_LOGS set to a folder, each writes its log there.
"""

import asyncio
import faulthandler
import json
import logging
import os
import random
import signal
import threading
import time
from contextlib import suppress
from typing import NamedTuple

import confluent_kafka
from kafka import ConsumerRebalanceListener, KafkaConsumer, KafkaProducer
from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor as Stock
from kafka.errors import (
    CommitFailedError,
    InvalidProducerEpochError,
    InvalidTxnStateError,
    KafkaTimeoutError,
    ProducerFencedError,
    RebalanceInProgressError,
)

from assignors import CooperativeStickyAssignor, GroupConsumer, Retry, confluent
from assignors.sql import ProcessedRecords
from tests.chaos.evidence import APPLIED, Database, Journal, Topic

SLOW_WORK, SLOW_SECONDS = 0.7, 4.0
CONCURRENCY = 3
OUTPUT_PARTITIONS = 4
WAIT_FOR_A_TRANSACTION = 2.0
REMOVED, FENCED = 0, 1


class Load(NamedTuple):
    seconds: float = 0.008
    """What a handler takes."""
    failing_keys: bool = False
    """Every tenth id fails for two seconds in every ten, where the guarantee lets it be retried."""


class Mode(NamedTuple):
    name: str
    # A delivery guarantee, or "stock" (all defaults), or "stock-cooperative" (commits each batch).
    kind: str
    evidence: Journal | Database | Topic
    # With "threads" or "tasks", several keys run at once.
    workers: str | None = None
    batch: int | None = None
    # Or "consumer"; or "mixed", where the members differ.
    protocol: str = "classic"


class CountRemovals(ConsumerRebalanceListener):
    def __init__(self, journal):
        self._note = journal.writer()

    def on_partitions_assigned(self, assigned):
        pass

    def on_partitions_revoked(self, revoked):
        pass

    def on_partitions_lost(self, lost):
        self._note(REMOVED, 0)


class Member:
    def __init__(self, mode, settings, topics, load, removals, number):
        self.load = load
        self.mode, self.settings, self.topics, self.number = mode, settings, topics, number
        self.listener, self._note_removal = CountRemovals(removals), removals.writer()
        self.slow_until = self.stall_before = 0.0
        self.wide, self.leaving = True, None

    def obey(self, order, given_at):
        if order in ("leave", "hand over"):
            self.leaving = order
        elif order == "stall in a transaction":
            self.stall_before = given_at + WAIT_FOR_A_TRANSACTION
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
        return self.load.seconds * (CONCURRENCY if self.mode.workers else 1)


class FailingKeyError(Exception):
    pass


def message(record):
    return json.loads(record.value() if callable(record.value) else record.value)


class Ours(Member):
    def serve(self, orders):
        protocol, settings = self.mode.protocol, self.settings.copy()
        if protocol == "consumer" or (protocol == "mixed" and self.number % 3):
            settings["group_protocol"] = "consumer"
            del settings["session_timeout_ms"]
        # Half have a listener, which makes a partition's release wait for the application's thread.
        listening = self.number % 4 < 2
        if self.number % 2:
            config = {name.replace("_", "."): value for name, value in settings.items()}
            strategy = None if "group_protocol" in settings else [CooperativeStickyAssignor]
            self.consumer = confluent.GroupConsumer(config | {"log_level": 0}, strategy)
            self.callbacks = (
                {"on_lost": lambda _, lost: self.listener.on_partitions_lost(lost)}
                if listening
                else {}
            )
        else:
            self.consumer = GroupConsumer(**settings)
            self.callbacks = {"listener": self.listener} if listening else {}
        with self.consumer:
            self.subscribe()
            threading.Thread(target=self._take_orders, args=[orders], daemon=True).start()
            while not self._run() and not self.leaving:
                self._note_removal(FENCED, 0)

    def _run(self):
        """False if its producer was fenced, as one is whose transaction timed out in a stall."""
        try:
            if self.mode.workers == "tasks":
                asyncio.run(self.consumer.run_async(self._handle_async, **self._arguments()))
            else:
                self.consumer.run(self._handle, **self._arguments())
        except confluent_kafka.KafkaException as error:
            if self.mode.kind != "exactly-once" or not error.args[0].fatal():
                raise
            return False
        except (ProducerFencedError, InvalidProducerEpochError, InvalidTxnStateError):
            return False
        return True

    def _arguments(self):
        mode = self.mode
        how = {"delivery": mode.kind, "batch": mode.batch}
        if mode.workers:
            how |= {"concurrency": CONCURRENCY, "order_by": "key"}
        self._failing = self.load.failing_keys and mode.kind != "at-most-once"
        if self._failing:
            how["retry"] = Retry(max_backoff=0.5, on=FailingKeyError)
        if mode.kind == "effectively-once":
            how["processed"] = self._processed()
        elif mode.kind == "exactly-once":
            how["output"] = self._producer()
        else:
            self._note = mode.evidence.writer()
        return how

    def _take_orders(self, orders):
        while not self.leaving:
            self.obey(*orders.recv())
        self.consumer.hand_over() if self.leaving == "hand over" else self.consumer.stop()

    def _processed(self):
        mode = self.mode
        engine = mode.evidence.engine(asynchronous=mode.workers == "tasks")
        how = {}
        if mode.workers or mode.batch:
            how["message_id"] = lambda record: message(record)["number"]
        size = 50 if engine.name == "sqlite" else random.Random(self.number).choice([1, 7, 50])
        return ProcessedRecords(engine, records_per_transaction=size, **how)

    def _producer(self):
        member = self

        class Producer(confluent_kafka.Producer if self.number % 2 else KafkaProducer):
            def send_offsets_to_transaction(self, *arguments, **options):
                member._stall_if_ordered(after_offsets=False)
                sent = super().send_offsets_to_transaction(*arguments, **options)
                member._stall_if_ordered(after_offsets=True)
                return sent

        settings = {
            "bootstrap_servers": self.settings["bootstrap_servers"],
            "transactional_id": f"{self.settings['group_id']}-{self.number}",
            "transaction_timeout_ms": 10_000,
        }
        if self.number % 2:
            config = {name.replace("_", "."): value for name, value in settings.items()}
            return Producer(config | {"log_level": 0})
        return Producer(**settings)

    def _stall_if_ordered(self, after_offsets):
        if time.monotonic() < self.stall_before and after_offsets == (self.number % 4 < 2):
            self.stall_before = 0
            signal.raise_signal(signal.SIGSTOP)

    def work(self):
        # SQLite has one writer, so its members must together be as fast as the others' are each.
        return super().work() / (8 if "sqlite" in getattr(self.mode.evidence, "url", "") else 1)

    def _handle(self, given, effects=None):
        if seconds := self.work():
            time.sleep(seconds)
        self._apply(given, effects)

    async def _handle_async(self, given, effects=None):
        await asyncio.sleep(self.work())
        if inserting := self._apply(given, effects):
            await inserting

    def _apply(self, given, effects):
        """`effects` is a database's connection, or `out`."""
        messages = [*map(message, given if self.mode.batch else [given])]
        if self._failing and time.time() % 10 < 2 and any(m["id"] % 10 == 0 for m in messages):
            raise FailingKeyError
        if self.mode.kind == "effectively-once":
            return effects.execute(APPLIED.insert(), messages)
        for each in messages:
            if effects is None:
                self._note(*each.values())
            else:
                value, partition = json.dumps(each).encode(), each["id"] % OUTPUT_PARTITIONS
                effects.send(self.mode.evidence.name, value, partition=partition)
        return None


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
                    self.obey(*orders.recv())


def work(mode, settings, topics, load, removals, number, orders):
    faulthandler.enable()
    if folder := os.environ.get("CHAOS_LOGS"):
        path = f"{folder}/{mode.name}-{number}.log"
        logging.basicConfig(filename=path, format="%(asctime)s %(name)s %(message)s")
        logging.getLogger("assignors").setLevel(logging.INFO)
    else:
        logging.disable(logging.ERROR)
    kind = StockKafkaPython if mode.kind.startswith("stock") else Ours
    kind(mode, settings, topics, load, removals, number).serve(orders)
