"""Feeds kafka-python's coordinator metrics from our own membership."""

from time import monotonic

from kafka.metrics import AnonMeasurable, Metrics

from assignors.network import messages

_SENSORS = {
    messages.Heartbeat: "heartbeat-latency",
    messages.Join: "join-latency",
    messages.Sync: "sync-latency",
    messages.CommitOffsets: "commit-latency",
}


class CoordinatorMetrics:
    def __init__(self, metrics: Metrics, prefix: str) -> None:
        self._sensors = {kind: metrics.sensor(name) for kind, name in _SENSORS.items()}
        self._heartbeat_at = monotonic()
        name = metrics.metric_name("last-heartbeat-seconds-ago", f"{prefix}-coordinator-metrics")
        metrics.remove_metric(name)
        metrics.add_metric(name, AnonMeasurable(lambda *_: monotonic() - self._heartbeat_at))

    def record(self, request: messages.Request) -> None:
        if sensor := self._sensors.get(type(request)):
            sensor.record((monotonic() - request.sent_at) * 1000)
        if isinstance(request, messages.Heartbeat):
            self._heartbeat_at = request.sent_at
