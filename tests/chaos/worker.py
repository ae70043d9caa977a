"""One member's process. It obeys the orders on its pipe between polls."""

import logging
import random
import time
from contextlib import suppress
from typing import NamedTuple

from kafka import ConsumerRebalanceListener, KafkaConsumer
from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor
from kafka.errors import CommitFailedError, RebalanceInProgressError
from kafka.serializer import JsonSerializer

from assignors import GroupConsumer
from assignors.sql import ProcessedRecords
from tests.chaos.evidence import APPLIED, Database, Journal

WORK = 0.001
SHORT_POLLS_LAST = 4.0


class Mode(NamedTuple):
    name: str
    # A delivery guarantee, or "stock" (all defaults), or "stock-cooperative" (commits each batch).
    kind: str
    evidence: Journal | Database
    by_message_id: bool = False


class CountExpulsions(ConsumerRebalanceListener):
    def __init__(self, journal):
        self._note = journal.writer()

    def on_partitions_assigned(self, assigned):
        pass

    def on_partitions_revoked(self, revoked):
        pass

    def on_partitions_lost(self, lost):
        self._note(0, 0)


def work(mode, settings, topics, expulsions, orders, seed):
    logging.disable(logging.ERROR)
    consumer, step = _consumer(mode, settings | {"value_deserializer": JsonSerializer()}, seed)
    listener = CountExpulsions(expulsions)
    short_until, wide = 0.0, True
    with consumer:
        consumer.subscribe(topics, listener=listener)
        while (order := orders.recv() if orders.poll() else None) != "leave":
            if order == "resubscribe" or (order == "finish" and not wide):
                wide = not wide
                consumer.subscribe(topics if wide else topics[:1], listener=listener)
            elif order == "short polls":
                short_until = time.monotonic() + SHORT_POLLS_LAST
            if time.monotonic() < short_until:
                step(0)
                time.sleep(0.3)
            else:
                step(100)


def _consumer(mode, settings, seed):
    """The consumer, and a function that polls it once with a timeout and handles what comes."""
    if mode.kind == "effectively-once":
        return _with_database(mode, GroupConsumer(**settings), random.Random(seed))
    note = mode.evidence.writer()

    def handle(record):
        time.sleep(WORK)
        note(record.value["id"], record.value["number"])

    if not mode.kind.startswith("stock"):
        ours = GroupConsumer(**settings)
        return ours, lambda timeout_ms: ours.run_once(handle, mode.kind, timeout_ms=timeout_ms)

    if cooperative := mode.kind == "stock-cooperative":
        settings["partition_assignment_strategy"] = [CooperativeStickyAssignor]
    stock = KafkaConsumer(**settings)

    def step(timeout_ms):
        polled = stock.poll(timeout_ms)
        for records in polled.values():
            for record in records:
                handle(record)
        if polled and cooperative:
            with suppress(CommitFailedError, RebalanceInProgressError):
                stock.commit()

    return stock, step


def _with_database(mode, consumer, chance):
    by_id = {"message_id": lambda record: record.value["number"]} if mode.by_message_id else {}
    size = chance.choice([7, 50, 500])
    processed = ProcessedRecords(mode.evidence.engine(), records_per_transaction=size, **by_id)
    insert = APPLIED.insert()

    def apply(record, connection):
        connection.execute(insert, record.value)

    def step(timeout_ms):
        consumer.run_once(apply, mode.kind, processed=processed, timeout_ms=timeout_ms)

    return consumer, step
