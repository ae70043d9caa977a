"""Topics that grow, go, come back or lose records, with either client."""

import pytest
from kafka import TopicPartition

from assignors.sql import ProcessedRecordsError
from tests.consumer.support import Handler, every_delivery, stop
from tests.support.broker import unique


def make_again(group, records):
    group.broker.delete_topic(group.topic)
    group.broker.create_topic(4, name=group.topic)
    group.new_producer()
    group.sent.clear()
    return group.send(records, group.partitions[:1])


@every_delivery
@pytest.mark.parametrize("fresh", [10, 80])
def test_a_topic_that_is_made_again_during_a_handler_is_read_from_its_start(group, how, fresh):
    released = group.gate()
    handler = Handler(lambda _, count: count == 50 and released.wait())
    consumer = group.start(handler, group.consumer(auto_offset_reset=None), **how)
    group.wait(lambda: len(group.committed()) == 4)
    group.send(50, group.partitions[:1])
    group.wait(lambda: len(handler.seen) == 50)
    sent = make_again(group, fresh)
    released.set()
    if "processed" in how:
        assert isinstance(consumer.outcome.exception(60), ProcessedRecordsError)
        how["processed"].forget(group.group, group.topic)
        group.start(handler, consumer, **how)
    # Those past the old position may have come early too, before the topic's id was checked.
    group.wait(lambda: handler.seen[50:][-fresh:] == sent)
    group.wait_until_committed()
    assert handler.seen[-fresh:] == sent
    assert set(handler.seen[50:-fresh]) <= set(sent[50:])


def test_a_topic_that_is_made_again_under_an_idle_consumer(group):
    handler = Handler()
    group.send(5, group.partitions[:1])
    group.start(handler)
    group.wait_until_committed()
    sent = make_again(group, 20)
    group.wait_until_committed()
    # Those past the old position may have come early too, before the topic's id was checked.
    group.wait(lambda: handler.seen[5:][-20:] == sent)


def test_one_deleted_topic_does_not_hold_up_another_or_fill_the_log(group, caplog):
    doomed = group.broker.create_topic(1)
    group.send(500, [(doomed, 0)])
    handler = Handler(seconds=0.02)
    consumer = group.start(handler, group.consumer([group.topic, doomed]), delivery="at-most-once")
    group.wait(lambda: handler.seen)
    group.new_producer()
    group.broker.delete_topic(doomed)
    sent = group.send(25)
    group.wait(lambda: set(sent) <= set(handler.seen), timeout=30)
    group.wait_for_shares(consumer)
    ours = [
        each for each in caplog.records if not each.threadName.startswith("kafka-io-kafka-python")
    ]
    assert len(ours) < 10, caplog.text


def test_latest_skips_history_but_nothing_in_a_new_partition(group):
    group.send(3)
    handler = Handler()
    first = group.start(handler, group.consumer(auto_offset_reset=None))
    group.wait(lambda: len(group.committed()) == 4)
    stop(first)
    first.close()

    group.broker.grow_topic(group.topic, 6)
    group.new_producer()
    group.partitions += [TopicPartition(group.topic, number) for number in (4, 5)]
    sent = group.send(2, group.partitions[4:])
    successors = [group.start(handler, group.consumer(auto_offset_reset=None)) for _ in "ab"]
    group.wait_for_shares(*successors)

    group.broker.grow_topic(group.topic, 7)
    group.new_producer()
    sent += group.send(2, [(group.topic, 6)])
    group.wait(lambda: len(handler.seen) >= len(sent))
    assert sorted(handler.seen) == sent


def test_a_member_that_starts_later_skips_history_too(group):
    """Some partitions have commits by then, which must not make the others look new."""
    group.send(3)
    other = group.member(topics=[], auto_offset_reset="latest")
    other.assign(group.partitions[:1])
    group.poll_until(group.committed, other)
    handler = Handler()
    group.start(handler, group.consumer(auto_offset_reset=None))
    group.wait(lambda: group.committed() == dict.fromkeys(group.partitions, 3))
    assert not handler.seen


def test_a_topic_that_is_created_after_the_subscription_has_no_history(group):
    handler, topic = Handler(), unique("later")
    settings = {"auto_offset_reset": None, "allow_auto_create_topics": False}
    consumer = group.start(handler, group.consumer([group.topic, topic], **settings))
    group.wait_for_shares(consumer)
    joins = group.hold(consumer)
    group.broker.create_topic(1, name=topic)
    sent = group.send(3, [(topic, 0)])
    joins.release()
    group.wait(lambda: handler.seen == sent)


@pytest.mark.parametrize(("policy", "expected"), [(None, [6, 7]), ("latest", [])])
def test_a_position_that_retention_has_overtaken(group, policy, expected):
    handler, partition = Handler(), group.partitions[0]
    first = group.start(handler)
    group.wait(lambda: len(group.committed()) == 4)
    stop(first)
    first.close()
    group.send(8, [partition])
    with group.broker.admin() as admin:
        admin.delete_records({partition: 6})
    group.start(handler, group.consumer(auto_offset_reset=policy))
    group.wait_until_committed()
    assert handler.offsets == expected


def test_without_a_reset_policy_a_missing_offset_is_an_error(group):
    consumer = group.consumer(auto_offset_reset="error" if group.client == "confluent" else "none")
    with pytest.raises(Exception, match="NoOffsetForPartition"):
        consumer.run(print)
