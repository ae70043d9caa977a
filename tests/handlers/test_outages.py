"""A dependency that is down, or that limits its callers."""

import logging
from itertools import pairwise

import pytest

from assignors import Batch, Retry, RetryAfter
from tests.handlers.shop import CALL_SECONDS, failing, most_in_a_second, number

OUTAGE = Retry(on=ConnectionError, outage=True)
BY_KEY = {"concurrency": 16, "order_by": "key"}


def down(shop, since, until):
    def call_api(*_):
        if since <= shop.cluster.now < until:
            raise ConnectionError

    return call_api


def test_an_api_that_is_down_for_a_minute_is_probed_and_then_used_up_to_its_limit(shop):
    shop.send(3000)
    shop.run(
        down(shop, 5, 65),
        retry=[OUTAGE, Retry(attempts=5)],
        dead_letter=shop.dead_letter,
        rate_limit=200,
        **BY_KEY,
    )
    assert sorted(shop.handled) == shop.all_but() and not shop.dead
    assert 0 < sum(not call.succeeded for call in shop.calls) < 60
    assert most_in_a_second(call.at for call in shop.calls) <= 200
    after = [call.at for call in shop.calls if call.at >= 65]
    assert len(after) > 2000
    assert after[-1] - after[0] < 1.2 * len(after) / 200


def test_probes_take_different_keys_and_work_ramps_up_after_one_succeeds(shop, caplog):
    shop.send(500, keys=100)
    shop.start(down(shop, 0, 30), retry=OUTAGE, **BY_KEY)
    shop.cluster.advance(20)
    during = shop.status()
    assert during.outage and during.alive and during.ready and during.handled == 0
    shop.cluster.drain()

    probes = [call for call in shop.calls[16:] if not call.succeeded]
    assert len({shop.sent[call.numbers[0]].key for call in probes}) == len(probes) > 5
    assert all(b.at - a.at > CALL_SECONDS for a, b in pairwise(probes))
    ends = [call.at for call in shop.calls if call.succeeded]
    assert [ends.count(at) for at in sorted(set(ends))][:6] == [1, 2, 4, 8, 16, 16]
    assert shop.is_in_order(shop.handled) and sorted(shop.handled) == shop.all_but()
    assert not shop.status().outage
    assert caplog.text.count("An outage has begun") == caplog.text.count("outage is over") == 1


@pytest.mark.parametrize("retry", [OUTAGE, Retry()], ids=["outage", "for ever"])
@pytest.mark.parametrize("batch", [{}, {"batch": 10}, {"batch": Batch(50, max_wait=0.1)}], ids=str)
def test_one_record_that_never_succeeds_does_not_stop_the_rest(shop, retry, batch):
    shop.send(200)
    shop.start(failing(7, error=ConnectionError), retry=retry, **BY_KEY, **batch)
    shop.trickle(100, every=0.5)
    shop.cluster.advance(60)
    assert sorted(shop.handled) == shop.all_but(7)
    assert shop.status().stuck == (shop.position(7),) and not shop.status().outage
    assert len(shop.times_of(7)) < 30


def test_an_outage_spends_no_attempts(shop):
    attempts = []

    def handle(record):
        down(shop, 0, 30)()
        attempts.append(shop.cluster.now)
        raise ValueError

    shop.send(1)
    shop.run(handle, retry=[OUTAGE, Retry(attempts=3)], dead_letter=shop.dead_letter)
    assert len(attempts) == 3 and isinstance(shop.dead[0], ValueError)


def test_stopping_does_not_wait_for_the_next_probe(shop):
    shop.send(50)
    process = shop.start(down(shop, 0, 1000), retry=OUTAGE, **BY_KEY)
    shop.cluster.advance(100)
    shop.consumers[0].stop()
    shop.cluster.advance(0.5)
    assert not process.running and shop.committed == 0


def test_a_run_of_dead_letters_slows_the_consumer_down_until_a_record_succeeds(shop, caplog):
    shop.send(1000)
    shop.run(down(shop, 0, 60), retry=Retry(attempts=5), dead_letter=shop.dead_letter, **BY_KEY)
    assert 100 <= len(shop.dead) < 200
    assert sorted([*shop.handled, *shop.dead]) == shop.all_but()
    (said,) = [each for each in caplog.records if each.levelno == logging.ERROR]
    assert "100 records in a row" in said.message
    assert shop.calls[-1].at < 63 and "back to its usual pace" in caplog.text


@pytest.mark.parametrize(("most", "slows_down"), [(None, False), (10, True)])
def test_max_dead_letters_says_when(shop, most, slows_down):
    shop.send(150)
    how = {"retry": Retry(attempts=2), "dead_letter": shop.dead_letter, "max_dead_letters": most}
    shop.run(down(shop, 0, 1000), **how, **BY_KEY)
    assert sorted(shop.dead) == shop.all_but()
    assert (shop.calls[-1].at - shop.calls[0].at > 5) == slows_down


def test_dead_letters_with_successes_between_them_slow_nothing_down(shop, caplog):
    shop.send(100)
    how = {"retry": Retry(attempts=1), "dead_letter": shop.dead_letter, "max_dead_letters": 10}
    shop.run(failing(*range(0, 100, 4)), **how)
    assert len(shop.dead) == 25 and "in a row" not in caplog.text


def test_the_earliest_retry_that_matches_applies(shop):
    errors = [KeyError, IndexError, ValueError]

    def handle(record):
        raise errors[number(record)]

    shop.send(3)
    retries = [Retry(attempts=2, on=KeyError), Retry(attempts=4, on=LookupError)]
    shop.run(handle, retry=retries, dead_letter=shop.dead_letter)
    assert [len(shop.times_of(n)) for n in range(3)] == [2, 4, 1]
    assert [type(shop.dead[n]) for n in range(3)] == errors


@pytest.mark.parametrize("retry", [None, Retry(max_backoff=1)])
def test_retry_after_sets_one_wait_of_one_key(shop, retry):
    def handle(record):
        if number(record) == 0 and not shop.times_of(0):
            raise RetryAfter(40)

    shop.send(20, keys=10)
    shop.run(handle, retry=retry, **BY_KEY)
    first, second = shop.times_of(0)
    assert second - first == pytest.approx(40 + CALL_SECONDS, abs=0.005)
    assert shop.handled[-2:] == [0, 10]


def test_retry_after_is_limited_by_attempts(shop):
    shop.send(1)
    handle = failing(0, error=lambda _: RetryAfter(5))
    shop.run(handle, retry=Retry(attempts=3), dead_letter=shop.dead_letter)
    assert len(shop.calls) == 3 and isinstance(shop.dead[0], RetryAfter)


def test_retry_after_as_an_outage_holds_every_handler_back(shop):
    def handle(record):
        if len(shop.calls) == 50:
            raise RetryAfter(20)

    shop.send(200)
    shop.run(handle, retry=Retry(on=RetryAfter, outage=True), **BY_KEY)
    refused_at = shop.calls[50].at
    assert not [call for call in shop.calls if refused_at + 0.02 < call.at < refused_at + 20]
    assert shop.calls[-1].at < refused_at + 21


@pytest.mark.parametrize(
    "how",
    [
        {},
        BY_KEY,
        {"batch": 2, "concurrency": 4},
        {"batch": Batch(2), **BY_KEY},
        {"delivery": "effectively-once", "processed": {"records_per_transaction": 5}},
    ],
    ids=str,
)
def test_the_rate_limit_covers_retries_too(shop, how):
    def handle(*_):
        if len(shop.calls) % 3 == 0:
            raise ValueError

    shop.send(60)
    shop.start(handle, retry=Retry(backoff=0.001, max_backoff=0.001), rate_limit=20, **how)
    shop.advance_until(lambda: shop.committed == 60, step=1, within=15)
    assert 18 <= most_in_a_second(call.at for call in shop.calls) <= 20


def test_a_rate_limit_may_be_below_one_call_a_second(shop):
    shop.send(5)
    shop.run(rate_limit=0.1, **BY_KEY)
    assert all(10 <= b.at - a.at < 10.5 for a, b in pairwise(shop.calls))
