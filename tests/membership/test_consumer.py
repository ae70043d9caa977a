"""The KIP-848 member, with replies that are lost, late or refusals."""

from uuid import UUID

import pytest
from kafka import errors

from assignors import RangeAssignor
from assignors.membership.factory import new_member
from assignors.membership.ownership import Assigned, Failed, Lost, Revoked
from assignors.network.messages import (
    JOIN_EPOCH,
    STATIC_LEAVE_EPOCH,
    CommitOffsets,
    Committed,
    ConsumerGroupDescription,
    ConsumerHeartbeat,
    ConsumerHeartbeatReply,
    DescribeConsumerGroup,
    FetchMetadata,
    MemberDescription,
)
from tests.membership.support import Script, by_id, partitions


def described(script, target, epoch=2):
    own = MemberDescription(epoch, frozenset("t"), frozenset(), target)
    return ConsumerGroupDescription(epoch, epoch, {script.member.member_id: own})


def stable(*numbers, **settings):
    script = Script("consumer", **settings)
    script.answers[DescribeConsumerGroup] = lambda _: described(script, by_id(*numbers))
    for _ in "join", "acknowledgement":
        script.heartbeat(2, by_id(*numbers))
    assert script.member.settled
    script.member.events.clear()
    return script


def test_a_strategy_is_refused_with_the_reason():
    with pytest.raises(ValueError, match=r"the broker assigns .* ignore the strategy 'range'"):
        new_member(Script("consumer").member.settings, [RangeAssignor()], lambda: 0)


def test_a_partition_is_named_until_it_is_released_and_the_broker_then_hears_at_once():
    script = stable(0, 1)
    script.advance(5)
    assert script.heartbeat(2, by_id(0)).owned is None
    assert script.told(Revoked) == [partitions(1)]
    script.advance(5)
    assert script.answer(ConsumerHeartbeat, errors.KafkaConnectionError()).owned is None
    script.advance(0.1)
    assert script.heartbeat(2, by_id(0)).owned == by_id(0, 1)
    script.member.release(partitions(1))
    assert script.pending(ConsumerHeartbeat).owned == by_id(0)


def test_a_dropped_topic_is_given_up_because_of_the_subscription():
    script = stable(0)
    script.member.subscribe([])
    script.step()
    assert script.told(Revoked) == [partitions(0)]
    assert script.member.events[-1].cause == "the subscription changed"


def test_a_partition_that_it_cannot_name_yet_is_claimed_all_the_same():
    """Or the broker could pass it on just as the metadata arrives, and the member takes it."""
    script, new_id = stable(0), UUID(int=2)
    del script.answers[FetchMetadata]
    script.advance(5)
    script.heartbeat(3, by_id(0, topic_id=new_id))
    assert script.pending(ConsumerHeartbeat).owned == by_id(0) | by_id(0, topic_id=new_id)
    script.topic_id = new_id
    script.answer(FetchMetadata, script.snapshot())
    assert not script.told(Assigned)
    script.member.release(partitions(0))
    script.step()
    assert script.told(Assigned) == [partitions(0)]


@pytest.mark.parametrize(("target", "fewest", "most"), [((0,), 12, 13), ((0, 1), 80, 100)])
def test_it_heartbeats_faster_only_while_it_waits_and_not_for_ever(target, fewest, most):
    script = stable(0)
    began = script.now + 1
    script.answers[DescribeConsumerGroup] = lambda _: described(script, by_id(*target), 3)
    script.answers[ConsumerHeartbeat] = lambda _: ConsumerHeartbeatReply(3, 5.0, None)
    script.advance(61)
    assert fewest <= script.count(ConsumerHeartbeat, began) <= most


def test_a_member_of_a_large_group_asks_for_no_description():
    script = stable(0, size=1_000)
    began = script.now + 1
    script.answers[ConsumerHeartbeat] = lambda _: ConsumerHeartbeatReply(3, 5.0, None)
    script.advance(61)
    assert not script.count(DescribeConsumerGroup, began)
    assert script.count(ConsumerHeartbeat, began) <= 18


@pytest.mark.parametrize("heard", [True, False])
def test_a_stale_commit_is_repeated_under_the_new_epoch(heard):
    script = stable(0)
    script.advance(5 if heard else 1)
    done = script.commit()
    if heard:
        script.heartbeat(3)
    script.answer(CommitOffsets, errors.StaleMemberEpochError())
    if not heard:
        script.heartbeat(3, by_id(0))
    assert script.answer(CommitOffsets, Committed({})).generation == 3
    assert [commit.error for commit in done] == [None]


@pytest.mark.parametrize(
    "error",
    [errors.FencedMemberEpochError, errors.UnknownMemberIdError, errors.GroupIdNotFoundError],
)
def test_a_removed_member_joins_again_only_once_it_has_let_go(error):
    script = stable(0)
    script.advance(5)
    done = script.commit()
    script.answer(ConsumerHeartbeat, error())
    script.advance(10)
    assert script.told(Lost) == [partitions(0)] and done[0].error
    assert script.member.identity[0] == 2 and not script.pending(ConsumerHeartbeat)
    script.member.release(partitions(0))
    join = script.pending(ConsumerHeartbeat)
    assert (join.epoch, join.owned) == (JOIN_EPOCH, frozenset())


def test_a_static_member_whose_join_went_unanswered_frees_its_own_place():
    script = Script("consumer", instance_id="pod-0")
    script.answer(ConsumerHeartbeat, errors.KafkaTimeoutError())
    script.advance(1)
    script.answer(ConsumerHeartbeat, errors.UnreleasedInstanceIdError())
    assert script.heartbeat(STATIC_LEAVE_EPOCH).epoch == STATIC_LEAVE_EPOCH
    script.advance(1)
    assert script.pending(ConsumerHeartbeat).epoch == JOIN_EPOCH


@pytest.mark.parametrize(
    ("error", "seconds", "words"),
    [
        (errors.UnreleasedInstanceIdError(), 67, "has the instance id 'pod-0'"),
        (errors.GroupIdNotFoundError("it has user data"), 9, "it has user data"),
        (errors.IncompatibleBrokerVersion(), 0, "Kafka 4.0"),
    ],
)
def test_a_refused_join_is_tried_for_as_long_as_the_cause_may_pass(error, seconds, words):
    script = Script("consumer", instance_id="pod-0")
    script.answers[ConsumerHeartbeat] = lambda _: error
    script.answer(ConsumerHeartbeat, error)
    script.advance(seconds)
    assert script.member.active == bool(seconds)
    script.advance(4)
    [failure] = script.member.events
    assert isinstance(failure, Failed) and words in str(failure.error) and script.member.gone
