"""Which broker leads each partition that is read."""

from collections.abc import Callable, Collection
from time import monotonic
from typing import Any, NamedTuple

from kafka import errors
from kafka.protocol.metadata import MetadataRequest
from kafka.structs import TopicPartition

from assignors.clients.kafka_python.network import ReaderNetwork
from assignors.network.messages import Address

_FIRST_WAIT, _LONGEST_WAIT, _CALM = 0.02, 1.0, 5.0
_FIRST_TIMEOUT_MS = 2_500
_Request: Any = MetadataRequest


class Leader(NamedTuple):
    node: int
    epoch: int


class Leaders:
    """kafka-python's own metadata never forgets a topic, and logs a deleted one without pause."""

    def __init__(self, network: ReaderNetwork, topics: Callable[[], Collection[str]]) -> None:
        self.of: dict[TopicPartition, Leader] = {}
        self.addresses: dict[int, Address] = {}
        self.asked_at = monotonic()
        self._network, self._topics = network, topics
        self._asked_about: Collection[str] = ()
        self._wait, self._timeout_ms = 0.0, _FIRST_TIMEOUT_MS

    async def refresh(self) -> None:
        """Asks once, after a wait that grows while it is called again and again."""
        network: Any = self._network
        new_topics = not set(self._topics()).issubset(self._asked_about)
        if new_topics or monotonic() - self.asked_at > _CALM:
            self._wait = 0
        await network.loop.sleep(self.asked_at + self._wait - monotonic())
        self._wait = min(max(2 * self._wait, _FIRST_WAIT), _LONGEST_WAIT)
        self.asked_at, self._asked_about = monotonic(), self._topics()
        topics = [_Request.MetadataRequestTopic(name=topic) for topic in self._asked_about]
        request = _Request(topics=topics, allow_auto_topic_creation=False, min_version=1)
        timeout_ms = min(self._timeout_ms, network.config["request_timeout_ms"])
        try:
            reply = await network.exchange(request, request_timeout_ms=timeout_ms)
        except (errors.RequestTimedOutError, errors.KafkaTimeoutError):
            self._timeout_ms = 2 * timeout_ms  # It is short, to get past a frozen broker.
        except errors.KafkaError:
            return  # kafka-python has logged it.
        else:
            self._learn(reply)

    def _learn(self, reply: Any) -> None:
        self.addresses = {each.node_id: (each.host, each.port) for each in reply.brokers}
        # Before version 9, a broker's leader epochs can be stale during a reassignment.
        with_epochs = reply.API_VERSION >= 9
        self.of = {
            TopicPartition(topic.name, each.partition_index): Leader(
                each.leader_id, each.leader_epoch if with_epochs else -1
            )
            for topic in reply.topics
            for each in topic.partitions
            if each.leader_id in self.addresses
        }
