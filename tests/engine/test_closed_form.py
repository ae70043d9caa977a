"""A counted backlog is worked out, not played. Here the real consumer works through the same one.

It runs in a `Cluster`, so its scheduler, lanes and commits are those of production.
"""

from collections import Counter
from random import Random
from statistics import fmean

import pytest

import simulator
from simulator.testing import Cluster

RATE = 20
SETTINGS = {"client": "group-consumer", "assignor": "cooperative-sticky", "rate": RATE}


def really(lags, shares, crash_after=None, **arguments):
    """When each handler call ended, with its record. A second process follows a crashed one."""
    calls, draw = [], Random(0).random

    def main(cluster):
        def handle(record):
            calls.append((cluster.now, (record.partition, record.offset)))

        with cluster.consumer("t", group_id="g", auto_offset_reset="earliest") as consumer:
            consumer.run(handle, **arguments)

    with Cluster({"t": len(lags)}, handler_time=1 / RATE) as cluster:
        for partition, (lag, share) in enumerate(zip(lags, shares, strict=True)):
            for number in range(lag):
                key = b"hot" if draw() < share else b"%d" % number
                cluster.send("t", b"", key, partition=partition)
        first = cluster.start(main)
        if crash_after:
            while not calls:
                cluster.advance(0.05)
            cluster.advance(crash_after)
            first.crash()
            cluster.start(main)
        cluster.drain()
    return calls


def counted(lags, shares, crash_after=None, **settings):
    """The member owns its partitions from time 0."""
    owns = {"t": list(range(len(lags)))}
    scenario = {
        "topics": {"t": len(lags)},
        "groups": {
            "g": SETTINGS | settings | {"members": {"a": {"owns": owns}}, "lag": {"t": lags}}
        },
        "producers": {"p": {"topic": "t", "partition_rates": 0, "hot_key_share": shares}},
    }
    if crash_after:
        scenario["events"] = [{"at": f"{crash_after:.3f}s", "restart": "a", "graceful": False}]
    return simulator.run(scenario, optimum=False).groups["g"].records


@pytest.mark.parametrize(
    ("lags", "shares", "concurrency", "order_by"),
    [
        ([300, 100], [0, 0], 1, "partition"),
        ([300, 300, 300, 300], [0] * 4, 2, "partition"),
        ([600, 100, 100], [0] * 3, 8, "partition"),
        ([3_000], [0], 8, "key"),
        ([3_000], [0.05], 8, "key"),
        ([3_000], [0.4], 8, "key"),
        ([400], [1], 8, "key"),
        ([500, 3_000], [1, 0], 8, "key"),
        ([1_500, 1_500, 200], [0.5, 0.25, 0], 16, "key"),
    ],
)
def test_a_backlog_takes_as_long_to_drain(lags, shares, concurrency, order_by):
    real_order = "key" if order_by == "key" else None
    calls = really(lags, shares, concurrency=concurrency, order_by=real_order)
    real_seconds = calls[-1][0] - calls[0][0] + 1 / RATE
    found = counted(lags, shares, concurrency=concurrency, order_by=order_by)
    assert found.processed == len(calls) == sum(lags)
    assert found.delay_ms["max"] / 1_000 == pytest.approx(real_seconds, rel=0.1)


@pytest.mark.parametrize(
    ("arguments", "settings"),
    [
        ({}, {}),
        ({"commit_interval": 3}, {"commit_interval": "3s"}),
        ({"concurrency": 4}, {"concurrency": 4}),
        ({"concurrency": 4, "order_by": "key"}, {"concurrency": 4, "order_by": "key"}),
        ({"delivery": "at-most-once"}, {"delivery": "at-most-once"}),
    ],
)
def test_a_crash_repeats_or_loses_as_much(arguments, settings):
    """On average over crashes at every phase of the commit interval, to a quarter of the most."""
    interval = arguments.get("commit_interval", 1)
    handlers = 4 if "order_by" in arguments else 1
    lags, real, ours = [RATE * handlers * 9], [], []
    for phase in range(6):
        crash_after = 3.07 + interval * phase / 6
        times = Counter(record for _, record in really(lags, [0], crash_after, **arguments))
        real.append((times.total() - len(times), lags[0] - len(times)))
        found = counted(lags, [0], crash_after, **settings)
        ours.append((found.duplicated, found.lost))
    expected = [fmean(column) for column in zip(*real, strict=True)]
    assert sum(expected) > 0
    assert [fmean(column) for column in zip(*ours, strict=True)] == pytest.approx(
        expected, abs=RATE * handlers * interval / 4
    )
