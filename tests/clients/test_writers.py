"""Each client's writer alone, on a real broker."""

import json
import threading
from contextlib import ExitStack, suppress

import confluent_kafka
import pytest
from confluent_kafka import KafkaException, SerializingProducer
from kafka import KafkaProducer, TopicPartition, errors
from kafka.serializer import JsonSerializer
from kafka.structs import OffsetAndMetadata

from assignors import IdModPartitioner, confluent
from assignors.clients.confluent.writer import ConfluentWriter
from assignors.clients.kafka_python.writer import KafkaPythonWriter
from assignors.runtime.writer import GroupIdentity, TransactionAbortedError
from tests.support.broker import unique
from tests.support.proxy import Proxy
from tests.support.waiting import wait_until

CLIENT_ERRORS = (errors.KafkaError, KafkaException)


@pytest.fixture
def new_writer(broker, client):
    """Takes settings in kafka-python's spelling."""

    def make(json_values=False, partitioner=None, through=broker, **settings):
        if client == "kafka-python":
            settings |= {"value_serializer": JsonSerializer()} if json_values else {}
            settings |= {"partitioner": partitioner} if partitioner else {}
            producer = KafkaProducer(bootstrap_servers=through.bootstrap, **settings)
            stack.callback(producer.close, 1)
            return KafkaPythonWriter(producer)
        config = {name.replace("_", "."): value for name, value in settings.items()}
        config |= {"bootstrap.servers": through.bootstrap, "log_level": 0}
        if partitioner:
            return ConfluentWriter(confluent.Producer(config, partitioner))
        if json_values:
            config["value.serializer"] = lambda value, context: json.dumps(value)
        kind = SerializingProducer if json_values else confluent_kafka.Producer
        return ConfluentWriter(kind(config))

    with ExitStack() as stack:
        yield make


@pytest.fixture
def writer(new_writer):
    made = new_writer(transactional_id=unique("id"))
    made.init_transactions()
    return made


def unexpected(index, error):
    raise AssertionError(error)


def send(writer, topic, value, key=None, headers=None, partition=None, failures=None):
    message, size = writer.prepare(topic, value, key, headers, partition)
    on_failure = unexpected if failures is None else lambda _, e: failures.append((value, e))
    writer.send([message], on_failure)
    return size


def contents(broker, topic, partitions=1):
    """The committed messages."""
    settings = {"bootstrap.servers": broker.bootstrap, "group.id": "unused"}
    settings |= {"enable.partition.eof": True, "enable.auto.commit": False, "fetch.wait.max.ms": 10}
    with confluent_kafka.Consumer(settings) as consumer:
        consumer.assign([confluent_kafka.TopicPartition(topic, n, 0) for n in range(partitions)])
        messages, ended = [], set()
        while len(ended) < partitions:
            message = consumer.poll(60)
            ended.add(message.partition()) if message.error() else messages.append(message)
        return messages


def expect(broker, topic, values):
    """A transaction's markers follow its commit by a moment."""
    wait_until(lambda: len(contents(broker, topic)) >= len(values))
    assert [message.value() for message in contents(broker, topic)] == values


def committed(broker, group):
    with broker.admin() as admin:
        return admin.list_group_offsets(group)[group]


def no_member():
    return GroupIdentity(unique("group"), -1, "", None)


def test_serializers_run_when_a_message_is_prepared_but_not_for_a_dead_letter(broker, new_writer):
    topic, writer, value = broker.create_topic(1), new_writer(json_values=True), {"n": 1}
    assert not writer.transactional
    message, size = writer.prepare(topic, value, b"k", {"h": b"12"}, None)
    value["n"] = 2
    writer.send([message], unexpected)
    writer.send([writer.prepare_bytes(topic, b"\xff", None, [("why", b"x")])[0]], unexpected)
    writer.send([writer.prepare_bytes(topic, None, None, [("empty", None)])[0]], unexpected)
    writer.flush()
    first, dead, empty = contents(broker, topic)
    assert (first.key(), json.loads(first.value())) == (b"k", {"n": 1})
    assert (first.headers(), size) == ([("h", b"12")], 4 + len(first.value()))
    assert (dead.value(), dead.headers(), empty.value()) == (b"\xff", [("why", b"x")], None)


def test_a_value_that_cannot_be_sent_fails_in_the_handler(new_writer):
    with pytest.raises(TypeError, match="the value is a dict"):
        new_writer().prepare("orders", {}, None, None, None)


def test_our_partitioner_places_outputs_and_never_sees_a_dead_letter(broker, new_writer):
    topic, failures = broker.create_topic(4), []
    writer = new_writer(partitioner=IdModPartitioner(source="key"), enable_idempotence=True)
    send(writer, topic, b"by id", b"7")
    send(writer, topic, b"named", b"7", partition=1)
    send(writer, topic, b"no id", b"seven", failures=failures)
    writer.send([writer.prepare_bytes(topic, b"dead", b"seven", [])[0]], unexpected)
    writer.flush()
    places = {each.value(): each.partition() for each in contents(broker, topic, 4)}
    assert places == {b"by id": 3, b"named": 1, b"dead": places[b"dead"]}
    assert [value for value, _ in failures] == [b"no id"]


def test_more_than_the_queue_holds_is_sent_in_order(broker, client, new_writer):
    small = {"queue_buffering_max_messages": 10} if client == "confluent" else {}
    topic, writer = broker.create_topic(1), new_writer(enable_idempotence=True, **small)
    values = [b"%d" % number for number in range(200)]
    for value in values:
        send(writer, topic, value, b"key")
    writer.flush()
    expect(broker, topic, values)


@pytest.mark.parametrize(
    ("settings", "reason"),
    [({"acks": 0}, "can be lost"), ({"acks": 1}, "can be lost"), ({}, "can reorder")],
)
def test_an_unsafe_producer_is_refused(new_writer, settings, reason):
    with pytest.raises(ValueError, match=reason):
        new_writer(partitioner=IdModPartitioner(), enable_idempotence=False, **settings)


@pytest.mark.parametrize("client", ["confluent"])
def test_a_producer_that_hides_acks_0_is_refused_by_the_first_flush(broker, new_writer):
    writer = new_writer(acks=0)
    send(writer, broker.create_topic(1), b"v")
    with pytest.raises(ValueError, match="acks=0"):
        writer.flush()


def test_a_message_that_is_too_large_fails_alone(broker, new_writer):
    topic, writer, failures = broker.create_topic(1), new_writer(), []
    for value in (b"a", bytes(2**21), b"b"):
        send(writer, topic, value, failures=failures)
    writer.flush()
    assert [len(value) for value, _ in failures] == [2**21]
    expect(broker, topic, [b"a", b"b"])


def test_a_transaction_commits_outputs_and_offsets_or_neither(broker, writer):
    topic, identity = broker.create_topic(1), no_member()
    source = TopicPartition(topic, 0)
    assert writer.transactional
    writer.init_transactions()
    writer.abort()
    writer.begin()
    send(writer, topic, b"aborted")
    writer.flush()
    send(writer, topic, b"unsent", failures=(failures := []))
    writer.abort()
    assert all(isinstance(error, TransactionAbortedError) for _, error in failures)
    for value, offsets in [(b"a", {source: OffsetAndMetadata(7, "gaps", 0)}), (b"b", {})]:
        writer.begin()
        send(writer, topic, value)
        writer.commit(offsets, identity)
    expect(broker, topic, [b"a", b"b"])
    offset, metadata, epoch = wait_until(lambda: committed(broker, identity.group_id))[source]
    assert (offset, metadata.removesuffix("\0"), epoch) == (
        7,
        "gaps",
        0,
    )  # confluent-kafka adds it.


def send_with_one_bad(writer, topic, count=300):
    """A compacted topic refuses a whole batch for one message without a key. Returns the blamed."""
    failures = []
    for number in range(count):
        send(writer, topic, b"%d" % number, None if number == 5 else b"k", failures=failures)
    writer.flush()
    return [value for value, error in failures if not isinstance(error, TransactionAbortedError)]


@pytest.mark.timeout(60)
@pytest.mark.parametrize("before", ["send", "offsets", "commit", "abort"])
def test_each_step_of_a_transaction_outlasts_a_coordinator_that_is_gone(broker, new_writer, before):
    topic, identity = broker.create_topic(1), no_member()
    offsets = {TopicPartition(topic, 0): OffsetAndMetadata(1, "", -1)}

    def reach(step):
        if step == before:
            proxy.accept_and_close()
            proxy.sever()
            healing.start()

    with Proxy(broker) as proxy:
        healing = threading.Timer(0.5, proxy.heal)
        writer = new_writer(through=proxy, transactional_id=unique("id"))
        writer.init_transactions()
        writer.begin()
        send(writer, topic, b"aborted")
        writer.flush()
        reach("abort")
        writer.abort()
        writer.begin()
        reach("send")
        send(writer, topic, b"first")
        writer.flush()
        reach("commit")
        writer.commit({}, identity)
        writer.begin()
        send(writer, topic, b"second")
        writer.flush()
        reach("offsets")
        writer.commit(offsets, identity)
        healing.join()
    expect(broker, topic, [b"first", b"second"])
    wait_until(lambda: committed(broker, identity.group_id).keys() == offsets.keys())


def test_a_message_that_the_broker_refuses_fails_alone(broker, new_writer):
    topic = broker.create_topic(1, configs={"cleanup.policy": "compact"})
    assert send_with_one_bad(new_writer(enable_idempotence=True), topic) == [b"5"]
    written = sorted(int(message.value()) for message in contents(broker, topic))
    assert written == [number for number in range(300) if number != 5]


def test_in_a_transaction_too_only_the_refused_message_is_blamed(broker, writer):
    """librdkafka loses one more transaction to the gap that a refusal leaves in its sequence."""
    topic, blamed = broker.create_topic(1, configs={"cleanup.policy": "compact"}), []
    for _ in range(7):
        writer.begin()
        blamed += send_with_one_bad(writer, topic, count=5 if blamed else 300)
        with suppress(TransactionAbortedError):
            writer.commit({}, no_member())
            break
        writer.abort()
    assert blamed == [b"5"]
    expect(broker, topic, [b"0", b"1", b"2", b"3", b"4"])


def test_metadata_that_is_too_large_aborts_and_leaves_no_offset_behind(broker, writer):
    topic, identity = broker.create_topic(2), no_member()
    one, other = TopicPartition(topic, 0), TopicPartition(topic, 1)
    writer.begin()
    with pytest.raises(TransactionAbortedError) as raised:
        writer.commit({one: OffsetAndMetadata(9, "x" * 5000, -1)}, identity)
    assert isinstance(raised.value.__cause__, errors.OffsetMetadataTooLargeError)
    writer.abort()
    writer.begin()
    writer.commit({other: OffsetAndMetadata(1, "", -1)}, identity)
    assert [*wait_until(lambda: committed(broker, identity.group_id))] == [other]


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_only_a_current_member_commits(broker, writer, protocol):
    if protocol == "consumer" and not broker.is_at_least("4.0"):
        pytest.skip("the consumer protocol needs Kafka 4.0")
    topic, group = broker.create_topic(2), unique("group")
    one, other = TopicPartition(topic, 0), TopicPartition(topic, 1)
    settings = {"bootstrap.servers": broker.bootstrap, "group.id": group}
    with confluent_kafka.Consumer(
        settings | {"group.protocol": protocol, "enable.auto.commit": False}
    ) as member:
        member.subscribe([topic])
        wait_until(lambda: (member.poll(0.05), member.assignment())[1])
        generation = int.from_bytes(member.consumer_group_metadata()[7:11], "little")
        current = GroupIdentity(group, generation, member.memberid(), None)
        for stale in (current._replace(generation=99), current._replace(member_id="gone")):
            writer.begin()
            send(writer, topic, b"stale", partition=0)
            with pytest.raises(TransactionAbortedError):
                writer.commit({one: OffsetAndMetadata(5, "", -1)}, stale)
            writer.abort()
        writer.begin()
        send(writer, topic, b"current", partition=0)
        writer.commit({other: OffsetAndMetadata(1, "", -1)}, current)
    expect(broker, topic, [b"current"])
    assert [*wait_until(lambda: committed(broker, group))] == [other]


@pytest.mark.parametrize("sends_again", [False, True])
def test_a_fenced_producer_can_do_no_more_and_blames_no_record(broker, new_writer, sends_again):
    topic, name, failures = broker.create_topic(1), unique("id"), []
    zombie, successor = new_writer(transactional_id=name), new_writer(transactional_id=name)
    zombie.init_transactions()
    zombie.begin()
    send(zombie, topic, b"zombie")
    zombie.flush()
    successor.init_transactions()
    with pytest.raises(CLIENT_ERRORS, match=r"(?i)fenced"):
        with suppress(TransactionAbortedError):
            if sends_again:
                send(zombie, topic, b"late", failures=failures)
            zombie.commit({}, no_member())
        zombie.abort()
    assert all(isinstance(error, TransactionAbortedError) for _, error in failures)
    successor.begin()
    send(successor, topic, b"successor")
    successor.commit({}, no_member())
    expect(broker, topic, [b"successor"])
