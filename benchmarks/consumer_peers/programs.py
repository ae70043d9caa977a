"""One consuming program on each client and framework: `programs.py NAME JOB`.

Each imports only what it uses, since they run in different environments.
"""

import asyncio
import json
import logging
import os
import statistics
import sys
import threading
import time
from itertools import count
from pathlib import Path


class Meter:
    """Makes the handlers, and ends the process with its figures after `records` or `seconds`.

    `work` is a handler's wait in seconds, for the first `slow_for` seconds. Without it or
    `wall_clock`, `seconds` are of CPU time.
    """

    def __init__(self, servers, topic, group, records, seconds=600, work=0, slow_for=600, **how):
        self.servers, self.topic, self.group, self.how = servers, topic, group, how
        self._records, self._seconds, self._work, self._slow_for = records, seconds, work, slow_for
        self._delays = [] if how.pop("delays", False) else None
        self._clock = time.monotonic if how.pop("wall_clock", work) else time.process_time
        self._counter = count(1)

    @property
    def python_settings(self):
        return {
            "bootstrap_servers": self.servers,
            "group_id": self.group,
            "auto_offset_reset": "earliest",
        }

    @property
    def librdkafka_settings(self):
        return {
            "bootstrap.servers": self.servers,
            "group.id": self.group,
            "auto.offset.reset": "earliest",
        }

    def handler(self, *, awaited=False):
        """CPU time counts from here, so it includes joining but not importing."""
        self._cpu_before, counter, last = time.process_time(), self._counter, self._records

        def note(record):
            if (number := next(counter)) == 1:
                self._begin()
            elif number == last:
                self._end()

        def note_delay(record):
            self._delays.append(
                time.time() - float(record.value() if callable(record.value) else record.value)
            )
            note(record)

        def wait():
            return self._work if time.monotonic() < self._slow_until else 0

        def work(record):
            if seconds := wait():
                time.sleep(seconds)
            note(record)

        async def work_async(record):
            if seconds := wait():
                await asyncio.sleep(seconds)
            note(record)

        self._slow_until = time.monotonic() + self._slow_for
        return (
            work_async
            if awaited
            else work
            if self._work
            else note
            if self._delays is None
            else note_delay
        )

    def _begin(self):
        self._began = time.monotonic() - self._work
        threading.Thread(target=self._end_in_time, daemon=True).start()

    def _end_in_time(self):
        deadline = self._clock() + self._seconds
        while self._clock() < deadline:
            time.sleep(0.1)
        self._end()

    def _end(self):
        records, seconds = next(self._counter) - 1, time.monotonic() - self._began
        peak = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
        figures = {
            "seconds": seconds,
            "per_second": records / seconds,
            "per_cpu_second": records / (time.process_time() - self._cpu_before),
            "megabytes": int(peak) * 1024 / 1e6,
        }
        if self._delays:
            figures["median"] = statistics.median(self._delays[10:])
        print(json.dumps(figures), flush=True)
        os._exit(0)


def _run(meter, make_consumer):
    if meter.how.pop("tasks", False):
        handler = meter.handler(awaited=True)
        asyncio.run(make_consumer().run_async(handler, **meter.how))
    else:
        handler = meter.handler()
        make_consumer().run(handler, **meter.how)


def ours(meter):
    from assignors import GroupConsumer

    _run(meter, lambda: GroupConsumer(meter.topic, **meter.python_settings))


def ours_confluent(meter):
    from assignors.confluent import GroupConsumer

    def subscribed():
        consumer = GroupConsumer(meter.librdkafka_settings)
        consumer.subscribe([meter.topic])
        return consumer

    _run(meter, subscribed)


def computing(meter):
    """Handlers of 5 ms of pure Python, which print each record's place and the time."""
    from assignors import GroupConsumer

    def compute(record):
        until = time.thread_time() + 0.005
        while time.thread_time() < until:
            sum(number * number for number in range(1000))
        os.write(1, b"%d %d %f\n" % (record.partition, record.offset, time.time()))

    settings = meter.python_settings | {"group_id": meter.topic}
    GroupConsumer(meter.topic, **settings).run(compute, **meter.how)


def _poll(meter, kind):
    handler, consumer = meter.handler(), kind(meter.topic, **meter.python_settings)
    while True:
        for records in consumer.poll(1000).values():
            for record in records:
                handler(record)


def kafka_python(meter):
    from kafka import KafkaConsumer

    _poll(meter, KafkaConsumer)


def ours_poll(meter):
    from assignors import GroupConsumer

    _poll(meter, GroupConsumer)


def _consume(meter, kind):
    handler = meter.handler()
    consumer = kind(meter.librdkafka_settings | {"fetch.queue.backoff.ms": 10})
    consumer.subscribe([meter.topic])
    while meter.how.get("one_by_one"):
        if (message := consumer.poll(1)) is not None:
            handler(message)
    while True:
        for message in consumer.consume(500, 1):
            handler(message)


def confluent(meter):
    from confluent_kafka import Consumer

    _consume(meter, Consumer)


def ours_consume(meter):
    from assignors.confluent import GroupConsumer

    _consume(meter, GroupConsumer)


def aiokafka(meter):
    from aiokafka import AIOKafkaConsumer

    async def main():
        handler = meter.handler()
        async with AIOKafkaConsumer(meter.topic, **meter.python_settings) as consumer:
            while True:
                for records in (await consumer.getmany(timeout_ms=1000)).values():
                    for record in records:
                        handler(record)

    asyncio.run(main())


def quix(meter):
    from quixstreams import Application

    handler = meter.handler()
    application = Application(
        meter.servers,
        consumer_group=meter.group,
        auto_offset_reset="earliest",
        consumer_extra_config={"fetch.queue.backoff.ms": 10},
        loglevel="ERROR",
    )
    application.dataframe(application.topic(meter.topic, value_deserializer="bytes")).update(
        handler
    )
    application.run()


def faststream(meter, **options):
    from faststream import FastStream
    from faststream.kafka import KafkaBroker

    broker = KafkaBroker(meter.servers, logger=None, **options)
    handler = meter.handler(awaited=True)

    async def undecoded(message):
        return message.body

    @broker.subscriber(
        meter.topic, group_id=meter.group, auto_offset_reset="earliest", decoder=undecoded
    )
    async def handle(body: bytes):
        await handler(body)

    asyncio.run(FastStream(broker, logger=None).run())


def pyrallel(meter):
    from pyrallel_consumer.config import KafkaConfig
    from pyrallel_consumer.consumer import PyrallelConsumer

    logging.disable(logging.WARNING)
    config = KafkaConfig(BOOTSTRAP_SERVERS=meter.servers, CONSUMER_GROUP=meter.group)
    config.parallel_consumer.execution.max_in_flight = meter.how["concurrency"]
    config.parallel_consumer.worker_pool_size = meter.how["concurrency"]

    async def main():
        await PyrallelConsumer(config, meter.handler(awaited=True), meter.topic).start()
        await asyncio.Event().wait()

    asyncio.run(main())


if __name__ == "__main__":
    globals()[sys.argv[1]](Meter(**json.loads(sys.argv[2])))
