"""Deserializers, `order_by` and `message_id` fail as a handler does."""

import pytest

from assignors import Batch, Retry
from tests.handlers.shop import number


def registry(shop, seconds):
    """A function that is down for so long from its first call."""
    calls = []

    def ask(given):
        calls.append(shop.cluster.now)
        if shop.cluster.now < calls[0] + seconds:
            raise ConnectionError
        return given

    return ask


def using(stage, function):
    """The arguments that have `function` called with each record's value."""
    return {
        "deserializer": {"settings": {"value_deserializer": function}},
        "order_by": {"order_by": lambda record: int(function(record.value)) % 5},
        "message_id": {
            "delivery": "effectively-once",
            "processed": {"message_id": lambda record: function(record.value)},
        },
    }[stage]


every_stage = pytest.mark.parametrize("stage", ["deserializer", "order_by", "message_id"])


@every_stage
@pytest.mark.parametrize(
    "retry", [Retry(attempts=10, on=ConnectionError), Retry(outage=True)], ids=["10", "outage"]
)
def test_an_error_that_retry_lists_is_tried_again(shop, stage, retry):
    shop.send(40, keys=5)
    how = {"order_by": "key"} | using(stage, registry(shop, 1))
    shop.run(retry=retry, dead_letter=shop.dead_letter, concurrency=4, **how)
    assert sorted(shop.handled) == shop.all_but() and not shop.dead
    assert shop.is_in_order(shop.handled) and shop.status().retried


def refusing_7(value):
    if value == b"7":
        raise KeyError
    return value


@every_stage
@pytest.mark.parametrize("how", [{}, {"retry": Retry(attempts=3)}, {"batch": Batch(8)}], ids=str)
def test_one_bad_record_is_a_dead_letter(shop, stage, how):
    shop.send(20, keys=5)
    shop.run(dead_letter=shop.dead_letter, **how, **using(stage, refusing_7))
    assert sorted(shop.handled) == shop.all_but(7)
    assert isinstance(shop.dead.pop(7), KeyError) and not shop.dead


@every_stage
def test_without_a_dead_letter_it_is_raised_with_its_position(shop, stage):
    shop.send(20, keys=5)
    with pytest.raises(KeyError) as raised:
        shop.run(retry=Retry(attempts=2), **using(stage, refusing_7))
    assert raised.value.record_position == shop.position(7)
    _, partition, offset = shop.position(7)
    assert shop.cluster.committed("billing")["orders", partition] == offset


def test_a_record_is_deserialized_once_for_order_by_message_id_and_the_handler(shop):
    decoded = []
    shop.send(20)
    shop.run(
        settings={"value_deserializer": lambda value: decoded.append(int(value)) or value},
        delivery="effectively-once",
        order_by=number,
    )
    assert sorted(decoded) == sorted(shop.handled) == shop.all_but()
