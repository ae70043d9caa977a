"""`Telemetry`, judged by OpenTelemetry's own SDK, on a real broker."""

import asyncio
from contextlib import ExitStack

import confluent_kafka
import pytest
from kafka import KafkaProducer
from opentelemetry import baggage, propagate, trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.semconv._incubating.attributes import messaging_attributes as conventions
from opentelemetry.semconv._incubating.metrics import messaging_metrics

from assignors import Batch, Retry
from assignors.otel import Telemetry
from tests.consumer.support import CLIENTS, Rig, field, stop


class Observed:
    def __init__(self):
        self._exporter, self._reader = InMemorySpanExporter(), InMemoryMetricReader()
        tracers = TracerProvider(shutdown_on_exit=False)
        tracers.add_span_processor(SimpleSpanProcessor(self._exporter))
        meters = MeterProvider([self._reader], shutdown_on_exit=False)
        self.providers = {"tracer_provider": tracers, "meter_provider": meters}
        self.tracer = tracers.get_tracer("test")

    def around(self):
        return [Telemetry(**self.providers)]

    def spans(self, name):
        return [span for span in self._exporter.get_finished_spans() if span.name == name]

    def points(self, name):
        data = self._reader.get_metrics_data()
        scopes = data.resource_metrics[0].scope_metrics if data else []
        found = [each for scope in scopes for each in scope.metrics if each.name == name]
        return [point for metric in found for point in metric.data.data_points]

    def total(self, name):
        return sum(point.value for point in self.points(name))

    def send(self, rig, each=1):
        """From inside a span of its own, with baggage."""
        with self.tracer.start_as_current_span("checkout") as span:
            propagate.inject(carrier := {}, baggage.set_baggage("tenant", "7"))
            rig.send(each, headers=[(name, text.encode()) for name, text in carrier.items()])
        return span.get_span_context()


@pytest.fixture
def seen():
    return Observed()


@pytest.fixture(params=CLIENTS)
def rig(broker, request):
    with Rig(broker, partitions=1, client=request.param) as made:
        yield made


def test_a_trace_runs_from_a_producer_through_our_service_to_a_second_consumer(rig, broker, seen):
    def bill(record, out):
        seen.tracer.start_span("charge").end()
        out.send(second.topic, b"invoice", headers=field(record, "headers"))

    with ExitStack() as stack:
        if rig.client == "confluent":
            producer = confluent_kafka.Producer({"bootstrap.servers": broker.bootstrap})
        else:
            producer = stack.enter_context(KafkaProducer(bootstrap_servers=broker.bootstrap))
        second, tenants = stack.enter_context(Rig(broker, partitions=1)), []
        origin = seen.send(rig)
        first = rig.start(bill, output=producer, around=seen.around())
        second.start(lambda _: tenants.append(baggage.get_baggage("tenant")), around=seen.around())
        rig.wait(lambda: seen.spans(f"process {second.topic}"))
        stop(first)
        groups = {
            p.attributes[conventions.MESSAGING_CONSUMER_GROUP_NAME]
            for p in seen.points("assignors.lag")
        }
        assert second.group in groups

    (ours,), (theirs,) = seen.spans(f"process {rig.topic}"), seen.spans(f"process {second.topic}")
    assert (ours.parent.span_id, ours.context.trace_id) == (origin.span_id, origin.trace_id)
    assert theirs.parent.span_id == seen.spans("charge")[0].parent.span_id == ours.context.span_id
    assert (ours.kind, tenants) == (trace.SpanKind.CONSUMER, ["7"])
    assert dict(ours.attributes) == {
        conventions.MESSAGING_SYSTEM: "kafka",
        conventions.MESSAGING_OPERATION_NAME: "process",
        conventions.MESSAGING_OPERATION_TYPE: "process",
        conventions.MESSAGING_CONSUMER_GROUP_NAME: rig.group,
        conventions.MESSAGING_DESTINATION_NAME: rig.topic,
        conventions.MESSAGING_DESTINATION_PARTITION_ID: "0",
        conventions.MESSAGING_KAFKA_OFFSET: 0,
        "assignors.attempt": 1,
    }


def test_failures_retries_and_dead_letters_are_counted_without_the_errors_text(rig, seen):
    def handle(record):
        if field(record, "offset") == 1:
            raise KeyError("a secret")

    rig.send(3)
    how = {"retry": Retry(attempts=3, backoff=0.01), "dead_letter": lambda record, error: None}
    consumer = rig.start(handle, around=seen.around(), **how)
    rig.wait_until_committed()
    rebalances = consumer.status().rebalances
    stop(consumer)
    consumer.close()

    failed = [span for span in seen.spans(f"process {rig.topic}") if not span.status.is_ok]
    assert [span.attributes["assignors.attempt"] for span in failed] == [1, 2, 3]
    assert all(span.attributes["error.type"] == "KeyError" for span in failed)
    assert all(span.parent is None and "secret" not in span.to_json() for span in failed)
    (dead,) = seen.spans(f"dead_letter {rig.topic}")
    assert dead.attributes["assignors.dead_letter.cause"] == "KeyError"
    durations = seen.points(messaging_metrics.MESSAGING_PROCESS_DURATION)
    assert {p.attributes.get("error.type"): p.count for p in durations} == {None: 2, "KeyError": 3}
    assert seen.total(messaging_metrics.MESSAGING_CLIENT_CONSUMED_MESSAGES) == 3
    counts = [seen.total(f"assignors.{name}") for name in ("errors", "retries", "dead_letters")]
    assert counts == [3, 2, 1]
    assert seen.total("assignors.rebalances") >= rebalances > 0
    assert seen.points("assignors.lag") == []


def test_lag_and_records_in_hand_follow_the_consumer(rig, seen):
    gate = rig.gate()
    rig.send(5)
    rig.start(lambda record: gate.wait() and None, around=seen.around())
    rig.wait(lambda: (seen.total("assignors.lag"), seen.total("assignors.in_hand")) == (5, 1))
    gate.set()
    rig.wait(lambda: (seen.total("assignors.lag"), seen.total("assignors.in_hand")) == (0, 0))


def test_a_batch_links_to_each_producer(rig, seen):
    origins = [seen.send(rig), seen.send(rig)]
    rig.send(headers=[("traceparent", b"\xff garbage")])
    rig.start(lambda records: None, batch=Batch(3, max_wait=600), around=seen.around())
    (span,) = rig.wait(lambda: seen.spans(f"process {rig.topic}"))
    assert [link.context.span_id for link in span.links] == [each.span_id for each in origins]
    assert (span.parent, span.attributes[conventions.MESSAGING_BATCH_MESSAGE_COUNT]) == (None, 3)


def test_tasks_that_overlap_each_stay_in_their_own_trace(rig, seen):
    origins, traces = [], {}
    for key in (b"a", b"b"):
        with seen.tracer.start_as_current_span("checkout") as span:
            propagate.inject(carrier := {})
            rig.send(key=key, headers=[("traceparent", carrier["traceparent"].encode())])
            origins.append(span.get_span_context().trace_id)

    async def play():
        consumer, both = rig.consumer(), asyncio.Barrier(2)

        async def handle(record):
            await both.wait()
            traces[field(record, "offset")] = trace.get_current_span().get_span_context().trace_id
            consumer.stop()

        await consumer.run_async(handle, concurrency=2, order_by="key", around=seen.around())

    asyncio.run(play())
    assert traces == dict(enumerate(origins))
