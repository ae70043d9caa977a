"""`GroupConsumer` when requests fail, answers come late, or another member sends nonsense."""

import re
from concurrent.futures import ThreadPoolExecutor
from time import monotonic

import pytest
from kafka import TopicPartition, errors
from kafka.future import Future
from kafka.protocol.consumer import HeartbeatRequest, JoinGroupRequest, OffsetCommitRequest
from kafka.protocol.metadata import MetadataRequest
from kafka.serializer import JsonSerializer

from assignors import CooperativeStickyAssignor
from assignors.protocol import wire
from tests.consumer.support import generation, joining
from tests.support.waiting import wait_until


def intercept(member, instead):
    """Have `await instead(request, send)` stand for each of the member's requests."""
    manager, send = member._manager, member._manager.send

    def intercepted(request, *arguments, **keywords):
        return manager.call_soon(instead, request, lambda: send(request, *arguments, **keywords))

    manager.send = intercepted


def test_a_member_cut_off_as_it_joins_stops_with_its_session(rig):
    member, other = rig.member(session_timeout_ms=3000), rig.member()
    rig.settle(member, other)

    async def cut(request, send):
        lost = joining(member) and isinstance(request, JoinGroupRequest | HeartbeatRequest)
        return await (Future() if lost else send())

    intercept(member, cut)
    member._coordinator.request_rejoin()
    rig.poll_until(lambda: len(other.assignment()) == 4, member, other)
    rig.send()
    rig.read_everything(member, other)
    for _ in range(5):
        rig.poll(member, 100)
    assert not rig.read[member]


def test_delivery_goes_on_in_a_round_that_outlasts_the_session_timeout(rig):
    member, idle = rig.member(session_timeout_ms=3000), rig.member()
    rig.settle(member, idle)
    rig.open_round(member)
    later = monotonic() + 3.1
    wait_until(lambda: monotonic() > later)
    rig.send(1, member.assignment())
    rig.read_everything(member)
    assert joining(member)


def test_a_round_that_outlasts_unsubscribe_does_not_bring_the_member_back(rig):
    """It would be given partitions, and never read them."""
    member, idle = rig.member(), rig.member()
    rig.settle(idle)
    rig.settle(member, idle)
    newcomer = rig.open_round(member)
    abandoned = member._coordinator._round
    member.config["request_timeout_ms"] = 50
    with ThreadPoolExecutor(1) as thread:
        leaving = thread.submit(member.unsubscribe)
        wait_until(lambda: member.subscription() is None)
        rig.poll_until(lambda: leaving.done() and abandoned.is_done, idle, newcomer)
    assert not member.group_metadata().member_id
    rig.settle(idle, newcomer)


def test_the_leader_outlives_subscriptions_that_make_no_sense(rig):
    def sending(subscription):
        class Odd(CooperativeStickyAssignor):
            def metadata(self, topics):
                return subscription

        return rig.member(partition_assignment_strategy=[Odd])

    version, null = wire.integer(0, 2), wire.integer(-1)
    leader = rig.member()
    rig.settle(leader)
    odd = [
        sending(b""),
        sending(version + wire.integer(2**31 - 1)),
        sending(version + null + null),
        sending(version + wire.integer(1) + wire.integer(-1, 2) + null),
        sending(version + wire.integer(1) + wire.integer(1, 2) + b"\xff" + null),
    ]
    names = wire.integer(2) + wire.string("no spaces!") + wire.string(rig.topic)
    misspelt = sending(version + names + null)
    members = [leader, misspelt, *odd]
    rig.poll_until(lambda: len(set(map(generation, members))) == 1, *members)
    rig.poll_until(lambda: len(misspelt.assignment()) == len(leader.assignment()) == 2, *members)


def test_a_leader_whose_lookup_fails_goes_on_refreshing_its_metadata(rig):
    topic = rig.broker.create_topic(1)
    leader, failed = rig.member(), []
    rig.settle(leader)

    async def fail_once(request, send):
        reply = await send()
        if isinstance(request, MetadataRequest) and len(request.topics) == 2 and not failed:
            failed.append(request)
            raise errors.KafkaConnectionError("the broker restarts")
        return reply

    intercept(leader, fail_once)
    other, refreshing = rig.member(topics=[topic]), leader._cluster._refresh_loop_future
    rig.poll_until(lambda: other.assignment() or refreshing.is_done, leader, other)
    assert failed
    assert other.assignment() == {TopicPartition(topic, 0)}


def test_a_pattern_is_not_matched_against_the_answer_to_an_older_question(rig):
    member, asked = rig.member(topics=[]), []

    async def slowly(request, send):
        if isinstance(request, MetadataRequest) and request.topics is not None:
            asked.append(request)
            while not (member._coordinator.coordinator_id and member.subscription() is not None):
                await member._net.sleep(0.05)
            await member._net.sleep(0.5)
        return await send()

    intercept(member, slowly)
    wait_until(lambda: member._cluster.request_update() and asked)
    member.subscribe(pattern=re.escape(rig.topic))
    rig.poll_until(lambda: generation(member) > 0, member)
    assert member.subscription() == {rig.topic}


def test_a_start_at_the_latest_offset_is_committed_before_the_first_record(rig):
    """Or a crash in the handler would have the next owner start further on."""
    partition, seen = rig.partitions[0], []
    member = rig.member(auto_offset_reset="latest")

    def handler(record):
        seen.append((record.offset, rig.committed().get(partition)))

    with ThreadPoolExecutor(1) as thread:
        handling = thread.submit(member.run_once, handler, timeout_ms=90_000)
        wait_until(lambda: seen or not rig.send(1, [partition]))
        handling.result()
    offset, committed = seen[0]
    assert committed == offset


def test_a_pause_before_a_record_that_cannot_be_read(rig):
    partition = rig.partitions[0]
    rig.send(1, [partition], b"1")
    rig.send(1, [partition], b"{not json")
    member = rig.member(topics=[], value_deserializer=JsonSerializer())
    member.assign([partition])
    rig.poll_until(rig.all_read, member)
    member.pause(partition)
    member.poll()
    member.resume(partition)
    with ThreadPoolExecutor(1) as thread:
        try:
            assert isinstance(thread.submit(member.poll, 20_000).exception(25), ValueError)
        finally:
            member.pause(partition)  # Ends a poll that spins.


@pytest.mark.parametrize("instance_id", [None, "pod-0"])
def test_a_commit_refused_after_the_next_join_has_begun(rig, instance_id):
    member = rig.member(group_instance_id=instance_id)
    rig.send()
    rig.read_everything(member)
    expelled, joined = Future(), Future()

    async def refuse_late(request, send):
        if isinstance(request, OffsetCommitRequest) and not joined.is_done:
            await expelled
            reply = await send()
            await joined
            return reply
        if isinstance(request, JoinGroupRequest) and not joined.is_done:
            joined.success(None)
        return await send()

    intercept(member, refuse_late)
    commit = member.commit_async()
    member.committed(rig.partitions[0])  # By now the commit is on its way.
    rig.expel(member)
    member._manager.call_soon(expelled.success, None)
    rig.poll_until(lambda: commit.is_done, member)
    assert isinstance(commit.exception, errors.CommitFailedError)
    rig.settle(member)
    rig.send()
    rig.read_everything(member)
    assert len(rig.describe()["members"]) == 1


@pytest.mark.parametrize("late", [HeartbeatRequest, OffsetCommitRequest])
def test_a_late_refusal_does_not_undo_the_next_join(rig, late):
    member = rig.member(group_instance_id="pod-0")
    rig.send()
    rig.read_everything(member)
    waiting, expelled, joining_anew, refused = Future(), Future(), Future(), Future()
    fresh_joins = []

    async def refuse_late(request, send):
        if isinstance(request, late) and not waiting.is_done:
            waiting.success(None)
            await expelled
            reply = await send()
            await joining_anew
            refused.success(None)
            return reply
        if isinstance(request, JoinGroupRequest) and not request.member_id:
            fresh_joins.append(request)
            if not joining_anew.is_done:
                joining_anew.success(None)
            await refused
        return await send()

    intercept(member, refuse_late)
    member.commit_async()
    wait_until(lambda: waiting.is_done)
    rig.expel(member)
    member._manager.call_soon(expelled.success, None)
    member.commit_async()
    rig.poll_until(lambda: refused.is_done, member)
    rig.settle(member)
    assert len(fresh_joins) == 1


@pytest.mark.parametrize("auto_commit_interval_ms", [0, 5000])
def test_commits_do_not_pile_up_at_a_slow_broker(rig, auto_commit_interval_ms):
    member = rig.member(auto_commit_interval_ms=auto_commit_interval_ms)
    rig.send()
    rig.read_everything(member)
    member.run_once(lambda record: None)
    member.committed(rig.partitions[0])  # Earlier commits have been sent by now.
    answered, commits = Future(), []

    async def hold_commits(request, send):
        if isinstance(request, OffsetCommitRequest):
            commits.append(request)
            await answered
        return await send()

    intercept(member, hold_commits)
    for _ in range(4):
        rig.send(1)
        wait_until(lambda: member.run_once(lambda record: None))
        while member.run_once(lambda record: None, timeout_ms=150):
            pass
    held = len(commits)
    member._manager.call_soon(answered.success, None)
    assert held == 1
