"""How `GroupConsumer` takes, keeps and gives up partitions."""

import re
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from kafka import AsyncConsumerRebalanceListener, KafkaConsumer, TopicPartition, errors

from assignors import CooperativeStickyAssignor, GroupConsumer, RangeAssignor
from assignors.internals import coordinator
from tests.consumer.support import Listener, generation, joining, place
from tests.support.waiting import wait_until

either_mode = pytest.mark.parametrize("strategy", [CooperativeStickyAssignor, RangeAssignor])


class Spy(CooperativeStickyAssignor):
    def __init__(self):
        super().__init__()
        self.sent = []

    def metadata(self, topics):
        self.sent.append(subscription := super().metadata(topics))
        return subscription


@pytest.fixture
def mid_round(rig):
    """A member that has read three records a partition since its round began, and the others."""
    member, idle = rig.member(), rig.member()
    rig.settle(member, idle)
    newcomers = [rig.open_round(member), rig.member()]
    # With four members in this very round, it takes a partition from the one under test.
    rig.poll_until(lambda: len(rig.describe()["members"]) == 4, *newcomers)
    rig.send(3, member.assignment())
    rig.read_everything(member)
    assert joining(member)
    return member, [idle, *newcomers]


def while_polling(rig, others, action):
    """The result of `action`, which blocks until `others` have polled."""
    with ThreadPoolExecutor(1) as thread:
        outcome = thread.submit(action)
        rig.poll_until(outcome.done, *others)
        return outcome.result()


def test_it_is_a_kafka_consumer_that_defaults_to_cooperative_sticky(rig):
    member = rig.member()
    rig.settle(member)
    assert isinstance(member, KafkaConsumer)
    assert rig.describe()["protocol_data"] == "cooperative-sticky"
    with pytest.raises(errors.KafkaConfigurationError, match="grup_id"):
        GroupConsumer(grup_id="typo")


@either_mode
def test_polls_that_never_wait_join_and_hand_over(rig, strategy):
    first = rig.member(partition_assignment_strategy=[strategy])
    rig.send(2)
    rig.poll_until(lambda: len(rig.read[first]) == 8, first, timeout_ms=0)
    second = rig.member(partition_assignment_strategy=[strategy])
    rig.poll_until(lambda: len(second.assignment()) == 2, first, second, timeout_ms=0)
    rig.send(2)
    rig.poll_until(lambda: len(rig.all_read()) >= 16, first, second, timeout_ms=0)
    assert rig.all_read() == sorted(rig.sent)


def test_heartbeats_resume_when_a_round_ends_between_polls(rig):
    member, other = rig.member(session_timeout_ms=5000), rig.member()
    rig.settle(member, other)
    newcomer = rig.open_round(member)
    identity = member.group_metadata().member_id
    rig.poll_until(lambda: not joining(member), other, newcomer)
    past_the_session = time.monotonic() + 5.5
    rig.poll_until(lambda: time.monotonic() > past_the_session, other, newcomer)
    rig.settle(member, other, newcomer)
    assert member.group_metadata().member_id == identity


def test_heartbeats_are_brisk_for_a_while_after_a_round(rig, monkeypatch):
    rare = {"heartbeat_interval_ms": 200_000, "session_timeout_ms": 600_000}
    monkeypatch.setattr(coordinator, "_ALERT_SECONDS", 0.5)
    member = rig.member(**rare)
    rig.settle(member)
    wait_until(lambda: member._coordinator.time_to_next_heartbeat() > 100)

    monkeypatch.undo()
    first, second = (rig.member(group_id=f"{rig.group}-2", **rare) for _ in range(2))
    rig.settle(first)
    rig.settle(first, second)


def test_what_was_read_during_a_round_is_committed_before_the_hand_over(rig, mid_round):
    member, others = mid_round
    rig.settle(member, *others)
    assert len(member.assignment()) == 1
    rig.send()
    rig.read_everything(member, *others)
    assert rig.all_read() == sorted(rig.sent)


@pytest.mark.parametrize("action", ["commit", "close", "unsubscribe"])
def test_a_blocking_call_during_a_round_sees_it_out_and_commits(rig, mid_round, action):
    member, others = mid_round
    held = member.assignment()
    while_polling(rig, others, getattr(member, action))
    assert [rig.committed()[partition] for partition in held] == [3, 3]


def test_commit_async_during_a_round_lands_after_it(rig, mid_round):
    member, others = mid_round
    held = member.assignment()
    future = member.commit_async()
    rig.poll_until(lambda: future.is_done, *others)
    assert future.succeeded()
    assert [rig.committed()[partition] for partition in held] == [3, 3]


def test_a_commit_during_a_round_keeps_to_its_timeout(rig, mid_round):
    with pytest.raises(errors.KafkaTimeoutError):
        mid_round[0].commit(timeout_ms=50)


def test_a_topic_dropped_during_a_round_stops_at_once_and_is_committed(rig, mid_round):
    member, others = mid_round
    elsewhere = rig.broker.create_topic(1)
    member.subscribe([elsewhere])
    late = rig.send(2, member.assignment())
    for _ in range(5):
        rig.poll(member, 50)
    rig.settle(member, *others, partitions=[*rig.partitions, TopicPartition(elsewhere, 0)])
    rig.read_everything(member, *others)
    assert rig.all_read() == sorted(rig.sent)
    assert not set(late) & set(rig.read[member])


def test_the_iterator_commits_only_what_it_has_yielded(rig):
    rig.send(10)
    with rig.member() as member:
        taken = [place(next(member)) for _ in range(15)]
    successor = rig.member()
    rig.poll_until(lambda: len(rig.read[successor]) >= 25, successor)
    assert sorted(taken + rig.read[successor]) == sorted(rig.sent)


def test_without_auto_commit_poll_commits_nothing(rig):
    member = rig.member(enable_auto_commit=False)
    rig.send()
    rig.read_everything(member)
    rig.settle(member, rig.member(enable_auto_commit=False))
    member.close()
    assert rig.committed() == {}


def test_the_assignor_learns_of_the_rack_and_of_a_loss(rig):
    spy, listener = Spy(), Listener()
    member = rig.member(client_rack="eu-1a", partition_assignment_strategy=[spy], listener=listener)
    rig.settle(member)
    rig.send()
    rig.read_everything(member)
    spy.sent.clear()
    rig.expel(member)
    rig.poll_until(lambda: len(listener.calls) == 3, member)

    everything = set(rig.partitions)
    assert listener.calls == [(event, everything) for event in ("assigned", "lost", "assigned")]
    assert {(each.rack_id, len(each.owned_partitions)) for each in spy.sent} == {("eu-1a", 0)}
    assert rig.committed() == {}


def test_a_loss_during_a_round_drops_the_partitions(rig):
    listener = Listener()
    member, idle = rig.member(listener=listener), rig.member()
    rig.settle(member, idle)
    held = member.assignment()
    newcomer = rig.open_round(member)
    rig.expel(member)
    rig.poll_until(lambda: ("lost", held) in listener.calls, member)
    assert member.assignment() == set()
    rig.settle(member, idle, newcomer)


def test_nothing_is_delivered_once_the_session_may_have_ended(rig):
    """As in a process that was frozen, and has not yet heard that it is out."""
    member = rig.member(session_timeout_ms=3000)
    rig.send()
    rig.read_everything(member)
    member._coordinator._disable_heartbeat()
    wait_until(lambda: rig.state() == "Empty")
    late = rig.send()
    for _ in range(5):
        rig.poll(member, 100)
    assert not set(late) & set(rig.read[member])


def test_a_fenced_static_member_stops_with_an_error(rig):
    first = rig.member(group_instance_id="pod-0")
    rig.settle(first)
    rig.settle(rig.member(group_instance_id="pod-0"))
    with pytest.raises(errors.FencedInstanceIdError):
        rig.poll_until(lambda: False, first)


@either_mode
def test_a_listener_sees_its_partitions_before_they_go(rig, strategy):
    positions = {}

    def note(event, partitions):
        if event == "revoked":
            positions.update({partition: member.position(partition) for partition in partitions})

    settings = {"partition_assignment_strategy": [strategy]}
    member = rig.member(listener=Listener(note), **settings)
    rig.send(2)
    rig.read_everything(member)
    newcomer = rig.member(**settings)
    rig.settle(member, newcomer)
    assert [positions[partition] for partition in newcomer.assignment()] == [2, 2]


def test_a_listener_that_raises_does_not_undo_the_hand_over(rig):
    def fail_once(event, partitions):
        if event == "revoked" and len(partitions) == 2 and len(listener.calls) == 2:
            raise ZeroDivisionError

    member = rig.member(listener=(listener := Listener(fail_once)))
    rig.settle(member)
    newcomer = rig.member()
    with pytest.raises(errors.KafkaError) as raised:
        rig.settle(member, newcomer)
    assert isinstance(raised.value.__cause__, ZeroDivisionError)
    rig.settle(member, newcomer)


def test_an_interrupted_hand_over_is_made_good(rig):
    def interrupt_once(event, partitions):
        if len(listener.calls) == 2:
            raise KeyboardInterrupt

    member = rig.member(listener=(listener := Listener(interrupt_once)))
    rig.settle(member)
    newcomer = rig.member()
    with pytest.raises(KeyboardInterrupt):
        rig.poll_until(lambda: False, member, newcomer)
    rig.settle(member, newcomer)


def test_an_async_listener_is_awaited(rig):
    calls = []

    class Async(AsyncConsumerRebalanceListener):
        async def on_partitions_assigned(self, assigned):
            calls.append(("assigned", len(assigned)))

        async def on_partitions_revoked(self, revoked):
            calls.append(("revoked", len(revoked)))

    with rig.member(listener=Async()) as member:
        rig.settle(member)
    assert calls == [("assigned", 4), ("revoked", 4)]


def test_a_pattern_and_a_topic_that_grows(rig):
    member = rig.member(topics=[], metadata_max_age_ms=300)
    member.subscribe(pattern=re.escape(rig.topic))
    rig.poll_until(lambda: len(member.assignment()) == 4, member, timeout_ms=0)
    before = generation(member)
    rig.broker.grow_topic(rig.topic, 6)
    rig.poll_until(lambda: len(member.assignment()) == 6, member, timeout_ms=0)
    assert generation(member) == before + 1


def test_it_subscribes_again_after_unsubscribing(rig):
    member = rig.member()
    rig.send()
    rig.read_everything(member)
    member.unsubscribe()
    assert member.poll(10) == {}
    rig.send()
    member.subscribe([rig.topic])
    rig.read_everything(member)
    assert rig.all_read() == sorted(rig.sent)


@pytest.mark.parametrize("settings", [{}, {"group_id": None}])
def test_partitions_assigned_by_hand(rig, settings):
    member = rig.member(topics=[], **settings)
    member.assign(rig.partitions)
    rig.send()
    rig.read_everything(member)
    member.close()
    assert rig.committed() == ({} if settings else dict.fromkeys(rig.partitions, 1))
