"""A commit counts only for the topic that its offsets were read from, at little cost."""

from uuid import UUID

import pytest
from kafka import errors

from assignors.network.messages import CommitOffsets, Committed, FetchMetadata, Heartbeat
from tests.membership.support import COORDINATOR, Script


def stable(by_topic_id=False):
    script = Script()
    script.answers[Heartbeat] = lambda _: None
    script.answers[CommitOffsets] = lambda _: Committed({}, by_topic_id)
    script.rebalance(0)
    script.advance(10)
    return script


@pytest.mark.parametrize(("by_topic_id", "lookups"), [(False, 60), (True, 1)])
def test_a_busy_member_asks_the_coordinator_once_for_each_commit_at_most(by_topic_id, lookups):
    script = stable(by_topic_id)
    began = script.now
    for _ in range(60):
        [commit] = script.commit(read_at=script.now)
        assert not commit.refused
        script.advance(1)
        assert script.member.metadata.check_ids(["t"], script.now - 1.5, script.now)
    assert script.count(CommitOffsets, began) == 60
    assert script.count(FetchMetadata, began) == lookups
    assert {each.to for each in script.sent if each.sent_at >= began} == {COORDINATOR}


def test_metadata_that_was_asked_for_before_the_fetch_does_not_count():
    script = stable()
    del script.answers[FetchMetadata]
    script.member.metadata.refresh()
    script.advance(0.1)
    done = script.commit(read_at=script.now)
    script.answer(FetchMetadata, script.snapshot())
    assert not done
    script.topic_id = UUID(int=2)
    script.answer(FetchMetadata, script.snapshot())
    assert isinstance(done[0].error, errors.UnknownTopicIdError)
    assert not script.count(CommitOffsets)


def test_a_topic_that_is_being_made_again_holds_the_commit_without_a_flood_of_requests():
    script = stable()
    began = script.now
    leaderless = script.snapshot()._replace(topics={"t": errors.LeaderNotAvailableError()})
    script.answers[FetchMetadata] = lambda _: leaderless
    done = script.commit()
    script.advance(5)
    assert not done
    assert 2 <= script.count(FetchMetadata, began) <= 12


def test_a_commit_that_is_repeated_later_is_checked_again():
    script = stable()
    del script.answers[CommitOffsets]
    done = script.commit()
    script.advance(7)
    script.topic_id = UUID(int=2)
    script.answer(CommitOffsets, errors.KafkaTimeoutError())
    script.advance(1)
    assert isinstance(done[0].error, errors.UnknownTopicIdError)


def test_it_checks_again_by_itself_once_the_group_has_moved_to_an_older_broker():
    script = stable(by_topic_id=True)
    script.commit()
    script.advance(5)
    script.topic_id = UUID(int=2)
    script.answers[CommitOffsets] = lambda request: (
        errors.IncompatibleBrokerVersion() if request.by_topic_id else Committed({})
    )
    done = script.commit()
    script.advance(1)
    assert isinstance(done[0].error, errors.UnknownTopicIdError)
