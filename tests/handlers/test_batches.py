"""`Batch`, which collects across keys and partitions, and `batch=n`, which does not."""

import pytest

from assignors import Batch, Retry
from tests.handlers.shop import CALL_SECONDS, PARTITIONS, every_guarantee, failing, number

every_order = pytest.mark.parametrize("order_by", [None, "key"])


def settled(shop, **how):
    process = shop.start(**how)
    shop.cluster.advance(5)
    return process


def sizes(shop):
    return [len(call.numbers) for call in shop.calls]


@every_guarantee
@every_order
def test_a_trickle_fills_it(shop, delivery, order_by):
    settled(shop, batch=Batch(25, max_wait=60), delivery=delivery, order_by=order_by)
    shop.trickle(100, every=0.1)
    shop.cluster.advance(1)
    assert sizes(shop) == [25] * 4 and shop.is_in_order(shop.handled)
    assert len({shop.sent[n].partition for n in shop.calls[0].numbers}) == PARTITIONS


@every_guarantee
@pytest.mark.parametrize(("order_by", "keys"), [(None, 1), ("key", 1), ("key", None)])
def test_no_record_waits_for_longer_than_max_wait(shop, delivery, order_by, keys):
    settled(shop, batch=Batch(5000, max_wait=2), delivery=delivery, order_by=order_by)
    began = shop.cluster.now
    shop.trickle(100, every=0.1, keys=keys)
    shop.cluster.drain()
    assert len(shop.calls) == 5 and sorted(shop.handled) == shop.all_but()
    assert all(2 <= call.at - (began + 0.1 * min(call.numbers)) < 2.2 for call in shop.calls)


@every_order
def test_the_wait_of_a_record_that_comes_during_a_call_is_counted(shop, order_by):
    shop.seconds_for = lambda record: 3
    settled(shop, batch=Batch(5000, max_wait=2), order_by=order_by, concurrency=2)
    shop.trickle(150, every=0.1, keys=1)
    shop.cluster.drain()
    ends = [call.at for call in shop.calls]
    assert ends == pytest.approx([ends[0] + 3 * n for n in range(len(ends))], abs=0.01)


@every_order
def test_max_bytes_counts_keys_and_values_as_they_came(shop, order_by):
    for n in range(40):
        shop.cluster.send("orders", (b"%d" % n).ljust(5000 if n == 20 else 98), b"%02d" % n)
    how = {"order_by": order_by, "settings": {"value_deserializer": bytes.strip}}
    shop.start(batch=Batch(5000, max_wait=60, max_bytes=1050), **how)
    shop.cluster.advance(10)
    assert len(shop.handled) >= 30
    shop.cluster.drain()
    assert max(sizes(shop)) == 10 and len(shop.calls) <= 6
    assert [20] in [call.numbers for call in shop.calls]


@pytest.mark.parametrize("delivery", ["at-most-once", "at-least-once", "exactly-once"])
@every_order
def test_several_at_once_keep_the_order(shop, delivery, order_by):
    shop.seconds_for = lambda record: 0.05 + number(record) % 7 / 10
    shop.send(600, keys=40)
    shop.start(batch=Batch(20, max_wait=0.2), concurrency=4, order_by=order_by, delivery=delivery)
    shop.advance_until(lambda: shop.status().in_hand > 40, within=10)
    shop.trickle(100, every=0.03, keys=40)
    shop.cluster.drain()
    assert sorted(shop.handled) == shop.all_but() and max(sizes(shop)) == 20
    assert shop.is_in_order(shop.handled, by=order_by or "partition")


@every_guarantee
def test_stop_does_not_wait_for_it_and_loses_nothing(shop, delivery):
    shop.send(30)
    process = settled(shop, batch=Batch(100, max_wait=200), delivery=delivery)
    shop.consumers[0].stop()
    shop.cluster.advance(0.5)
    assert not process.running and not shop.calls
    shop.run(batch=Batch(100), delivery=delivery)
    assert sorted(shop.handled) == shop.all_but()


@every_guarantee
def test_nor_does_a_revocation(shop, delivery):
    shop.send(30)
    settled(shop, batch=Batch(100, max_wait=200), delivery=delivery)
    shop.start(batch=Batch(100, max_wait=200), delivery=delivery)
    shop.advance_until(lambda: len(shop.status().partitions) == PARTITIONS / 2, 0.5, within=10)
    shop.cluster.drain()
    assert sorted(shop.handled) == shop.all_but()


@every_order
@pytest.mark.parametrize("delivery", ["at-least-once", "effectively-once", "exactly-once"])
def test_a_failing_batch_is_halved_to_its_bad_records(shop, delivery, order_by):
    shop.send(256, keys=100)
    shop.run(
        failing(77, 200),
        batch=Batch(256, max_wait=1),
        retry=Retry(attempts=3),
        dead_letter=shop.dead_letter,
        delivery=delivery,
        order_by=order_by,
    )
    assert sorted(shop.dead) == [77, 200] and sorted(shop.handled) == shop.all_but(77, 200)
    assert shop.is_in_order(shop.handled, by=order_by or "partition")
    assert sizes(shop)[:4] == [256, 256, 256, 128] and len(shop.calls) < 50
    assert [call.numbers for call in shop.calls].count([77]) == 3


def test_without_a_dead_letter_its_error_is_raised_and_none_of_it_is_committed(shop):
    shop.send(30)
    with pytest.raises(ValueError):
        shop.run(failing(7), batch=Batch(30, max_wait=1))
    assert sizes(shop) == [30] and shop.committed == 0


def test_at_most_once_gives_all_of_it_to_the_dead_letters(shop):
    shop.send(30)
    how = {"delivery": "at-most-once", "dead_letter": shop.dead_letter}
    shop.run(failing(7), batch=Batch(30, max_wait=1), **how)
    assert sizes(shop) == [30] and sorted(shop.dead) == shop.all_but()
    assert (shop.status().dead, shop.status().handled) == (30, 0)


def test_a_number_takes_what_one_partition_has_and_never_waits(shop):
    shop.send(120)
    settled(shop, batch=8, concurrency=3)
    assert max(sizes(shop)) == 8 and sorted(shop.handled) == shop.all_but()
    assert all(len({shop.sent[n].partition for n in call.numbers}) == 1 for call in shop.calls)
    shop.trickle(1, every=CALL_SECONDS + 0.05)
    assert shop.calls[-1].numbers == [120]


def test_a_number_is_tried_record_by_record_after_a_failure(shop):
    shop.send(8, keys=1)
    shop.run(failing(5), batch=8, dead_letter=shop.dead_letter)
    assert sizes(shop) == [8, *[1] * 8] and [*shop.dead] == [5]
