"""The buffer is bounded in bytes, and what fills it stops no other partition."""

import pytest

from assignors import Retry
from tests.consumer.support import Rig, field, place
from tests.consumer.traffic import fill, run_program

BUFFER_MB = 64
"""The most that docs/guides/service.md promises."""


@pytest.mark.parametrize(
    ("partitions", "stuck", "waiting", "size"),
    [(4, 1, 400, 200_000), (64, 39, 24, 100_000)],
    ids=["one deep", "many shallow"],
)
def test_a_stuck_key_never_stops_another_partition(group, partitions, stuck, waiting, size):
    with Rig(group.broker, partitions, group.client) as rig:
        value, mended, failing, handled = bytes(size), rig.gate(), set(), []
        # Between the records that wait are ones that get done, so the buffer cannot just be cut.
        keys = ([b"stuck"] * 4 + [b"other"]) * (waiting // 4)
        backlog = [(number, key, value) for number in range(stuck) for key in keys]
        fill(rig, backlog, compression_type="gzip")

        def handle(record):
            if field(record, "key") == b"stuck" and not mended.is_set():
                failing.add(field(record, "partition"))
                raise ConnectionError
            handled.append(place(record))

        rig.start(handle, concurrency=4, order_by="key", retry=Retry(max_backoff=0.5))
        rig.wait(lambda: failing and rig.committed())
        for _ in range(3):
            healthy = [(number, b"healthy", value) for number in range(stuck, partitions)]
            fill(rig, healthy, compression_type="gzip")
            rig.wait(lambda: set(rig.sent[len(backlog) :]) <= set(handled), timeout=45)
        mended.set()
        rig.wait_until_committed()
        assert sorted(handled) == sorted(rig.sent)


PEAK = """
    import time
    from pathlib import Path

    consumer, seen = make(stock={stock}), []

    def handle(record):
        time.sleep(0.05)
        seen.append(None)
        if len(seen) == 40:
            peak = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
            print(int(peak) // 1024, flush=True)
            __import__("os")._exit(0)

    while {stock}:
        if hasattr(consumer, "consume"):
            consumer.poll(1) is None or handle(None)
        else:
            # It would abandon a join that outlasts a short poll.
            [handle(record) for each in consumer.poll(30_000).values() for record in each]
    consumer.run(handle)
"""
SHAPES = {
    "compressed": lambda rig: fill(rig, [(0, None, bytes(330_000))] * 900, compression_type="gzip"),
    "headers": lambda rig: fill(rig, [(0, None, b"")] * 15_000, headers={"h": bytes(20_000)}),
    "keys": lambda rig: fill(rig, [(0, bytes(20_000), b"")] * 15_000),
}


@pytest.mark.parametrize(
    "shape", ["compressed", *(pytest.param(s, marks=pytest.mark.slow) for s in ("headers", "keys"))]
)
def test_the_buffer_counts_every_byte_of_a_backlog_of_300_mb(group, shape):
    SHAPES[shape](group)
    group.callback(group.broker.delete_topic, group.topic)
    settings = {"max_poll_records": 10} if group.client == "kafka-python" else {}
    peaks = []
    for stock in (True, False):
        group.group += "-again"
        peaks.append(int(run_program(group, PEAK.format(stock=stock), **settings)))
    # Twice, since a record is held both as it was read and as it was decoded.
    assert peaks[1] - peaks[0] < 2 * BUFFER_MB, peaks
