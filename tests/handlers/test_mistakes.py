"""Mistakes in a service that would otherwise pass in silence."""

import functools

import pytest

from assignors import Batch, Retry
from assignors.delivery.errors import WrongUseError
from tests.handlers.shop import failing


@pytest.mark.parametrize(
    ("handler", "how", "wanted"),
    [
        (lambda record: None, {"output": True}, r"\(record, out\)"),
        (lambda record, out: None, {}, r"\(record\): missing .*'out'"),
        (lambda: None, {"batch": Batch(5)}, r"\(records\)"),
    ],
)
def test_a_handler_of_the_wrong_shape_is_refused_before_any_record(shop, handler, how, wanted):
    shop.send(3)
    how = how | ({"output": shop.cluster.producer()} if "output" in how else {})
    with shop.consumer() as consumer, pytest.raises(TypeError, match=wanted):
        consumer.run(handler, dead_letter=shop.dead_letter, **how)
    assert not shop.dead


def test_a_decorator_may_supply_further_arguments(shop):
    def with_session(record, session):
        seen.append(session)

    seen = []
    shop.send(3)
    with shop.consumer() as consumer:
        consumer.run(functools.wraps(with_session)(lambda record: with_session(record, "s")))
    assert seen == ["s"] * 3


def test_a_dead_letter_never_goes_to_the_topic_that_it_came_from(shop):
    shop.send(3)
    with pytest.raises(WrongUseError, match="its own dead_letter topic 'orders'"):
        shop.run(failing(1), producer={}, dead_letter="orders")
    assert len(shop.cluster.records("orders")) == 3


@pytest.mark.parametrize("retry", [None, Retry(on=ConnectionError)])
def test_a_run_of_dead_letters_that_no_retry_matches_is_an_error_in_the_log(shop, caplog, retry):
    shop.send(150)
    shop.run(failing(*range(150)), retry=retry, dead_letter=shop.dead_letter)
    (error,) = [each.getMessage() for each in caplog.records if each.levelname == "ERROR"]
    assert error.startswith("100 records in a row are dead letters")


@pytest.mark.parametrize(("topics", "warning"), [(["odrers"], "Topic odrers"), ([], "subscribe()")])
def test_a_consumer_that_has_nothing_to_read_says_so_once(shop, caplog, topics, warning):
    def main(cluster):
        with cluster.consumer(*topics, group_id="billing") as consumer:
            consumer.run(print)

    shop.cluster.start(main)
    shop.cluster.advance(60)
    assert caplog.text.count(warning) == 1
