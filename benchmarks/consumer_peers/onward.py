"""Programs that write onward, collect batches or report telemetry: `onward.py NAME JOB`.

Each imports only what it uses, since they run in different environments.
"""

import asyncio
import json
import sys
import time

from programs import Meter

BACKOFF = {"fetch.queue.backoff.ms": 10}


def _our_confluent_consumer(meter):
    from assignors.confluent import GroupConsumer

    consumer = GroupConsumer(meter.librdkafka_settings)
    consumer.subscribe([meter.topic])
    return consumer


def _our_python_consumer(meter):
    from assignors import GroupConsumer

    return GroupConsumer(meter.topic, **meter.python_settings)


def _confluent_producer(meter, transactional):
    from confluent_kafka import Producer

    settings = {"bootstrap.servers": meter.servers, "enable.idempotence": True}
    return Producer(settings | ({"transactional.id": meter.group} if transactional else {}))


def _python_producer(meter, transactional):
    from kafka import KafkaProducer

    name = meter.group if transactional else None
    return KafkaProducer(bootstrap_servers=meter.servers, transactional_id=name)


def ours_output(meter):
    """Copies each record to the topic `to`."""
    to, transactional = meter.how.pop("to"), meter.how.get("delivery") == "exactly-once"
    if meter.how.pop("client") == "confluent-kafka":
        consumer, producer = (
            _our_confluent_consumer(meter),
            _confluent_producer(meter, transactional),
        )

        def copy(message, out):
            out.send(to, message.value(), message.key())
            note(message)

    else:
        consumer, producer = _our_python_consumer(meter), _python_producer(meter, transactional)

        def copy(record, out):
            out.send(to, record.value, record.key)
            note(record)

    note = meter.handler()
    consumer.run(copy, output=producer, **meter.how)


def flush_each(meter):
    """At-least-once without `output=`: the handler waits for its own message."""
    to = meter.how["to"]
    if meter.how["client"] == "confluent-kafka":
        consumer, producer = _our_confluent_consumer(meter), _confluent_producer(meter, False)

        def copy(message):
            producer.produce(to, message.value(), message.key())
            producer.flush()
            note(message)

    else:
        consumer, producer = _our_python_consumer(meter), _python_producer(meter, False)

        def copy(record):
            producer.send(to, record.value, record.key).get()
            note(record)

    note = meter.handler()
    consumer.run(copy)


def transactions_by_hand(meter):
    from confluent_kafka import Consumer

    note, to, interval = meter.handler(), meter.how["to"], meter.how["commit_interval"]
    consumer = Consumer(meter.librdkafka_settings | BACKOFF | {"enable.auto.commit": False})
    consumer.subscribe([meter.topic])
    producer = _confluent_producer(meter, True)
    producer.init_transactions()
    while True:
        producer.begin_transaction()
        due = time.monotonic() + interval
        while time.monotonic() < due:
            for message in consumer.consume(500, 0.05):
                while True:
                    try:
                        producer.produce(to, message.value(), message.key())
                        break
                    except BufferError:
                        producer.poll(0.01)
                note(message)
        positions = consumer.position(consumer.assignment())
        producer.send_offsets_to_transaction(positions, consumer.consumer_group_metadata())
        producer.commit_transaction()


def quix(meter):
    from quixstreams import Application

    note = meter.handler()
    application = Application(
        meter.servers,
        consumer_group=meter.group,
        auto_offset_reset="earliest",
        consumer_extra_config=BACKOFF,
        processing_guarantee="exactly-once",
        commit_interval=meter.how["commit_interval"],
        loglevel="ERROR",
    )
    source = application.topic(meter.topic, value_deserializer="bytes")
    sink = application.topic(meter.how["to"], value_serializer="bytes")
    application.dataframe(source).update(note).to_topic(sink)
    application.run()


def _load(meter):
    """A function that inserts records in one statement, as a bulk load would."""
    import sqlalchemy as sa

    table = sa.table("payment", sa.column("id"), sa.column("body"))
    note = meter.handler()

    def insert(messages, connection):
        connection.execute(table.insert(), [{"id": m.key(), "body": m.value()} for m in messages])
        for message in messages:
            note(message)

    return sa.create_engine(meter.how["url"]), insert


def ours_load(meter):
    from assignors import Batch
    from assignors.sql import ProcessedRecords

    engine, insert = _load(meter)
    message_id = (lambda message: message.key()) if meter.how["by_id"] else None
    _our_confluent_consumer(meter).run(
        insert,
        "effectively-once",
        processed=ProcessedRecords(engine, message_id=message_id),
        batch=Batch(meter.how["size"], max_wait=1.0),
    )


def load_without_kafka(meter):
    from confluent_kafka import Message

    messages = [Message(key=b"%d" % n, value=bytes(100)) for n in range(meter.how["size"])]
    engine, insert = _load(meter)
    while True:
        with engine.begin() as connection:
            insert(messages, connection)


def _note_batch(meter):
    note = meter.handler()

    def note_batch(records):
        print(len(records), flush=True)
        for record in records:
            note(record)

    return note_batch


def ours_batches(meter):
    from assignors import Batch

    size, wait = meter.how["size"], meter.how["wait"]
    batch = size if meter.how.get("plain") else Batch(size, max_wait=wait)
    _our_confluent_consumer(meter).run(_note_batch(meter), batch=batch)


def arroyo(meter):
    from arroyo.backends.kafka import KafkaConsumer, build_kafka_consumer_configuration
    from arroyo.processing import StreamProcessor
    from arroyo.processing.strategies import CommitOffsets, ProcessingStrategyFactory, RunTask
    from arroyo.processing.strategies.batching import BatchStep
    from arroyo.types import Topic

    note_batch = _note_batch(meter)

    class Batches(ProcessingStrategyFactory):
        def create_with_partitions(self, commit, partitions):
            task = RunTask(lambda message: note_batch(message.payload), CommitOffsets(commit))
            return BatchStep(meter.how["size"], meter.how["wait"], task)

    settings = build_kafka_consumer_configuration(
        {}, meter.group, "earliest", bootstrap_servers=[meter.servers]
    )
    StreamProcessor(KafkaConsumer(settings | BACKOFF), Topic(meter.topic), Batches()).run()


def _providers():
    """Every span is sampled, and none is exported."""
    from opentelemetry.sdk.metrics import MeterProvider
    from opentelemetry.sdk.metrics.export import InMemoryMetricReader
    from opentelemetry.sdk.trace import TracerProvider

    meters = MeterProvider([InMemoryMetricReader()])
    return {"tracer_provider": TracerProvider(), "meter_provider": meters}


def ours_telemetry(meter):
    from assignors.otel import Telemetry

    around = [Telemetry(**_providers())]
    make = (
        _our_python_consumer if meter.how["client"] == "kafka-python" else _our_confluent_consumer
    )
    if meter.how.get("tasks"):
        handler = meter.handler(awaited=True)
        asyncio.run(make(meter).run_async(handler, around=around))
    else:
        handler = meter.handler()
        make(meter).run(handler, around=around)


def faststream(meter):
    from faststream.kafka.opentelemetry import KafkaTelemetryMiddleware
    from programs import faststream

    faststream(meter, middlewares=[KafkaTelemetryMiddleware(**_providers())])


if __name__ == "__main__":
    globals()[sys.argv[1]](Meter(**json.loads(sys.argv[2])))
