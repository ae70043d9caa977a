"""Kafka for a test: real consumers and your own code, on simulated brokers and in virtual time."""

from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, Self

from kafka.consumer.fetcher import ConsumerRecord
from kafka.structs import TopicPartition

from assignors import GroupConsumer
from assignors.partitioners.hashes import murmur2
from simulator.errors import quote
from simulator.result import Result
from simulator.testing.brokers.log import Headers, Payload
from simulator.testing.brokers.topics import ADDRESS
from simulator.testing.clients.kafka_python_consumer import KafkaPythonConsumer
from simulator.testing.clients.kafka_python_producer import KafkaPythonProducer
from simulator.testing.cluster_state import ClusterState
from simulator.testing.isolation import logging_disabled
from simulator.testing.process import Process
from simulator.testing.virtual.clock import START_OF_TIME_MS
from simulator.testing.virtual.threads import duration_ms

if TYPE_CHECKING:
    import assignors.confluent
    from simulator.testing.clients.confluent_producer import ConfluentProducer

_hash = lru_cache(maxsize=4_096)(murmur2)


class Cluster:
    """Brokers with Kafka's default settings, and the processes of a service.

    Time passes only while the test waits: in `advance`, in `drain`, or in a consumer of its own.

    Args:
        topics: Each topic's number of partitions.
        seed: It fixes every delay, member id and order of events.
        handler_time: The virtual seconds that a handler call takes, or a function of its first
            record that gives them. By default each call draws 1 to 20 ms.
    """

    _state_type = ClusterState

    def __init__(
        self,
        topics: Mapping[str, int],
        seed: int = 0,
        *,
        handler_time: float | Callable[[Any], float] | None = None,
    ) -> None:
        if not isinstance(topics, Mapping):
            raise TypeError(
                f"topics are names with partition counts, as {{'orders': 6}}, not {quote(topics)}"
            )
        self._state = state = self._state_type(seed)
        self._topics = state.brokers.topics
        if callable(handler_time):
            state.handler_ms = lambda record, number: duration_ms(handler_time(record))
        elif handler_time is not None:
            fixed_ms = duration_ms(handler_time)
            state.handler_ms = lambda record, number: fixed_ms
        for name, partitions in topics.items():
            self._topics.resize(name, partitions)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Free the processes that are left. Only now do their `finally` blocks run."""
        with logging_disabled():
            self._state.threads.close()

    # Clients

    def consumer(self, *topics: str, **configs: Any) -> GroupConsumer:
        """An `assignors.GroupConsumer`. On the test's own thread, its `run` returns once idle."""
        return KafkaPythonConsumer(self._state, *topics, **configs)

    def confluent_consumer(
        self, config: Mapping[str, Any], assignors: Iterable[Any] | None = None
    ) -> "assignors.confluent.GroupConsumer":
        """The same for confluent-kafka."""
        from simulator.testing.clients.confluent_consumer import ConfluentConsumer

        return ConfluentConsumer(
            self._state, {"bootstrap.servers": ADDRESS[0], **config}, assignors
        )

    def producer(self, **configs: Any) -> KafkaPythonProducer:
        """Like `KafkaProducer`, with its serializers, partitioner, futures and transactions."""
        return KafkaPythonProducer(self._state, configs)

    def confluent_producer(
        self, config: Mapping[str, Any] | None = None, partitioner: Any = None
    ) -> "ConfluentProducer":
        """Like confluent-kafka's `Producer` and `SerializingProducer`, and like ours."""
        from simulator.testing.clients.confluent_producer import ConfluentProducer

        return ConfluentProducer(self._state, config or {}, partitioner)

    # Processes and time

    def start(self, main: Callable[["Cluster"], object], name: str | None = None) -> Process:
        """Start a process that calls `main(cluster)`, which may be an `async def`.

        An error that ends it is raised where the test next waits, as in `advance` or `drain`. Names
        are `a`, `b` and so on, unless given.
        """
        if not callable(main):
            raise TypeError(f"main must be a function of the cluster, not {quote(main)}")
        if name is None:
            taken = {each.name for each in self._state.processes.values()}
            name = next(each for each in map(_letters, range(len(taken))) if each not in taken)
        return self._state.start(partial(main, self), name)

    @property
    def process(self) -> Process:
        """The process that asks. Its `name` suits an instance id or a transactional id."""
        return self._state.process

    def start_thread(self, function: Callable[[], object]) -> None:
        """In place of `threading.Thread`: a daemon thread of the process that calls this."""
        self._state.start_thread(function)

    @property
    def now(self) -> float:
        """The virtual seconds since the cluster was made."""
        return self._state.clock.now / 1_000

    def advance(self, seconds: float) -> None:
        """Let virtual time pass. Inside a process, this takes the place of `time.sleep`."""
        __tracebackhide__ = True
        self._state.advance(duration_ms(seconds))

    def drain(self) -> None:
        """Advance until every group is settled and has no lag, or raise `StuckError`."""
        __tracebackhide__ = True
        self._state.drain()

    # Topics

    def send(
        self,
        topic: str,
        value: bytes | None,
        key: bytes | None = None,
        headers: Headers = (),
        partition: int | None = None,
    ) -> ConsumerRecord:
        """Append a record at once, where Java's and kafka-python's producers would put it."""
        logs = self._topics.logs_of(topic)
        if not (isinstance(value, bytes | None) and isinstance(key, bytes | None)):
            raise TypeError("key and value must be bytes or None: for serializers, use producer()")
        if headers and not all(map(_is_header, headers)):
            raise TypeError("headers must be pairs of a name and bytes")
        if partition is not None:
            log = self._topics.log(topic, partition)
        elif key is None:
            log = self._state.chance.choice(logs)
        else:
            log = logs[_hash(key) % len(logs)]
        timestamp = START_OF_TIME_MS + self._state.clock.now
        return self._topics.append(Payload(log.partition, key, value, headers, timestamp), "test")

    def records(self, topic: str, *, read_committed: bool = True) -> list[ConsumerRecord]:
        """A topic's records, as bytes and in the order in which they were written."""
        found = [
            (log.numbers[record.offset], record)
            for log in self._topics.logs_of(topic)
            for record in log.read(range(log.start, log.end()), read_committed)
        ]
        return [record for _, record in sorted(found)]

    def committed(self, group: str) -> dict[TopicPartition, int]:
        """A group's committed offsets."""
        if (found := self._state.brokers.groups.get(group)) is None:
            return {}
        return {partition: at.offset for partition, at in sorted(found.offsets.items())}

    def create_topic(self, topic: str, partitions: int) -> None:
        if topic in self._topics.logs:
            raise ValueError(f"topic {quote(topic)} exists already")
        self._state.recording.incident("create", f"{topic} is created with {partitions} partitions")
        self._topics.resize(topic, partitions)

    def grow_topic(self, topic: str, partitions: int) -> None:
        """`partitions` is the new total."""
        self._topics.logs_of(topic)
        self._state.recording.incident("grow", f"{topic} grows to {partitions} partitions")
        self._topics.resize(topic, partitions)

    def delete_topic(self, topic: str) -> None:
        """Its commits go with it."""
        self._topics.logs_of(topic)
        self._state.recording.incident("delete", f"{topic} is deleted")
        self._topics.delete(topic)

    def truncate(self, topic: str, partition: int, offset: int) -> None:
        """Lose the records from `offset` on, as an unclean election does."""
        log = self._topics.log_with(topic, partition, offset)
        text = f"{topic}[{partition}] is cut back to offset {offset}"
        self._state.recording.incident("crash_broker", text)
        self._topics.truncate(log, offset)

    def expire(self, topic: str, partition: int, offset: int) -> None:
        """Delete the records before `offset`, as retention does."""
        log = self._topics.log_with(topic, partition, offset)
        self._state.recording.incident("delete", f"{topic}[{partition}] expires up to {offset}")
        self._topics.expire(log, offset)

    def result(self) -> Result:
        """The run so far, judged and measured as `simulator.run` does it."""
        return self._state.recording.result(self._topics.logs, self._state.seed)


def _is_header(header: object) -> bool:
    match header:
        case (str(), bytes() | None):
            return True
    return False


def _letters(number: int) -> str:
    """a to z, then aa, ab and so on."""
    before, last = divmod(number, 26)
    return (_letters(before - 1) if before else "") + chr(ord("a") + last)
