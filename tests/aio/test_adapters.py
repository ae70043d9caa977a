"""The adapters against aiokafka's own wire types, without a broker."""

import pytest
from aiokafka.coordinator.protocol import ConsumerProtocol
from kafka.coordinator.assignors.range import RangePartitionAssignor
from kafka.protocol.consumer.metadata import ConsumerProtocolSubscription

from assignors import (
    CooperativeStickyAssignor,
    IdModAssignor,
    IdModPartitioner,
    KeyPartitioner,
    PartitionerError,
    RangeAssignor,
    ReservedPartitioner,
    RoundRobinAssignor,
    StickyAssignor,
)
from assignors.aio import AIOAssignor, AIOPartitioner
from tests.support.groups import Peer, cluster_of, play_rebalance

CLUSTER = cluster_of({"t": 6, "u": 5})


def play_aio_round(adapters, topics=("t",), intruders=None):
    members = {
        member: ConsumerProtocol.METADATA.decode(adapter.metadata(topics))
        for member, adapter in adapters.items()
    }
    assigned = next(iter(adapters.values())).assign(CLUSTER, members | (intruders or {}))
    decoded = {member: ConsumerProtocol.ASSIGNMENT.decode(raw) for member, raw in assigned.items()}
    for member, adapter in adapters.items():
        adapter.on_assignment(decoded[member])
    return {member: dict(given.assignment) for member, given in decoded.items()}


@pytest.mark.parametrize("kind", [RangeAssignor, RoundRobinAssignor, StickyAssignor, IdModAssignor])
def test_plans_equal_those_under_kafka_python(kind):
    topics = ("t", "u", "missing")
    expected = play_rebalance(CLUSTER, [Peer(name, kind(), topics) for name in "cab"], 1)
    assert play_aio_round({name: AIOAssignor(kind) for name in "cab"}, topics) == expected


def test_sticky_memory_is_each_consumers_own():
    adapters = {name: AIOAssignor(StickyAssignor) for name in "bc"}
    before = play_aio_round(adapters)
    after = play_aio_round({"a": AIOAssignor(StickyAssignor)} | adapters)
    assert [len(share["t"]) for share in after.values()] == [2, 2, 2]
    assert all(set(after[name]["t"]) < set(before[name]["t"]) for name in "bc")


def test_a_cooperative_strategy_moves_everything_in_one_round_under_its_own_name():
    adapters = {"a": AIOAssignor(IdModAssignor(slot=1, slots=2))}
    assert play_aio_round(adapters) == {"a": {"t": [0, 1, 2, 3, 4, 5]}}
    adapters["b"] = AIOAssignor(IdModAssignor(slot=0, slots=2))
    assert play_aio_round(adapters) == {"a": {"t": [1, 3, 5]}, "b": {"t": [0, 2, 4]}}
    assert adapters["a"].name == "id-mod-eager"


@pytest.mark.parametrize("kind", [StickyAssignor, IdModAssignor])
@pytest.mark.parametrize("user_data", [None, b"\xff" * 9])
def test_bad_user_data_does_not_break_the_leader(kind, user_data):
    intruder = {"b": ConsumerProtocol.METADATA(99, ["t", "t"], user_data)}
    shares = play_aio_round({"a": AIOAssignor(kind)}, intruders=intruder)
    assert [len(share["t"]) for share in shares.values()] == [3, 3]


def test_rack_reaches_a_leader_that_can_read_it():
    sent = AIOAssignor(RangeAssignor(rack="eu-1a")).metadata({"t"})
    assert ConsumerProtocolSubscription.decode(sent).rack_id == "eu-1a"


def test_keys_ignore_the_order_and_the_leaders_of_partitions():
    assert AIOPartitioner(KeyPartitioner())(b"order-1", [5, 3, 1, 0, 2, 4], [0]) == 4
    assert AIOPartitioner(KeyPartitioner(partitions=4))(b"order-1", range(6), []) == 2


def test_unkeyed_records_avoid_reserved_and_leaderless_partitions():
    partitioner = AIOPartitioner(ReservedPartitioner("audit"))
    assert {partitioner(None, range(4), [1, 2, 3]) for _ in range(200)} == {1, 2}
    with pytest.raises(PartitionerError, match="the topic has 1"):
        partitioner(b"k", [0], [0])


def test_an_id_in_the_key():
    partitioner = AIOPartitioner(IdModPartitioner(source="key"))
    assert [partitioner(key, [2, 0, 1], [0]) for key in (b"7", b"-1", b"9" * 30)] == [1, 2, 0]
    for key in (None, b"seven"):
        with pytest.raises(PartitionerError, match="key of a message"):
            partitioner(key, [0], [0])


def test_what_aiokafka_cannot_run_is_refused_at_once():
    with pytest.raises(TypeError, match="only the key"):
        AIOPartitioner(IdModPartitioner())
    with pytest.raises(ValueError, match="use StickyAssignor"):
        AIOAssignor(CooperativeStickyAssignor)
    with pytest.raises(TypeError, match="expected an assignor"):
        AIOAssignor(RangePartitionAssignor)
