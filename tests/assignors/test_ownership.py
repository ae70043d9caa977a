"""Claims and the hand-over, which all cooperative strategies share."""

from itertools import permutations, product
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from assignors import Assignor, IdModAssignor
from assignors.protocol.client import ReportedPartitions
from assignors.protocol.codec import by_topic
from tests.support.groups import (
    Peer,
    claiming,
    cluster_of,
    joined,
    play_rebalance,
    received,
    shares,
)


class Towards(Assignor):
    """Aims for a given plan."""

    name = "towards"

    def __init__(self, **wanted):
        self.wanted = {member: {"t": numbers} for member, numbers in wanted.items()}

    def plan(self, group):
        return self.wanted


def of_t(assignor, partitions, members):
    result = shares(assignor.assign(cluster_of({"t": partitions}), members))
    return {member: share.get("t", []) for member, share in result.items()}


def test_a_stale_owner_waits_for_the_live_owners():
    members = [
        claiming("m1", "t", {"t": [0, 1, 2]}, 2),
        claiming("m2", "t", {"t": [3, 4, 5]}, 2),
        claiming("m3", "t", {"t": [2, 5]}, 1),
    ]
    for order in permutations(members):
        result = of_t(Towards(m1=[0, 1], m2=[3, 4], m3=[2, 5]), 6, order)
        assert result == {"m1": [0, 1], "m2": [3, 4], "m3": []}


def test_a_stale_owner_does_not_evict_the_newer_one():
    members = [claiming("m1", "t", {"t": [0]}, 5), claiming("m2", "t", {"t": [0]}, 3)]
    assert of_t(Towards(m1=[0]), 1, members) == {"m1": [0], "m2": []}


def test_a_tied_partition_goes_to_nobody_for_a_rebalance():
    members = [claiming("m1", "t", {"t": [0, 1]}, 3), claiming("m2", "t", {"t": [1, 2]}, 3)]
    assert of_t(Towards(m1=[0, 1], m2=[2, 3]), 4, members) == {"m1": [0], "m2": [2, 3]}


def test_owning_a_dropped_topic_wins_nothing():
    members = [
        claiming("m3", "a", {"b": [0]}, 4),
        claiming("m1", "ab"),
        claiming("m2", "ab", {"a": [0], "b": [0]}, 5),
    ]
    assert shares(IdModAssignor().assign(cluster_of({"a": 1, "b": 1}), members))["m3"] == {}


def test_kafka_pythons_own_report_of_a_dropped_topic_holds_nothing_back():
    members = [claiming("m1", "a", {"t": [0]}, version=1, user_data=b""), claiming("m2", "t")]
    assert of_t(IdModAssignor(), 1, members) == {"m1": [], "m2": [0]}


def test_a_topic_that_the_leader_has_not_seen_stays_put_until_it_proves_gone():
    leader = IdModAssignor()
    members = [joined("m1", leader.metadata({"a"})), claiming("m2", "ab", {"b": [0, 1]}, 3)]
    cluster = cluster_of({"a": 2})
    first = leader.assign(cluster, members)
    assert shares(first)["m2"] == {"a": [1], "b": [0, 1]}
    leader.on_assignment(received(first["m1"]), 4)
    assert shares(leader.assign(cluster, members))["m2"] == {"a": [1]}


def test_two_assignors_in_one_process_keep_their_own_partitions():
    peers = [Peer("m1", IdModAssignor()), Peer("m2", IdModAssignor())]
    cluster = cluster_of({"t": 4})
    assert play_rebalance(cluster, peers, 1) == play_rebalance(cluster, peers, 2)


def test_what_a_removed_member_remembers_is_ignored():
    cluster, returning = cluster_of({"t": 4}), IdModAssignor()
    play_rebalance(cluster, [Peer("m2-before", returning)], 1)
    result = play_rebalance(cluster, [Peer("m1", IdModAssignor()), Peer("m2", returning)], 3)
    assert result == {"m1": {"t": [0, 2]}, "m2": {"t": [1, 3]}}


def test_a_possibly_lost_partition_stays_with_its_owner_until_the_next_rebalance():
    cluster, static = cluster_of({"t": 4}), IdModAssignor()
    play_rebalance(cluster, [Peer("old-id", static, instance_id="pod-0")], 1)
    peers = [Peer("new-id", static, instance_id="pod-0"), Peer("m", IdModAssignor())]
    assert play_rebalance(cluster, peers, 2) == {"new-id": {"t": [0, 1, 2, 3]}, "m": {}}
    assert play_rebalance(cluster, peers, 3) == {"new-id": {"t": [0, 2]}, "m": {}}


def test_what_is_remembered_from_an_older_generation_is_possibly_lost():
    cluster, lagging = cluster_of({"t": 2}), Peer("a", IdModAssignor())
    play_rebalance(cluster, [lagging], 1)
    current = Peer("b", IdModAssignor())
    play_rebalance(cluster_of({}), [current], 2)
    assert play_rebalance(cluster, [lagging, current], 3) == {"a": {"t": [0, 1]}, "b": {}}


class Overhearing(IdModAssignor):
    """Claims from memory, but finds its consumer when it is given an assignment."""

    rejoins = 0

    def on_assignment(self, assignment, generation):
        self.attach(self)
        super().on_assignment(assignment, generation)
        self.attach(None)

    def request_rejoin(self):
        self.rejoins += 1


@pytest.mark.parametrize("missed", list(product([False, True], repeat=3)))
def test_a_hand_over_is_finished_whoever_misses_the_first_rebalances_sync(missed):
    cluster, peers = cluster_of({"t": 6}), [Peer(name, Overhearing()) for name in "abc"]
    play_rebalance(cluster, peers[:2], 1)
    members = [joined(peer.id, peer.assignor.metadata({"t"})) for peer in peers]
    assignments = peers[0].assignor.assign(cluster, members)
    for peer, lost in zip(peers, missed, strict=True):
        if not lost:
            peer.assignor.on_assignment(received(assignments[peer.id]), 2)

    for generation in range(3, 7):
        before = sum(peer.assignor.rejoins for peer in peers)
        result = play_rebalance(cluster, peers, generation)
        if sum(peer.assignor.rejoins for peer in peers) == before:
            break
    assert result == {"a": {"t": [0, 3]}, "b": {"t": [1, 4]}, "c": {"t": [2, 5]}}


def test_a_false_generation_does_not_keep_the_group_rebalancing():
    cluster, doubted = cluster_of({"t": 2}), Overhearing()
    play_rebalance(cluster, [Peer("a", doubted)], 1)
    members = [joined("a", doubted.metadata({"t"})), claiming("b", "t", {}, 2**31 - 1)]
    doubted.on_assignment(received(doubted.assign(cluster, members)["a"]), 2)
    assert doubted.rejoins == 0


def test_whoever_inherits_half_a_hand_over_starts_the_second_rebalance():
    members = [claiming("m1", "t", {"t": [0, 1]}, 1), claiming("m2", "t")]
    asked = []
    for member, assignment in IdModAssignor().assign(cluster_of({"t": 2}), members).items():
        restarted = IdModAssignor()
        restarted.attach(SimpleNamespace(request_rejoin=lambda m=member: asked.append(m)))
        restarted.on_assignment(received(assignment), 2)
    assert asked == ["m1"]


def test_an_attached_client_supplies_owned_partitions_and_rack():
    assignor = IdModAssignor()
    assignor.attach(
        SimpleNamespace(rack="x", owned_partitions=lambda: ReportedPartitions({"t": [3]}, 7))
    )
    sent = joined("m", assignor.metadata({"t"})).metadata
    assert (sent.owned_partitions, sent.generation_id, sent.rack_id) == ([("t", [3])], 7, "x")


topic_names = st.sampled_from(["a", "b", "gone", "", None])
valid_user_data = IdModAssignor(slot=1, slots=2).metadata({"a"}).user_data
garbled = st.builds(
    lambda cut, noise: valid_user_data[:cut] + noise + valid_user_data[cut + len(noise) :],
    st.integers(0, len(valid_user_data)),
    st.binary(max_size=8),
)
wild_members = st.fixed_dictionaries(
    {
        "topics": st.lists(topic_names, max_size=4),
        "owned": st.dictionaries(topic_names, st.none() | st.lists(st.integers(-2, 6), max_size=4)),
        "generation": st.integers(-2, 3),
        "user_data": st.none() | st.binary(max_size=20) | garbled,
        "version": st.integers(0, 3),
    }
)


@given(st.lists(wild_members, min_size=1, max_size=4))
def test_no_subscription_makes_the_leader_raise_or_double_assign(described):
    counts = {"a": 4, "b": 3}
    members = [claiming(f"m{index}", **fields) for index, fields in enumerate(described)]
    result = shares(IdModAssignor().assign(cluster_of(counts), members))
    given_out = [
        (t, n) for share in result.values() for t, numbers in share.items() for n in numbers
    ]
    assert len(given_out) == len(set(given_out))
    assert all(0 <= number < counts.get(topic, 7) for topic, number in given_out)
    assert all(set(result[m.member_id]) <= set(m.metadata.topics) for m in members)


def test_a_topic_named_in_several_entries_counts_once():
    entries = [("t", [0]), ("u", [7]), ("t", [2]), ("t", None), ("t", [1])]
    assert by_topic(entries) == {"t": [0, 2, 1], "u": [7]}
    assert entries[0] == ("t", [0])
