"""Our codec beside kafka-python's and Java's."""

import random

import pytest
from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor
from kafka.coordinator.assignors.range import RangePartitionAssignor
from kafka.coordinator.assignors.sticky.sticky_assignor import StickyPartitionAssignor
from kafka.protocol.consumer import JoinGroupResponse
from kafka.protocol.consumer.metadata import (
    ConsumerProtocolAssignment,
    ConsumerProtocolSubscription,
)

from assignors.protocol import codec
from assignors.protocol.wire import GarbledError
from tests.support.groups import cluster_of
from tests.support.java import run_java

NAMES = ["a", "b.c", "orders", "é", "x" * 300]


def decode_subscription(data):
    return codec.subscription_object(codec.read_subscription(data))


def generated(kind, seed):
    rng = random.Random(seed)
    topics = sorted(rng.sample(NAMES, rng.randint(0, 4)))
    entries = [(t, sorted(rng.sample(range(70_000), rng.choice([1, 1, 2, 9])))) for t in topics]
    user_data = rng.choice([None, b"", rng.randbytes(5)])
    if kind == "assignment":
        return ConsumerProtocolAssignment(rng.randrange(4), entries, user_data)
    return ConsumerProtocolSubscription(
        version=rng.randrange(4),
        topics=topics,
        user_data=user_data,
        owned_partitions=entries,
        generation_id=rng.choice([-1, 0, 2**31 - 1]),
        rack_id=rng.choice([None, "", "eu-1a"]),
    )


@pytest.fixture(params=["subscription", "assignment"])
def kind(request):
    return request.param


def decode(kind, data):
    return codec.decode_assignment(data) if kind == "assignment" else decode_subscription(data)


def encode(kind, message):
    return getattr(codec, f"encode_{kind}")(message)


def test_the_same_bytes_and_objects_as_kafka_pythons(kind):
    for seed in range(300):
        message = generated(kind, seed)
        data = message.encode()
        ours, theirs = decode(kind, data), type(message).decode(data)
        assert encode(kind, message) == encode(kind, ours) == ours.encode() == data
        assert ours == theirs and repr(ours) == repr(theirs) and list(ours) == list(theirs)
        assert ours.to_dict(meta="all") == theirs.to_dict(meta="all")


@pytest.mark.java
def test_java_reads_our_bytes_and_writes_the_same(kind):
    sent = [encode(kind, generated(kind, seed)).hex() for seed in range(300)]
    again = run_java("Recode", kind, stdin="\n".join(sent)).split()
    for ours, javas in zip(sent, again, strict=True):
        expected, found = (decode(kind, bytes.fromhex(text)) for text in (ours, javas))
        if kind == "subscription":
            expected.rack_id = expected.rack_id or None  # Java takes an empty rack for none.
        assert found == expected


def test_every_truncation_is_garbled(kind):
    for seed in range(20):
        data = generated(kind, seed).encode()
        for size in range(len(data)):
            with pytest.raises(GarbledError):
                decode(kind, data[:size])


@pytest.mark.parametrize(
    "text",
    ["ffff 00000000 ffffffff", "0000 7fffffff", "0000 fffffff0", "0000 00000001 0001 ff 00000000"],
)
def test_impossible_fields_are_garbled(kind, text):
    with pytest.raises(GarbledError):
        decode(kind, bytes.fromhex(text))


def test_a_later_version_is_read_as_the_newest():
    data = codec.write_subscription(codec.Subscription(["t"], None, {"t": [1]}, 4, "x"))
    assert codec.read_subscription(b"\0\x09" + data[2:] + b"more") == codec.read_subscription(data)


def test_what_one_assignor_changes_the_next_does_not_see():
    data = codec.write_subscription(codec.Subscription(["t"], None, {"t": [1]}))
    first = decode_subscription(data)
    first.topics.clear()
    first.owned_partitions[0].partitions.clear()
    assert decode_subscription(data).encode() == data


def test_encoders_take_whatever_kafka_python_takes():
    loose = ConsumerProtocolAssignment(0, {"t": range(2), "u": {4}}.items(), "text")
    assert codec.encode_assignment(loose) == loose.encode()
    assert codec.encode_assignment(bytearray(b"as is")) == b"as is"
    with pytest.raises(TypeError, match="neither bytes nor"):
        codec.encode_assignment({"t": [0]})


@pytest.mark.parametrize(
    "make", [RangePartitionAssignor, StickyPartitionAssignor, CooperativeStickyAssignor]
)
def test_kafka_pythons_assignors_cannot_tell_the_codecs_apart(make):
    def play(decode_subscription, encode_assignment, decode_assignment):
        assignors, sent = {}, []
        for generation, newcomer in enumerate("abc"):
            assignors[newcomer] = make()
            members = [
                JoinGroupResponse.JoinGroupResponseMember(
                    member_id=name, metadata=decode_subscription(codec.encode_subscription(given))
                )
                for name, assignor in assignors.items()
                for given in [assignor.metadata({"t"})]
            ]
            for name, given in assignors["a"].assign(cluster_of({"t": 7}), members).items():
                assignment = decode_assignment(encode_assignment(given))
                assignors[name].on_assignment(assignment, generation)
                sent.append(assignment.partitions())
        return sent

    assert play(decode_subscription, codec.encode_assignment, codec.decode_assignment) == play(
        ConsumerProtocolSubscription.decode,
        ConsumerProtocolAssignment.encode,
        ConsumerProtocolAssignment.decode,
    )
