"""The classic member's timing, which a real broker shows only roughly."""

import pytest
from kafka import errors

from assignors.membership.ownership import Revoked
from assignors.network.messages import (
    AssignorCall,
    CommitOffsets,
    Committed,
    Described,
    DescribeGroup,
    Heartbeat,
    Join,
    Leave,
)
from tests.membership.support import Script, partitions


def stable(*numbers, **settings):
    script = Script(**settings)
    script.answers[Heartbeat] = lambda _: None
    script.answers[CommitOffsets] = lambda _: Committed({})
    script.rebalance(*numbers)
    return script


@pytest.mark.parametrize(("members", "most"), [(4, 25), (100, 15), (1_500, 1)])
def test_fast_heartbeats_are_bounded_and_fewer_in_a_large_group(members, most):
    script = stable(0, size=members)
    script.advance(60)
    assert most // 2 <= script.count(Heartbeat) - 60 // 3 <= most


def test_a_throttled_member_sends_no_fast_heartbeats():
    script = stable(0)
    script.answers[Heartbeat] = lambda request: setattr(request, "throttle", 0.1)
    script.advance(9)
    assert script.count(Heartbeat) <= 4


def test_the_default_heartbeat_gives_way_to_a_short_session():
    assert Script(session_timeout=3).member.settings.heartbeat_interval == 1


@pytest.mark.parametrize("slow", ["subscriptions", "on_assignment"])
def test_it_heartbeats_and_commits_while_a_users_code_runs(slow):
    script = stable(0)
    script.advance(60)
    if slow == "on_assignment":
        script.member.request_rejoin()
        script.step()
    del script.answers[AssignorCall]
    if slow == "on_assignment":
        script.rebalance(0)
    else:
        script.member.request_rejoin()
    assert script.pending(AssignorCall)
    script.advance(100)
    assert script.member.session_ends > script.now + 40
    assert [commit.error for commit in script.commit()] == [None]


def test_a_hand_over_keeps_the_partitions_until_the_others_have_joined():
    script = stable(0, 1)
    member = script.member
    script.advance(60)
    member.hand_over(script.now, 20)
    script.advance(3)
    assert not member.active and not member.ownership.revoking
    assert [commit.error for commit in script.commit()] == [None]
    script.rebalance(0, 1, 2)
    assert script.told(Revoked) == [partitions(0, 1)] and not script.pending(Leave)
    member.release(partitions(0, 1))
    script.answer(Leave, None)
    assert member.gone and not member.ownership.owned and not script.pending(Join)


@pytest.mark.parametrize("end", ["time limit", "leave", "removal"])
def test_a_hand_over_is_cut_short(end):
    script = stable(0)
    member = script.member
    member.hand_over(script.now, 20)
    script.advance(10)
    if end == "leave":
        member.leave()
    elif end == "removal":
        script.answers[Heartbeat] = lambda _: errors.UnknownMemberIdError()
    script.advance(10 if end == "time limit" else 3)
    assert member.ownership.revoking == partitions(0)
    member.release(partitions(0))
    script.answers[Leave] = lambda _: None
    script.step()
    assert member.gone


def test_a_static_member_that_has_left_quietly_gives_up_only_its_own_place():
    script = Script(instance_id="pod-0")
    script.answer(DescribeGroup, Described("", {}))
    script.rebalance()
    script.member.leave()
    assert not script.pending(Leave) and script.member.gone
    script.member.leave(for_good=True)
    assert not script.member.gone
    assert script.answer(Leave, None).member_id == "me"
    assert script.member.gone
