"""Slots, lending, and members that disagree."""

from collections import Counter
from itertools import count, permutations

from hypothesis import given
from hypothesis import strategies as st

from assignors import IdModAssignor
from tests.support.groups import Peer, cluster_of, play_rebalance

generations = count(1)


def pod(ordinal, topics=("t",), **arguments):
    name = f"app-{ordinal}"
    return Peer(name, IdModAssignor(**arguments), topics, instance_id=name)


def dynamic(name, topics=("t",), **arguments):
    return Peer(name, IdModAssignor(**arguments), topics)


def settle(topics, peers):
    """The shares after two rounds, which a third must not change."""
    cluster = cluster_of(topics)
    first, second, third = (play_rebalance(cluster, peers, next(generations)) for _ in range(3))
    assert second == third
    for member, share in first.items():
        assert all(set(numbers) <= set(second[member][t]) for t, numbers in share.items())
    return second


def of_t(partitions, peers):
    return {
        member: share.get("t", []) for member, share in settle({"t": partitions}, peers).items()
    }


def test_pods_pinned_by_ordinal():
    at_home = {"app-0": [0, 3], "app-1": [1, 4], "app-2": [2, 5]}
    for order in permutations(range(3)):
        pods = [pod(ordinal, slots=3) for ordinal in order]
        for arrived in (1, 2):
            of_t(6, pods[:arrived])
        assert of_t(6, pods) == at_home
        survivors = [peer for peer in pods if peer.id != "app-1"]
        assert of_t(6, survivors) == {"app-0": [0, 1, 3], "app-2": [2, 4, 5]}
        assert of_t(6, [*survivors, pod(1, slots=3)]) == at_home


def test_without_slots_members_rank_by_slot_then_in_javas_order():
    peers = [
        dynamic("c2"),
        pod(10),
        dynamic("c10"),
        pod(9),
        Peer("z", IdModAssignor(), instance_id="no-ordinal"),
        pod(77, slot=3),
    ]
    ranks = ["app-77", "app-9", "app-10", "z", "c10", "c2"]
    assert of_t(12, peers) == {member: [rank, rank + 6] for rank, member in enumerate(ranks)}


def test_each_topic_counts_its_own_subscribers():
    assert settle({"a": 4, "b": 3}, [pod(0, "a"), pod(1, "ab"), pod(2, "ab")]) == {
        "app-0": {"a": [0, 3]},
        "app-1": {"a": [1], "b": [0, 2]},
        "app-2": {"a": [2], "b": [1]},
    }


def test_members_without_a_slot_fill_vacant_ones_and_stay():
    owner, late, early = pod(1, slots=3), dynamic("z", slots=3), dynamic("a", slots=3)
    of_t(3, [owner, late])
    assert of_t(3, [owner, late, early]) == {"app-1": [1], "z": [0], "a": [2]}
    assert of_t(3, [owner, early])["a"] == [2]  # Although slot 0 is vacant again.


def test_a_filler_gives_way_to_the_slots_own_member():
    filler, other = dynamic("a", slots=2), pod(1, slots=2)
    assert of_t(2, [filler, other]) == {"a": [0], "app-1": [1]}
    assert of_t(2, [filler, other, pod(0, slots=2)]) == {"a": [], "app-0": [0], "app-1": [1]}


def test_of_two_members_on_one_slot_the_owner_keeps_it(caplog):
    holder, intruder = dynamic("z", slot=0, slots=2), dynamic("a", slot=0, slots=2)
    of_t(4, [holder])
    assert of_t(4, [intruder, holder]) == {"z": [0, 2], "a": [1, 3]}
    assert "slot 0 is held by 'z', so 'a' has no slot" in caplog.text


def test_two_members_on_one_slot_without_slots_are_neighbours(caplog):
    peers = [dynamic("c", slot=9), dynamic("b", slot=4), dynamic("a", slot=4)]
    assert of_t(3, peers) == {"a": [0], "b": [1], "c": [2]}
    assert "slot 4 is also that of 'a', so 'b' is ranked beside it" in caplog.text


def test_members_that_share_no_topic_can_share_a_slot(caplog):
    peers = [dynamic(f"{t}{slot}", t, slot=slot, slots=2) for t in "ab" for slot in (0, 1)]
    assert settle({"a": 2, "b": 2}, peers) == {p.id: {p.id[0]: [int(p.id[1])]} for p in peers}
    assert not caplog.text


def test_an_ordinal_out_of_range_counts_as_no_slot(caplog):
    assert of_t(4, [pod(1, slots=2), pod(7, slots=2)]) == {"app-7": [0, 2], "app-1": [1, 3]}
    assert "slot 7 is out of range for slots=2" in caplog.text


def test_when_members_disagree_the_largest_count_holds_whoever_leads(caplog):
    for order in permutations(range(3)):
        pods = [pod(0), pod(1, slots=2), pod(2, slots=3)]
        result = of_t(6, [pods[index] for index in order])
        assert result == {"app-0": [0, 3], "app-1": [1, 4], "app-2": [2, 5]}
    assert "members disagree on slots= (2, 3, None); using 3" in caplog.text


def test_a_vacant_slots_partitions_stay_put_when_another_slot_falls_vacant():
    pods = [pod(ordinal, slots=8) for ordinal in range(8)]
    del pods[6]
    before = of_t(16, pods)
    del pods[3]
    after = of_t(16, pods)
    assert all(set(before[member]) <= set(numbers) for member, numbers in after.items())


@given(
    counts=st.lists(st.integers(1, 30), min_size=1, max_size=3),
    slots=st.integers(1, 7),
    history=st.lists(st.sets(st.integers(0, 6), min_size=1), min_size=1, max_size=4),
)
def test_slots_keep_their_partitions_and_vacant_ones_are_even_and_aligned(counts, slots, history):
    topics = dict(zip("abc", counts, strict=False))
    present = {}
    for ordinals in history:
        wanted = {ordinal % slots for ordinal in ordinals}
        present = {n: present.get(n) or pod(n, tuple(topics), slots=slots) for n in sorted(wanted)}
        result = settle(topics, list(present.values()))
        owners = {}
        for topic, partitions in topics.items():
            loans = Counter(dict.fromkeys(result, 0))
            for number in range(partitions):
                (owner,) = [m for m, share in result.items() if number in share.get(topic, ())]
                assert owners.setdefault(number, owner) == owner
                if number % slots in present:
                    assert owner == f"app-{number % slots}"
                else:
                    loans[owner] += 1
            assert max(loans.values()) - min(loans.values()) <= 1
