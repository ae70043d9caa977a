"""What our consumer needs of `KafkaConsumer` that it does not offer."""

from typing import Any

from kafka import KafkaConsumer


def fetch_sensors(consumer: KafkaConsumer) -> Any:
    """Its `FetchManagerMetrics`, or None. A second one cannot be made: the names are taken."""
    return consumer._fetcher._sensors
