"""One consumer that goes from `poll()` to `run()` and back, while records are on their way."""

import time

import pytest

from tests.consumer.support import field, place, stop
from tests.consumer.traffic import fill, keyed, offsets_by_key, polled


@pytest.fixture
def reading(group, proxy):
    """A consumer that has its partitions, on a network where replies take a moment."""
    consumer = group.consumer(bootstrap_servers=proxy.bootstrap)
    group.wait(lambda: polled(consumer) or len(consumer.assignment()) == 4)
    group.wait(lambda: polled(consumer) or proxy.requests()["Fetch"] > 3)
    proxy.delay_replies("Metadata", 0.3)
    return consumer


def test_keys_stay_in_order_when_run_follows_poll(group, reading):
    fill(group, keyed(2400, 8))
    seen = []
    for _ in range(5):
        seen += polled(reading, 0)
        time.sleep(0.03)

    def handle(record):
        time.sleep(0.002 * (field(record, "offset") % 3))
        seen.append(record)

    group.start(handle, reading, concurrency=4, order_by="key")
    group.wait(lambda: len(seen) >= 2400)
    assert offsets_by_key(seen) == {b"%d" % key: [*range(key, 2400, 8)] for key in range(8)}


@pytest.mark.parametrize("stopped_by", ["order_by", "handler"])
def test_poll_returns_all_that_run_left(group, reading, stopped_by):
    seen = []

    def key_of(record):
        if stopped_by == "order_by":
            reading.stop()
        return field(record, "key")

    def handle(record):
        seen.append(record)
        reading.stop()

    fill(group, [(0, key, b"") for key in (b"a", b"a", b"b", b"c", b"c", b"b")], linger_ms=100)
    reading.run(handle, order_by=key_of)
    last = group.send(partitions=group.partitions[:1], key=b"last")[0]
    group.wait(lambda: seen.extend(polled(reading)) or last in map(place, seen))
    assert sorted(map(place, seen)) == group.sent
    assert all(offsets == sorted(offsets) for offsets in offsets_by_key(seen).values())


def test_keys_stay_in_order_when_run_gets_another_order_by(group):
    fill(group, keyed(600, 6))
    consumer, seen = group.consumer(), []

    def handle(record):
        seen.append(record)
        if len(seen) % 100 == 0:
            consumer.stop()

    for order_by in ("key", None, lambda record: int(field(record, "key")) % 2, "key"):
        consumer.run(handle, order_by=order_by)
    group.start(seen.append, consumer)
    group.wait(lambda: len(seen) >= 600)
    stop(consumer)
    assert offsets_by_key(seen) == {b"%d" % key: [*range(key, 600, 6)] for key in range(6)}
