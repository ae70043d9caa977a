"""The plug-ins in stock `KafkaConsumer`s on a real broker."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from kafka.coordinator.assignors.abstract import AbstractPartitionAssignor
from kafka.structs import MemberState

from assignors import IdModAssignor, RangeAssignor, RoundRobinAssignor
from tests.support.live import LiveGroup, PythonMember
from tests.support.waiting import wait_until

DEALT = {"a": [0, 3, 6], "b": [1, 4], "c": [2, 5]}, {"a": [0, 2, 4, 6], "c": [1, 3, 5]}


@pytest.mark.parametrize(
    ("assignor", "of_three", "of_two"),
    [
        (
            RangeAssignor,
            {"a": [0, 1, 2], "b": [3, 4], "c": [5, 6]},
            {"a": [0, 1, 2, 3], "c": [4, 5, 6]},
        ),
        (RoundRobinAssignor, *DEALT),
        (IdModAssignor, *DEALT),
    ],
)
def test_members_join_and_leave(broker, assignor, of_three, of_two):
    with LiveGroup(broker, 7) as group:
        for name in "cab":
            group.add(name, PythonMember, assignor)
        group.settle(of_three)
        group.remove("b")
        group.settle(of_two)
        assert not group.double_owners()


class Detached(AbstractPartitionAssignor):
    """Runs an assignor on another thread, where it finds no consumer and claims from memory."""

    name = "id-mod"
    assign = on_assignment = None  # Set for each instance.

    def __init__(self, inner):
        self.assign, self.on_assignment = inner.assign, inner.on_assignment
        self.supported_protocols = inner.supported_protocols
        self._metadata = inner.metadata

    def metadata(self, topics):
        with ThreadPoolExecutor() as pool:
            return pool.submit(self._metadata, topics).result()


@pytest.fixture(params=["asking the consumer", "from memory"])
def slotted(request):
    wrap = Detached if request.param == "from memory" else lambda assignor: assignor
    return lambda slot: wrap(IdModAssignor(slot=slot, slots=3))


def test_a_stale_owner_makes_no_second_owner(broker, slotted):
    with LiveGroup(broker, 6) as group:
        group.add("a", PythonMember, slotted(0))
        group.add("b", PythonMember, slotted(1))
        sleeper = group.add("c", PythonMember, slotted(2))
        at_home = {"a": [0, 3], "b": [1, 4], "c": [2, 5]}
        group.settle(at_home)

        sleeper.stall()
        group.record("c", lost=[2, 5])  # It reads nothing while it does not poll.
        group.expel("c")
        wait_until(lambda: group.holdings() == {"a": [0, 2, 3], "b": [1, 4, 5], "c": []})
        sleeper.resume()
        group.settle(at_home)
        assert not group.double_owners()


def test_a_phantom_owner_strands_nothing(broker, slotted):
    with LiveGroup(broker, 2) as group:
        sleeper = group.add("a", PythonMember, slotted(0))
        group.settle({"a": [0, 1]})
        # It owns nothing. While it stalls the join stays open, so the others arrive together.
        doorman = group.add("doorman", PythonMember, slotted(2))
        group.settle({"a": [0, 1], "doorman": []})
        # That round moves nothing, so the ledger does not show when they have seen it out.
        consumers = sleeper.consumer, doorman.consumer
        wait_until(lambda: all(c.group_metadata().state == MemberState.STABLE for c in consumers))

        doorman.stall()
        sleeper.stall()
        group.expel("a")
        group.wait_for_members(1)
        sleeper.resume()
        group.wait_for_members(2)
        group.add("b", PythonMember, slotted(1))
        group.wait_for_members(3)
        doorman.resume()
        group.settle({"a": [0], "b": [1], "doorman": []})
        assert not group.double_owners()


def test_restarted_static_members_still_make_room(broker):
    with LiveGroup(broker, 4) as group:
        group.add("old", PythonMember, IdModAssignor, group_instance_id="pod-0")
        group.settle({"old": [0, 1, 2, 3]})
        group.remove("old")
        group.add("pod-0", PythonMember, IdModAssignor, group_instance_id="pod-0")
        group.settle({"pod-0": [0, 1, 2, 3]})
        group.add("pod-1", PythonMember, IdModAssignor, group_instance_id="pod-1")
        group.settle({"pod-0": [0, 2], "pod-1": [1, 3]})
        assert not group.double_owners()


def test_a_cooperative_strategy_in_eager_consumers_strands_nothing(broker):
    with LiveGroup(broker, 4) as group:
        group.add("a", PythonMember, IdModAssignor, RangeAssignor)
        group.settle({"a": [0, 1, 2, 3]})
        group.add("b", PythonMember, IdModAssignor, RangeAssignor)
        group.settle({"a": [0, 2], "b": [1, 3]})
        assert not group.double_owners()


def test_one_instance_serves_two_consumers(broker):
    shared = IdModAssignor()
    with LiveGroup(broker, 6) as group:
        group.add("a", PythonMember, shared)
        group.add("b", PythonMember, shared)
        group.settle({"a": [0, 2, 4], "b": [1, 3, 5]})
        group.add("c", PythonMember, shared)
        group.settle({"a": [0, 3], "b": [1, 4], "c": [2, 5]})
        assert not group.double_owners()
