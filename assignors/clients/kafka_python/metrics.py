"""Feeds kafka-python's metrics from our own membership and fetches."""

from collections import Counter
from collections.abc import Callable
from time import monotonic
from typing import Any

from kafka.metrics import AnonMeasurable, Metrics

from assignors.network import messages

_SENSORS = {
    messages.Heartbeat: "heartbeat-latency",
    messages.ConsumerHeartbeat: "heartbeat-latency",
    messages.Join: "join-latency",
    messages.Sync: "sync-latency",
    messages.CommitOffsets: "commit-latency",
}


def replace_gauge(metrics: Metrics, prefix: str, name: str, measure: Callable[[], float]) -> None:
    """One of the coordinator's."""
    full_name = metrics.metric_name(name, f"{prefix}-coordinator-metrics")
    metrics.remove_metric(full_name)
    metrics.add_metric(full_name, AnonMeasurable(lambda *_: measure()))


class CoordinatorMetrics:
    def __init__(self, metrics: Metrics, prefix: str) -> None:
        self._sensors = {kind: metrics.sensor(name) for kind, name in _SENSORS.items()}
        self._heartbeat_at = monotonic()
        replace_gauge(
            metrics, prefix, "last-heartbeat-seconds-ago", lambda: monotonic() - self._heartbeat_at
        )

    def record(self, request: messages.Request) -> None:
        if sensor := self._sensors.get(type(request)):
            sensor.record((monotonic() - request.sent_at) * 1000)
        if isinstance(request, messages.Heartbeat | messages.ConsumerHeartbeat):
            self._heartbeat_at = request.sent_at


class FetchMetrics:
    """`sensors` is kafka-python's `FetchManagerMetrics`."""

    def __init__(self, sensors: Any) -> None:
        self._sensors = sensors
        self._bytes: Counter[str] = Counter()
        self._records: Counter[str] = Counter()
        self._lag = 0

    def add(self, topic: str, size: int, records: int, lag: int) -> None:
        """One partition's share of a reply."""
        self._bytes[topic] += size
        self._records[topic] += records
        self._lag = max(self._lag, lag)

    def end_reply(self, seconds: float) -> None:
        sensors = self._sensors
        sensors.fetch_latency.record(seconds * 1000)
        if self._bytes:
            sensors.bytes_fetched.record(self._bytes.total())
            sensors.records_fetched.record(self._records.total())
            sensors.records_fetch_lag.record(self._lag)
            for topic, size in self._bytes.items():
                sensors.record_topic_fetch_metrics(topic, size, self._records[topic])
            self._bytes, self._records, self._lag = Counter(), Counter(), 0
