"""What an operator sees of failing handlers."""

import pytest

from assignors import Batch, Retry
from assignors.delivery.errors import HandlerTimeoutError
from tests.handlers.shop import failing, number


@pytest.mark.parametrize("how", [{}, {"batch": 4}, {"batch": Batch(16)}], ids=str)
def test_the_counts_add_up(shop, how):
    shop.send(50)
    shop.run(failing(3, 30), retry=Retry(attempts=3), dead_letter=shop.dead_letter, **how)
    status = shop.status()
    assert (status.handled, status.dead, status.in_hand, status.stuck) == (48, 2, 0, ())
    assert status.retried >= 4 if how else status.retried == 4
    assert status.oldest_waiting is None and status.alive


def test_records_that_fail_or_are_long_in_hand_are_named_and_aged(shop):
    shop.seconds_for = lambda record: 100 if number(record) == 5 else 0.01
    shop.send(40, keys=20)
    shop.start(failing(3), retry=Retry(), concurrency=4, order_by="key")
    shop.cluster.advance(20)
    assert shop.status().stuck == (shop.position(3),)
    shop.cluster.advance(30)
    status = shop.status()
    assert status.stuck == tuple(sorted(map(shop.position, (3, 5))))
    assert (status.handled, status.in_hand, status.lag) == (36, 1, 4)
    assert status.oldest_waiting == pytest.approx(50, abs=0.01) and status.alive


def test_a_broker_that_is_out_of_reach_is_no_reason_to_restart(shop):
    process = shop.start()
    shop.cluster.advance(10)
    process.cut(100)
    shop.cluster.advance(90)
    assert shop.status().alive and not shop.status().ready


@pytest.mark.parametrize("shop", ["threads"], indirect=True)
def test_a_handler_that_hangs_is_one(shop):
    shop.seconds_for = lambda record: 500
    shop.send(1)
    shop.start()
    shop.cluster.advance(290)
    assert shop.status().alive
    shop.cluster.advance(60)
    assert not shop.status().alive
    with pytest.raises(HandlerTimeoutError):
        shop.cluster.advance(200)


@pytest.mark.parametrize("shop", ["threads"], indirect=True)
def test_and_so_is_a_run_that_has_raised(shop):
    shop.send(1)
    consumer = shop.consumer()
    with pytest.raises(ValueError):
        consumer.run(failing(0))
    assert not consumer.status().alive


def test_every_dead_letter_is_logged_and_each_kind_of_error_once_with_its_stack(shop, caplog):
    def handle(record):
        if number(record) == 4:
            raise KeyError(record.key)
        raise ValueError(record.key)

    shop.send(5)
    shop.run(handle, retry=Retry(attempts=3), dead_letter=shop.dead_letter, concurrency=4)
    dead = [line for line in caplog.messages if "goes to dead_letter" in line]
    for _, partition, offset in map(shop.position, range(5)):
        assert sum(f"offset {offset} of partition {partition} " in line for line in dead) == 1
    stacks = [line for line in caplog.messages if "Traceback" in line]
    assert sorted(line.splitlines()[-1] for line in stacks) == ["KeyError", "ValueError"]
    assert all("in handle" in line for line in stacks) and "key-" not in caplog.text


def test_a_flood_of_failures_is_a_line_a_second(shop, caplog):
    shop.send(100)
    shop.start(failing(*range(100)), retry=Retry(max_backoff=0.2), concurrency=16, order_by="key")
    shop.advance_until(lambda: shop.calls)
    shop.cluster.advance(3)
    lines = [line for line in caplog.messages if line.startswith("Record at")]
    assert len(shop.calls) > 1000 and len(lines) <= 4
    assert "failures not shown" in lines[-1] and "key-" not in caplog.text
