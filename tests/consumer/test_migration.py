"""The steps of docs/guides/migrating.md, on a live group."""

import pytest
from kafka import KafkaConsumer
from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor as Theirs
from kafka.errors import InconsistentGroupProtocolError

from assignors import CooperativeStickyAssignor, IdModAssignor, RangeAssignor
from tests.consumer.support import Listener

BRIDGE = [CooperativeStickyAssignor, RangeAssignor]


def deploy(rig, members, **settings):
    """Replace each member in turn while records flow. Returns the protocol after each."""
    protocols = []
    for _ in list(members):
        rig.send(2)
        rig.read_everything(*members)
        rig.send(2)
        members.pop(0).close()
        members.append(rig.member(**settings))
        rig.settle(*members)
        protocols.append(rig.describe()["protocol_data"])
    return protocols


def assert_each_record_was_read_once(rig, members):
    rig.read_everything(*members)
    assert rig.all_read() == sorted(rig.sent)


def test_an_eager_group_moves_in_two_deploys_and_back(rig):
    members = [rig.member(KafkaConsumer), rig.member(KafkaConsumer)]
    rig.settle(*members)
    bridge = {"partition_assignment_strategy": BRIDGE}
    assert deploy(rig, members, **bridge) == ["range", "cooperative-sticky"]
    assert deploy(rig, members) == ["cooperative-sticky"] * 2

    listener = Listener()
    for member in members:
        member.subscribe([rig.topic], listener=listener)
    members.append(rig.member())
    rig.settle(*members)
    assert [len(gone) for event, gone in listener.calls if event == "revoked"] == [1]

    assert deploy(rig, members, **bridge) == ["cooperative-sticky"] * 3
    assert deploy(rig, members, partition_assignment_strategy=[RangeAssignor]) == ["range"] * 3
    assert_each_record_was_read_once(rig, members)


def test_skipping_the_first_deploy_is_refused_and_disturbs_nobody(rig):
    old = rig.member(KafkaConsumer)
    rig.settle(old)
    with pytest.raises(InconsistentGroupProtocolError, match=r"two deploys.*then 'range'"):
        rig.poll_until(lambda: False, rig.member())
    assert rig.state() == "Stable"


def test_a_group_on_kafka_pythons_cooperative_sticky_moves_in_one_deploy(rig):
    members = [rig.member(KafkaConsumer, partition_assignment_strategy=[Theirs]) for _ in "ab"]
    rig.settle(*members)
    assert deploy(rig, members) == ["cooperative-sticky"] * 2
    assert_each_record_was_read_once(rig, members)


def test_one_cooperative_strategy_gives_way_to_another(rig):
    members = [rig.member(), rig.member()]
    rig.settle(*members)
    both = [IdModAssignor, CooperativeStickyAssignor]
    assert deploy(rig, members, partition_assignment_strategy=both) == [
        "cooperative-sticky",
        "id-mod",
    ]
    assert deploy(rig, members, partition_assignment_strategy=both[:1]) == ["id-mod"] * 2
    assert_each_record_was_read_once(rig, members)
