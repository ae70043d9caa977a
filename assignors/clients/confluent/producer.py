"""confluent-kafka's `Producer`, with a kafka-python partitioner in place of librdkafka's."""

import logging
import threading
from collections import defaultdict
from collections.abc import Mapping
from time import monotonic, sleep
from typing import Any

import confluent_kafka
from confluent_kafka import KafkaException
from kafka.partitioner import Partitioner
from kafka.structs import TopicPartition

from assignors.network.librdkafka_properties import Properties, without_topic_prefixes

log = logging.getLogger("assignors.producer")

ANY_PARTITION = -1
_LOOKUP_SECONDS = 10.0
_REFRESH_MS = 30_000


class _Topics:
    """What partitioners use of kafka-python's `ClusterMetadata`."""

    def __init__(self) -> None:
        self.leaders: dict[str, dict[int, int]] = {}

    def topics(self, exclude_internal_topics: bool = True) -> set[str]:
        return set(self.leaders)

    def partitions_for_topic(self, topic: str) -> set[int]:
        return set(self.leaders[topic])

    def available_partitions_for_topic(self, topic: str) -> set[int]:
        return {number for number, leader in self.leaders[topic].items() if leader != -1}

    def leader_for_partition(self, partition: TopicPartition) -> int | None:
        return self.leaders[partition.topic].get(partition.partition)


class Producer(confluent_kafka.Producer):
    """Places every message that names no partition with `partitioner`.

    The first message for a topic waits for its partitions. After that they are looked up in the
    background, every `topic.metadata.refresh.interval.ms` (here 30 s by default).
    """

    def __init__(self, config: Mapping[str, Any], partitioner: Partitioner, **more: Any) -> None:
        if isinstance(partitioner, type) or not hasattr(partitioner, "partition"):
            raise TypeError(
                f"partitioner must be an object such as IdModPartitioner(), not {partitioner!r}"
            )
        super().__init__(dict(config), **more)
        self.properties = Properties(without_topic_prefixes({**config, **more}))
        interval = self.properties.number("topic.metadata.refresh.interval.ms", _REFRESH_MS)
        self._interval = interval / 1000 if interval > 0 else float("inf")
        self._partitioner: Any = partitioner
        self._topics = _Topics()
        self._due: dict[str, float] = {}
        self._in_use = threading.Lock()
        self._closed = False

    def produce(
        self,
        topic: str,
        value: str | bytes | None = None,
        key: str | bytes | None = None,
        partition: int = ANY_PARTITION,
        *arguments: Any,
        **keywords: Any,
    ) -> None:
        if partition == ANY_PARTITION:
            partition = self._place(topic, key, value)
        super().produce(topic, value, key, partition, *arguments, **keywords)

    def produce_batch(  # type: ignore[override]
        self,
        topic: str,
        messages: list[dict[str, Any]],
        partition: int = ANY_PARTITION,
        **keywords: Any,
    ) -> int:
        """If a message cannot be placed, none is sent."""
        by_partition = defaultdict(list)
        for message in messages:
            if (place := message.get("partition", partition)) == ANY_PARTITION:
                place = self._place(topic, message.get("key"), message.get("value"))
            by_partition[place].append(message)
        # librdkafka ignores a partition that is named in the message itself.
        send = super().produce_batch
        return sum(send(topic, batch, place, **keywords) for place, batch in by_partition.items())

    def close(self) -> Any:
        with self._in_use:
            self._closed = True
        return super().close()

    def __exit__(self, *exception: Any) -> Any:
        with self._in_use:
            self._closed = True
        return super().__exit__(*exception)

    def _place(self, topic: str, key: str | bytes | None, value: str | bytes | None) -> int:
        if monotonic() >= self._due.get(topic, 0):
            if topic in self._topics.leaders:
                threading.Thread(target=self._refresh, args=[topic], daemon=True).start()
            else:
                self._wait_for(topic)
            self._due[topic] = monotonic() + self._interval
        key_bytes = key.encode() if isinstance(key, str) else key
        value_bytes = value.encode() if isinstance(value, str) else value
        place: int = self._partitioner.partition(
            topic, key, key_bytes, value, value_bytes, self._topics
        )
        return place

    def _wait_for(self, topic: str) -> None:
        """A topic that has just been made takes a moment to appear."""
        deadline = monotonic() + _LOOKUP_SECONDS
        while error := self._look_up(topic):
            if monotonic() >= deadline:
                raise KafkaException(
                    confluent_kafka.KafkaError(error.code(), f"{topic}: {error.str()}")
                )
            sleep(0.1)

    def _refresh(self, topic: str) -> None:
        if self._in_use.acquire(timeout=self._interval):
            try:
                if not self._closed and (refusal := self._look_up(topic)):
                    raise KafkaException(refusal)
            except KafkaException as error:
                log.warning("Topic %s keeps its partition count for now: %s", topic, error)
            finally:
                self._in_use.release()

    def _look_up(self, topic: str) -> Any:
        """The topic's error, if it has one."""
        found = self.list_topics(topic, _LOOKUP_SECONDS).topics[topic]
        if found.error is None:
            self._topics.leaders[topic] = {n: each.leader for n, each in found.partitions.items()}
        return found.error
