"""`output=`, under each guarantee. A send to a topic that does not exist fails for good."""

import pytest
from kafka import errors

from assignors import Batch, Retry
from tests.handlers.shop import PARTITIONS, every_guarantee, failing, number

BY_KEY = {"concurrency": 8, "order_by": "key"}
losing_nothing = pytest.mark.parametrize(
    "delivery", ["at-least-once", "effectively-once", "exactly-once"]
)
both_protocols = pytest.mark.parametrize("protocol", ["classic", "consumer"])


def invoice(given, *rest):
    for record in given if type(given) is list else [given]:
        rest[-1].send("invoices", record.value, record.key)


def misdirecting(*numbers):
    def handle(given, *rest):
        for record in given if type(given) is list else [given]:
            topic = "nowhere" if number(record) in numbers else "invoices"
            rest[-1].send(topic, record.value, record.key)

    return handle


def invoices(shop, **how):
    return [*map(number, shop.cluster.records("invoices", **how))]


@losing_nothing
def test_a_retry_sends_nothing_twice_and_a_key_keeps_its_order(shop, delivery):
    def handle(record, *rest):
        invoice(record, *rest)
        if number(record) % 5 == 0 and len(shop.times_of(number(record))) < 2:
            raise ValueError

    shop.seconds_for = lambda record: number(record) % 7 / 100
    shop.send(60, keys=12)
    shop.run(handle, producer={}, retry=Retry(), delivery=delivery, **BY_KEY)
    written = invoices(shop, read_committed=False)
    assert sorted(written) == shop.all_but() and shop.is_in_order(written)


def test_out_takes_headers_as_the_real_writer_does(shop):
    shop.send(1)
    shop.run(lambda _, out: out.send("invoices", None, headers={"a": b"1", "b": None}), producer={})
    (written,) = shop.cluster.records("invoices")
    assert (written.value, written.headers) == (None, [("a", b"1"), ("b", b"")])


@losing_nothing
def test_nothing_is_committed_before_its_outputs_are_written(shop, delivery):
    shop.send(40)
    how = {"producer": {"linger_ms": 60_000}, "commit_interval": 0.05, "delivery": delivery}
    shop.start(invoice, **how)

    def is_done():
        committed, written = shop.cluster.committed("billing"), invoices(shop)
        for n, record in enumerate(shop.sent):
            assert n in written or record.offset >= committed.get(("orders", record.partition), 0)
        return shop.committed == 40

    shop.advance_until(is_done, step=0.002, within=10)


@pytest.mark.parametrize("delivery", ["at-least-once", "exactly-once"])
def test_handlers_go_on_without_the_broker_until_too_much_waits(shop, delivery):
    value, shop.seconds_for = bytes(1_000_000), lambda record: 0.1
    shop.send(100)
    process = shop.start(
        lambda record, out: out.send("invoices", value), producer={}, delivery=delivery
    )
    shop.advance_until(lambda: shop.calls)
    process.cut(20)
    shop.cluster.advance(19)
    assert 30 < len(shop.calls) < 70
    shop.cluster.drain()
    assert len(shop.cluster.records("invoices")) == len(shop.calls) == 100


def test_effectively_once_writes_the_outputs_before_the_database_commits(shop):
    def handle(record, connection, out):
        invoice(record, out)
        if len(shop.calls) == 5:
            process.cut(10)
            process.crash()  # It takes effect as soon as the database has committed.

    shop.send(20)
    how = {"producer": {"linger_ms": 60_000}, "delivery": "effectively-once"}
    process = shop.start(handle, **how)
    shop.advance_until(lambda: not process.running, step=1)
    shop.run(invoice, **how)
    assert sorted(shop.handled) == sorted(invoices(shop)) == shop.all_but()


@every_guarantee
@pytest.mark.parametrize("retry", [None, Retry(attempts=1)])
def test_a_send_that_fails_for_good_is_raised_with_its_records_position(shop, delivery, retry):
    shop.send(30, keys=10)
    with pytest.raises(errors.UnknownTopicOrPartitionError) as raised:
        shop.run(misdirecting(17), producer={}, delivery=delivery, retry=retry, **BY_KEY)
    assert raised.value.record_position == shop.position(17)
    assert "sending the output of" in raised.value.__notes__[0]
    if delivery != "at-most-once":
        shop.run(invoice, producer={}, delivery=delivery)
        assert sorted(set(invoices(shop))) == shop.all_but()
    if delivery == "exactly-once":
        assert len(invoices(shop)) == 30


@losing_nothing
@pytest.mark.parametrize("how", [{}, BY_KEY, {"batch": Batch(20)}], ids=str)
def test_or_is_tried_again_and_then_a_dead_letter(shop, delivery, how):
    bad = [3, 17, 18, 39]
    shop.send(40, keys=10)
    how = how | {"retry": Retry(attempts=2), "dead_letter": "orders.dead", "delivery": delivery}
    shop.start(misdirecting(*bad), producer={}, **how)
    shop.advance_until(lambda: shop.committed == 40, step=0.5, within=60)
    written, dead = invoices(shop), shop.cluster.records("orders.dead")
    assert sorted(set(written)) == shop.all_but(*bad) and sorted(set(map(number, dead))) == bad
    assert all(len(shop.times_of(n)) >= 2 for n in bad)
    assert {dict(each.headers)["dead-letter.attempts"] for each in dead} == {b"2"}
    if delivery == "exactly-once":
        assert len(written) + len(dead) == 40 and shop.is_in_order(written)


@losing_nothing
def test_a_send_that_is_retried_for_ever_holds_up_only_its_own_key(shop, delivery):
    shop.send(20)
    shop.start(misdirecting(7), producer={}, retry=Retry(), delivery=delivery, **BY_KEY)
    shop.trickle(20, every=5)
    assert sorted(set(invoices(shop))) == shop.all_but(7)
    assert len(invoices(shop)) < 80 and shop.status().stuck == (shop.position(7),)
    shop.cluster.create_topic("nowhere", 1)
    shop.cluster.drain()
    assert [*map(number, shop.cluster.records("nowhere"))] == [7]


@every_guarantee
def test_a_dead_letter_topic_gets_the_original_bytes_and_their_origin(shop, delivery):
    shop.send(5, keys=1, headers=[("trace", b"abc")])
    shop.run(
        failing(3),
        settings={"value_deserializer": int, "key_deserializer": bytes.upper},
        producer={"value_serializer": lambda value: b"changed"},
        retry=None if delivery == "at-most-once" else Retry(attempts=2),
        dead_letter="orders.dead",
        delivery=delivery,
    )
    (dead,) = shop.cluster.records("orders.dead")
    assert (dead.key, dead.value) == (b"key-0", b"3")
    assert dict(dead.headers) == {
        "trace": b"abc",
        "dead-letter.topic": b"orders",
        "dead-letter.partition": b"%d" % shop.sent[3].partition,
        "dead-letter.offset": b"3",
        "dead-letter.group": b"billing",
        "dead-letter.error": b"ValueError",
        "dead-letter.attempts": b"1" if delivery == "at-most-once" else b"2",
    }


@losing_nothing
def test_a_dead_letter_that_cannot_be_sent_is_raised_and_not_committed(shop, delivery):
    shop.send(5, keys=1)
    with pytest.raises(errors.UnknownTopicOrPartitionError) as raised:
        shop.run(failing(3), producer={}, dead_letter="nowhere", delivery=delivery)
    assert raised.value.record_position == shop.position(3) and shop.committed <= 3


@pytest.mark.parametrize("fails", [False, True])
def test_out_cannot_be_kept_for_later(shop, fails):
    kept = []

    def handle(record, out):
        kept.append(out)
        if fails:
            raise ValueError

    shop.send(1)
    shop.run(handle, producer={}, dead_letter=shop.dead_letter)
    with pytest.raises(TypeError, match="has ended"):
        kept[0].send("invoices", b"late")


@both_protocols
def test_exactly_once_commits_around_a_slow_key_and_a_crash_repeats_nothing(shop, protocol):
    shop.seconds_for = lambda record: 100 if number(record) == 0 else 0.01
    shop.send(100, keys=20)
    how = {"delivery": "exactly-once", "settings": {"group_protocol": protocol}, **BY_KEY}
    process = shop.start(invoice, **how)
    shop.advance_until(lambda: shop.calls)
    shop.cluster.advance(0.5)
    assert sorted(invoices(shop)) == shop.all_but(0, 20, 40, 60, 80)
    process.crash()
    shop.run(invoice, **how)
    assert sorted(invoices(shop)) == shop.all_but() and shop.is_in_order(invoices(shop))


@both_protocols
def test_exactly_once_hands_over_without_handling_anything_twice(shop, protocol):
    shop.seconds_for = lambda record: 1
    shop.send(500, keys=50)
    how = {"delivery": "exactly-once", "settings": {"group_protocol": protocol}, **BY_KEY}
    first = shop.start(invoice, **how)
    shop.cluster.advance(5)
    shop.start(invoice, **how)
    shop.cluster.advance(7)
    shop.consumers[0].hand_over()
    shop.advance_until(lambda: not first.running, step=0.1, within=20)
    assert 0 < len(shop.handled) < 500
    shop.cluster.drain()
    assert len(shop.status().partitions) == PARTITIONS
    written = invoices(shop, read_committed=False)
    assert sorted(shop.handled) == sorted(written) == shop.all_but() and shop.is_in_order(written)


def test_exactly_once_reads_only_committed_input(shop):
    upstream = shop.cluster.producer(transactional_id="upstream")
    upstream.init_transactions()
    for n, end in enumerate([upstream.abort_transaction, upstream.commit_transaction, int]):
        upstream.begin_transaction()
        upstream.send("orders", b"%d" % n, partition=0).get()
        end()
    shop.start(invoice, delivery="exactly-once")
    shop.cluster.advance(10)
    assert shop.handled == invoices(shop) == [1]


@pytest.mark.parametrize(
    ("how", "reason"),
    [
        ({"delivery": "exactly-once", "producer": {"transactional_id": None}}, "transactional id"),
        ({"producer": {"transactional_id": "a"}}, "needs delivery='exactly-once'"),
        ({"dead_letter": "orders.dead"}, "needs a producer"),
        (
            {"delivery": "exactly-once", "settings": {"isolation_level": "read_uncommitted"}},
            "read_committed",
        ),
    ],
)
def test_what_cannot_give_the_guarantee_is_refused(shop, how, reason):
    with pytest.raises((ValueError, errors.KafkaConfigurationError), match=reason):
        shop.run(invoice, **how)
