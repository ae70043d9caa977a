"""librdkafka's producer can wait for ever for a group coordinator that has left the cluster."""

import threading

import confluent_kafka
import pytest
from confluent_kafka import KafkaError, KafkaException

from assignors.clients.confluent import writer
from assignors.confluent import GroupConsumer
from tests.support.broker import start_replicated_cluster, unique
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.java, pytest.mark.timeout(240)]


class Copier:
    """Copies a topic of one record under exactly-once."""

    def __init__(self, broker, replicas=1):
        self._where = {"bootstrap.servers": broker.bootstrap, "log_level": 0}
        self._source, self._target = (broker.create_topic(1, replicas=replicas) for _ in "ab")
        self._id = unique("copier")
        self.consumer = GroupConsumer(
            self._where | {"group.id": self._id, "auto.offset.reset": "earliest"}
        )
        self.consumer.subscribe([self._source])

    def producer(self, kind=confluent_kafka.Producer, settings=None):
        return kind(self._where | {"transactional.id": self._id} | (settings or {}))

    def send(self, value):
        producer = confluent_kafka.Producer(self._where)
        producer.produce(self._source, value)
        producer.flush()

    def copy_all(self, producer, records):
        def copy(record, out):
            out.send(self._target, record.value())

        def stop_when_committed():
            while not ended.wait(0.05):
                if any(p.committed == records for p in self.consumer.status().partitions.values()):
                    self.consumer.stop()
                    return

        ended, watcher = threading.Event(), threading.Thread(target=stop_when_committed)
        watcher.start()
        try:
            self.consumer.run(copy, "exactly-once", output=producer)
        finally:
            ended.set()
            watcher.join()

    def expect(self, values):
        with confluent_kafka.Consumer(self._where | {"group.id": "unused"}) as reader:
            reader.assign([confluent_kafka.TopicPartition(self._target, 0, 0)])
            copies = reader.consume(len(values), 60) + reader.consume(1, 0.5)
        assert [each.value() for each in copies] == values


def test_run_gives_up_on_offsets_that_are_never_answered(broker, monkeypatch):
    class Hanging(confluent_kafka.Producer):
        def send_offsets_to_transaction(self, offsets, *more):
            if offsets:
                released.wait()
            super().send_offsets_to_transaction(offsets, *more)

    released, copier = threading.Event(), Copier(broker)
    copier.send(b"one")
    with copier.consumer:
        with monkeypatch.context() as patch, pytest.raises(KafkaException, match="idle") as raised:
            patch.setattr(writer, "_OFFSETS_SECONDS", 0.5)
            copier.copy_all(copier.producer(Hanging), 1)
        assert raised.value.args[0].fatal()
        released.set()  # The call that we gave up on goes on, but must commit nothing.
        copier.copy_all(copier.producer(), 1)
    copier.expect([b"one"])


def test_a_transaction_whose_time_is_spent_is_repeated(broker):
    class LateOnce(confluent_kafka.Producer):
        def send_offsets_to_transaction(self, offsets, *more):
            if offsets and self.is_late:
                raise KafkaException(KafkaError(KafkaError._TIMED_OUT, retriable=True))
            super().send_offsets_to_transaction(offsets, *more)

        def abort_transaction(self):
            self.is_late = False
            super().abort_transaction()

        is_late = True

    copier = Copier(broker)
    copier.send(b"one")
    with copier.consumer:
        copier.copy_all(copier.producer(LateOnce), 1)
    copier.expect([b"one"])


@pytest.mark.slow
@pytest.mark.parametrize("idle_ms", [0, 10_000])
def test_exactly_once_outlasts_a_coordinator_that_leaves_between_transactions(idle_ms):
    with start_replicated_cluster() as cluster:
        copier = Copier(cluster, replicas=3)
        producer = copier.producer(settings={"connections.max.idle.ms": idle_ms})
        with copier.consumer:
            copier.send(b"one")
            copier.copy_all(producer, 1)
            cluster.coordinator().kill()
            wait_until(lambda: len(producer.list_topics(timeout=60).brokers) == 2)
            copier.send(b"two")
            try:
                copier.copy_all(producer, 2)
            except KafkaException as error:
                assert not idle_ms and "has not reached the coordinator" in str(error)
                copier.copy_all(copier.producer(), 2)
        copier.expect([b"one", b"two"])
