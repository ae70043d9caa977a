"""A leader's work, from bytes to bytes."""

from contextlib import nullcontext

import pytest
from kafka.coordinator.assignors.abstract import RebalanceProtocol
from kafka.coordinator.assignors.range import RangePartitionAssignor
from kafka.protocol.consumer.metadata import ConsumerProtocolAssignment

import assignors
from assignors.protocol import codec
from assignors.protocol.codec import Subscription
from assignors.protocol.leader import InvalidAssignmentError, JoinedGroup, assign_group
from tests.support.groups import cluster_of, joined

CLUSTER = cluster_of({"t": 4, "u": 2})
OURS = ["Range", "RoundRobin", "Sticky", "CooperativeSticky", "IdMod", "Weighted", "Copartitioned"]


def group_of(**subscriptions):
    return JoinedGroup(
        (name, None, sent if isinstance(sent, bytes) else codec.write_subscription(sent))
        for name, sent in subscriptions.items()
    )


def partitions(encoded):
    return {name: codec.read_assignment(data).assigned_partitions for name, data in encoded.items()}


def returning(result):
    class Fixed(RangePartitionAssignor):
        def assign(self, cluster, members):
            return result

    return Fixed()


def giving(**numbers):
    return returning(
        {m: ConsumerProtocolAssignment(0, [("t", n)], b"") for m, n in numbers.items()}
    )


@pytest.mark.parametrize("name", OURS)
def test_our_assignors_send_what_they_would_under_kafka_python(name, caplog):
    make = getattr(assignors, f"{name}Assignor")
    sent = {
        "a": Subscription(["t", "u"], None, {"t": [3, 0, 1, 2], "u": []}, 4),
        "b": Subscription(["t", "u", "gone"], version=1),
        "c": Subscription(["u"], None, {"u": [1]}, 4),
    }
    members = [joined(name, codec.subscription_object(each)) for name, each in sent.items()]
    expected = {name: given.encode() for name, given in make().assign(CLUSTER, members).items()}
    assert assign_group(make(), CLUSTER, group := group_of(**sent)) == expected
    assert group.topics == {"t", "u", "gone"}
    assert not caplog.records


def test_a_subclass_that_overrides_assign_is_called():
    class Deaf(assignors.RangeAssignor):
        def assign(self, cluster, members):
            return super().assign(cluster, members[1:])

    group = group_of(a=Subscription(["u"]), b=Subscription(["u"]))
    assert partitions(assign_group(Deaf(), CLUSTER, group)) == {"a": {}, "b": {"u": [0, 1]}}


@pytest.mark.parametrize("make", [RangePartitionAssignor, assignors.CooperativeStickyAssignor])
def test_a_garbled_member_gets_nothing_and_harms_nobody(make, caplog):
    group = group_of(a=b"\0\1\xff", b=Subscription(["u"]))
    assert partitions(assign_group(make(), CLUSTER, group)) == {"a": {}, "b": {"u": [0, 1]}}
    assert "'a' gets nothing" in caplog.text


@pytest.mark.parametrize(
    ("assignor", "message"),
    [
        (giving(a=[0, 1], b=[1, 2, 3]), "gave t-1 to both 'a' and 'b'"),
        (returning({"a": b"\0"}), "unreadable assignment"),
        (returning(None), "not a mapping"),
    ],
)
def test_a_result_that_would_harm_the_group_is_refused(assignor, message):
    with pytest.raises(InvalidAssignmentError, match=message):
        assign_group(assignor, CLUSTER, group_of(a=Subscription(["t"]), b=Subscription(["t"])))


def test_an_unread_partition_is_named_unless_it_is_being_handed_over(caplog):
    assign_group(giving(a=[0, 0, 1]), CLUSTER, group_of(a=Subscription(["t"], None, {"t": [2]})))
    assert not caplog.records
    assign_group(giving(a=[0, 1]), CLUSTER, group_of(a=Subscription(["t"])))
    assert "gives nobody t-2, t-3" in caplog.text


@pytest.mark.parametrize(("generation", "refused"), [(4, True), (3, False)])
def test_a_cooperative_assignor_must_wait_for_an_owner_to_revoke(generation, refused):
    hasty = giving(a=[0, 1], b=[2, 3])
    hasty.supported_protocols = lambda: [RebalanceProtocol.COOPERATIVE]
    group = group_of(
        a=Subscription(["t"], None, {"t": [0, 1, 2]}, generation),
        b=Subscription(["t"], None, {"t": [3]}, 4),
    )
    with pytest.raises(InvalidAssignmentError, match="t-2 to 'b'") if refused else nullcontext():
        assign_group(hasty, CLUSTER, group)
