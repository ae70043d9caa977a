"""Broken services, each beside its mended form. A `mended` argument chooses between the two.

Those with a `store` argument make their "tables" with it, so that real processes can share them.
"""

import asyncio
import json
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import closing
from random import Random
from typing import NamedTuple

import sqlalchemy as sa
from kafka import ConsumerRebalanceListener

from assignors.sql import ProcessedRecords
from simulator.testing import Service

TOPICS = {"orders": 4, "invoices": 2}
SETTINGS = {"group_id": "billing", "auto_offset_reset": "earliest"}


def orders(count=40):
    """Keyed by organisation. `id` is the order's own, and rises."""
    chance = Random(0)
    for number in range(count):
        organisation = f"org-{chance.randrange(6)}"
        user = f"{organisation}/{chance.randrange(3)}"
        order = {"id": number, "user": user, "amount": chance.randint(1, 99)}
        yield "orders", organisation.encode(), json.dumps(order).encode()


def consumer_of(cluster, *topics, **settings):
    topics = topics or ["orders"]
    decoding = {"key_deserializer": bytes.decode, "value_deserializer": json.loads}
    return cluster.consumer(*topics, **SETTINGS | decoding | settings)


def running(handler, *arguments, **options):
    def main(cluster):
        with consumer_of(cluster) as consumer:
            consumer.run(handler, *arguments, **options)

    return main


def database(*statements):
    engine = sa.create_engine(
        "sqlite://", poolclass=sa.StaticPool, connect_args={"check_same_thread": False}
    )
    with engine.begin() as connection:
        for statement in statements:
            connection.exec_driver_sql(statement)
    return engine


def table(engine, query):
    with engine.connect() as connection:
        return dict(connection.exec_driver_sql(query).all())


# Handled twice


def counter(mended, store=dict):
    """It adds to a balance, which is not idempotent."""
    balances, applied = store(), store()

    def handle(record):
        if not (mended and record.value["id"] in applied):
            applied[record.value["id"]] = True
            balances[record.key] = balances.get(record.key, 0) + record.value["amount"]

    return Service(running(handle, concurrency=4, order_by="key"), balances.copy)


def dedupes_in_memory(mended):
    """It remembers what it has sent only for as long as the process lives."""
    emails, stored = Counter(), set()

    def main(cluster):
        sent = stored if mended else set()

        def handle(message):
            order = json.loads(message.value())
            if order["id"] not in sent:
                sent.add(order["id"])
                emails[order["user"]] += 1

        config = {"group.id": "billing", "auto.offset.reset": "earliest"}
        with cluster.confluent_consumer(config) as consumer:
            consumer.subscribe(["orders"])
            consumer.run(handle)

    return Service(main, lambda: emails)


def invoices_twice(mended):
    """It writes onward under at-least-once, and its readers expect each invoice once."""

    def handle(record, out):
        out.send("invoices", b"%d" % record.value["id"], key=record.key.encode())

    def main(cluster):
        delivery = "exactly-once" if mended else "at-least-once"
        producer = cluster.producer(transactional_id=cluster.process.name if mended else None)
        with producer, consumer_of(cluster) as consumer:
            consumer.run(handle, delivery, output=producer, concurrency=4, order_by="key")

    def invoices(cluster):
        by_key = defaultdict(list)
        for record in cluster.records("invoices"):
            by_key[record.key].append(int(record.value))
        return by_key

    return Service(main, invoices)


# Out of order


def ordered_by_user(mended, store=dict):
    """It keeps each user's records in order, where the state is by organisation."""
    latest, applied = store(), store()

    def handle(record):
        if record.value["id"] not in applied:
            applied[record.value["id"]] = True
            latest[record.key] = record.value["id"]

    order_by = "key" if mended else lambda record: record.value["user"]
    return Service(running(handle, concurrency=8, order_by=order_by), latest.copy)


def overwrites_its_successor(mended, store=dict):
    """Its write is idempotent, and takes an older record as gladly as a newer one."""
    latest = store()

    def handle(record):
        if not mended or record.value["id"] > latest.get(record.key, -1):
            latest[record.key] = record.value["id"]

    return Service(running(handle), latest.copy)


def gathers_a_batch(mended):
    """It works on a batch's records at once, although some have the same key."""
    latest, applied = {}, set()

    async def store(record):
        await asyncio.sleep(record.value["amount"] / 10_000)
        if record.value["id"] not in applied:
            applied.add(record.value["id"])
            latest[record.key] = record.value["id"]

    async def handle(records):
        if mended:
            for record in records:
                await store(record)
        else:
            await asyncio.gather(*map(store, records))

    async def main(cluster):
        with consumer_of(cluster) as consumer:
            await consumer.run_async(handle, batch=10)

    return Service(main, lambda: latest)


# Stale state


def stale_cache(mended, store=dict):
    """Its cache of each organisation's row outlives the partition."""
    rows = store()

    def main(cluster):
        cache = {}

        class Forget(ConsumerRebalanceListener):
            def on_partitions_revoked(self, partitions):
                if mended:
                    cache.clear()

            def on_partitions_assigned(self, partitions):
                pass

        def handle(record):
            stored = rows.get(record.key, (-1, 0))
            if record.value["id"] > stored[0]:
                _, balance = cache.get(record.key, stored)
                row = record.value["id"], balance + record.value["amount"]
                rows[record.key] = cache[record.key] = row

        with consumer_of(cluster) as consumer:
            consumer.subscribe(["orders"], listener=Forget())
            consumer.run(handle)

    return Service(main, lambda: {key: balance for key, (_, balance) in rows.items()})


# Lost


def background_queue(mended):
    """The handler returns when it has queued the work."""
    stored = {}

    async def main(cluster):
        queue = asyncio.Queue()

        async def work():
            while True:
                record, done = await queue.get()
                await asyncio.sleep(0.05)
                stored[record.value["id"]] = record.value["amount"]
                done.set()

        async def handle(record):
            queue.put_nowait((record, done := asyncio.Event()))
            if mended:
                await done.wait()

        worker = asyncio.create_task(work())
        with consumer_of(cluster) as consumer:
            await consumer.run_async(handle)
        worker.cancel()

    return Service(main, lambda: stored)


def commits_first(mended, store=dict):
    """A `poll` loop that commits before the work."""
    stored = store()

    def main(cluster):
        with consumer_of(cluster, enable_auto_commit=False) as consumer:
            while True:
                if polled := consumer.poll(1_000):
                    if not mended:
                        consumer.commit()
                    for records in polled.values():
                        stored.update({each.value["id"]: each.key for each in records})
                    if mended:
                        consumer.commit()

    return Service(main, stored.copy)


def routing_id_as_message_id(mended):
    """Under effectively-once it names each message by the id that routes it."""
    engine = database("create table orders (id integer, amount integer)")

    def handle(record, connection):
        row = record.value["id"], record.value["amount"]
        connection.exec_driver_sql("insert into orders values (?, ?)", row)

    processed = ProcessedRecords(
        engine, message_id=lambda record: record.value["id"] if mended else record.key
    )
    main = running(handle, "effectively-once", processed=processed)
    return Service(main, lambda: table(engine, "select id, sum(amount) from orders group by id"))


def flushes_in_tens(mended):
    """It collects rows for a bulk insert, and returns before they are written."""
    stored = {}

    def main(cluster):
        rows = {}

        def flush():
            stored.update(rows)
            rows.clear()

        def handle(records):
            rows.update((each.value["id"], each.value["amount"]) for each in records)
            if mended or len(rows) >= 10:
                flush()

        with consumer_of(cluster) as consumer:
            try:
                consumer.run(handle, batch=10)
            finally:
                flush()

    return Service(main, lambda: stored)


def produces_without_waiting(mended):
    """The handler calls its own producer, whose queue dies with the process."""

    def main(cluster):
        def handle(record, out=None):
            (out or producer).send("invoices", b"%d" % record.value["id"])

        with closing(cluster.producer(linger_ms=500)) as producer, consumer_of(cluster) as consumer:
            consumer.run(handle, output=producer if mended else None)

    return Service(main, lambda cluster: {int(each.value) for each in cluster.records("invoices")})


def at_most_once(mended):
    """It has chosen a guarantee that lets a crash lose records."""
    stored = set()
    delivery = "at-least-once" if mended else "at-most-once"
    return Service(running(lambda each: stored.add(each.value["id"]), delivery), lambda: stored)


class Case(NamedTuple):
    service: Callable
    fault: str

    def broken(self):
        return self.service(mended=False)

    def mended(self):
        return self.service(mended=True)


CASES = {
    service.__name__: Case(service, fault)
    for fault, services in {
        "handled twice": [counter, dedupes_in_memory, invoices_twice],
        "out of order": [ordered_by_user, overwrites_its_successor, gathers_a_batch],
        "stale state": [stale_cache],
        "lost": [
            background_queue,
            commits_first,
            routing_id_as_message_id,
            flushes_in_tens,
            produces_without_waiting,
            at_most_once,
        ],
    }.items()
    for service in services
}
