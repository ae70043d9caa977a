"""Spans and metrics for `run(around=[Telemetry()])`. Needs the `otel` extra."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from itertools import islice
from time import perf_counter
from typing import Any, TypeAlias

try:
    from opentelemetry import context, metrics, propagate, trace
except ImportError as error:
    raise ImportError("Telemetry needs OpenTelemetry: pip install opentelemetry-api") from error

from assignors.delivery.status import Status
from assignors.runtime.call import Call

__all__ = ["Telemetry"]

_Attributes: TypeAlias = dict[str, Any]

_SCOPE = "assignors"
_GROUP = "messaging.consumer.group.name"
_TOPIC = "messaging.destination.name"
_PARTITION = "messaging.destination.partition.id"
_BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10)
_MOST_LINKS = 128  # An SDK keeps no more by default.
_NO_TRACE = context.Context()


class Telemetry:
    """Gives each call a span in its record's trace, and reports the consumer's metrics.

    Without providers it uses OpenTelemetry's global ones. docs/guides/telemetry.md lists it all.
    """

    def __init__(
        self,
        *,
        tracer_provider: trace.TracerProvider | None = None,
        meter_provider: metrics.MeterProvider | None = None,
    ) -> None:
        self._tracer = trace.get_tracer(_SCOPE, tracer_provider=tracer_provider)
        self._metrics = _metrics_of(meter_provider)

    @contextmanager
    def __call__(self, call: Call) -> Iterator[None]:
        self._metrics.watch(call)
        attributes = _attributes(call)
        span, parent = self._start_span(call, attributes)
        token = context.attach(trace.set_span_in_context(span, parent))
        propagate.inject(carrier := dict[str, str]())
        call.output_headers.extend((name, text.encode()) for name, text in carrier.items())
        started, failure = perf_counter(), None
        try:
            yield
        except Exception as error:
            # Not its message, which may quote the record.
            span.set_attribute("error.type", failure := _type_name(error))
            span.set_status(trace.StatusCode.ERROR)
            raise
        finally:
            self._metrics.record(call, attributes, perf_counter() - started, failure)
            context.detach(token)
            span.end()

    def _start_span(self, call: Call, shared: _Attributes) -> tuple[trace.Span, context.Context]:
        attributes = shared | {"assignors.attempt": call.attempt}
        if call.error is not None:
            attributes["assignors.dead_letter.cause"] = _type_name(call.error)
        parent, links = _NO_TRACE, None
        if len(call.records) == 1:
            (record,) = call.records
            parent = _source(call, record)
            attributes[_PARTITION] = str(call.format.partition(record))
            attributes["messaging.kafka.offset"] = call.format.offset(record)
        else:
            attributes["messaging.batch.message_count"] = len(call.records)
            sources = (_source(call, record) for record in islice(call.records, _MOST_LINKS))
            senders = (trace.get_current_span(each).get_span_context() for each in sources)
            links = [trace.Link(each) for each in senders if each.is_valid]
        name = f"{shared['messaging.operation.name']} {shared.get(_TOPIC, '')}".rstrip()
        span = self._tracer.start_span(name, parent, trace.SpanKind.CONSUMER, attributes, links)
        return span, parent


def _attributes(call: Call) -> _Attributes:
    attributes = {
        "messaging.system": "kafka",
        "messaging.operation.name": "process" if call.error is None else "dead_letter",
        "messaging.operation.type": "process",
        _GROUP: call.group,
    }
    topics = set(map(call.format.topic, call.records))
    if len(topics) == 1:
        attributes[_TOPIC] = topics.pop()
    return attributes


def _source(call: Call, record: Any) -> context.Context:
    """What the producer has put in the record's headers."""
    if not (headers := call.format.headers(record)):
        return _NO_TRACE
    carrier = {name: value.decode(errors="replace") for name, value in headers if value}
    return propagate.extract(carrier, _NO_TRACE)


def _type_name(error: BaseException) -> str:
    kind = type(error)
    return f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins.")


class _Metrics:
    """The instruments of one provider, which would ignore a second set with the same names."""

    def __init__(self, meter: metrics.Meter) -> None:
        self._duration = meter.create_histogram(
            "messaging.process.duration",
            "s",
            "Duration of a handler's call.",
            explicit_bucket_boundaries_advisory=_BUCKETS,
        )
        self._errors = meter.create_counter("assignors.errors", "{call}", "Calls that raised.")
        self._dead = meter.create_counter("assignors.dead_letters", "{message}", "Dead letters.")
        self._lock, self._counting = threading.Lock(), threading.Lock()
        self._groups: dict[Callable[[], Status], str] = {}
        self._of_closed: Counter[tuple[str, str]] = Counter()
        """By group and field of `Status`, so that a count never falls."""
        self._consumed: Counter[tuple[tuple[str, str], ...]] = Counter()
        """By attributes. An SDK's own counter would add a fifth to the cost of a call."""
        counter: Callable[..., object] = meter.create_observable_counter
        gauge: Callable[..., object] = meter.create_observable_gauge
        for create, name, field, unit, description in [
            (counter, "retries", "retried", "{message}", "Records put back to be tried again."),
            (counter, "rebalances", "rebalances", "{rebalance}", "Rebalances that have ended."),
            (gauge, "in_hand", "in_hand", "{message}", "Records that handlers are working on."),
            (gauge, "outage", "outage", "{consumer}", "Consumers that hold back in an outage."),
        ]:
            create(f"assignors.{name}", [partial(self._by_group, field)], unit, description)
        consumed = "messaging.client.consumed.messages"
        counter(consumed, [self._consumed_so_far], "{message}", "Records handed to a handler.")
        gauge("assignors.lag", [self._lag], "{message}", "Records that are not done.")

    def watch(self, call: Call) -> None:
        if call.status not in self._groups:
            self._statuses()  # It forgets closed consumers, even if nothing collects metrics.
            with self._lock:
                self._groups[call.status] = call.group

    def record(
        self, call: Call, attributes: _Attributes, seconds: float, failure: str | None
    ) -> None:
        if call.error is None and call.attempt == 1:
            with self._counting:
                self._consumed[tuple(attributes.items())] += len(call.records)
        if failure:
            attributes = attributes | {"error.type": failure}
            self._errors.add(1, attributes)
        if call.error is None:
            self._duration.record(seconds, attributes)
        elif not failure:
            self._dead.add(1, attributes | {"error.type": _type_name(call.error)})

    def _consumed_so_far(self, _: object) -> list[metrics.Observation]:
        with self._counting:
            return [metrics.Observation(count, dict(key)) for key, count in self._consumed.items()]

    def _statuses(self) -> list[tuple[str, Status]]:
        found = []
        with self._lock:
            for ask, group in [*self._groups.items()]:
                if (status := ask()).state == "closed":
                    del self._groups[ask]
                    self._of_closed[group, "retried"] += status.retried
                    self._of_closed[group, "rebalances"] += status.rebalances
                else:
                    found.append((group, status))
        return found

    def _by_group(self, field: str, _: object) -> list[metrics.Observation]:
        totals: Counter[str] = Counter()
        for group, status in self._statuses():
            totals[group] += getattr(status, field)
        for (group, counted), count in [*self._of_closed.items()]:
            if counted == field:
                totals[group] += count
        return [metrics.Observation(total, {_GROUP: group}) for group, total in totals.items()]

    def _lag(self, _: object) -> list[metrics.Observation]:
        return [
            metrics.Observation(each.lag, {_GROUP: group, _TOPIC: topic, _PARTITION: str(number)})
            for group, status in self._statuses()
            for (topic, number), each in status.partitions.items()
            if each.lag is not None
        ]


@cache
def _metrics_of(provider: metrics.MeterProvider | None) -> _Metrics:
    return _Metrics(metrics.get_meter(_SCOPE, meter_provider=provider))
