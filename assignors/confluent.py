"""Our strategies, guarantees and partitioners for confluent-kafka. Needs the `confluent` extra."""

try:
    import confluent_kafka  # noqa: F401
except ImportError as error:
    raise ImportError("assignors.confluent needs it: pip install confluent-kafka") from error

from assignors.clients.confluent.consumer import GroupConsumer
from assignors.clients.confluent.producer import Producer

__all__ = ["GroupConsumer", "Producer"]
