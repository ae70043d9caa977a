import random
from collections import Counter

import confluent_kafka
import pytest

from simulator.errors import InputError
from simulator.keys import HotKey, analyse_keys

THEIRS = {"murmur2": confluent_kafka.murmur2, "crc32": confluent_kafka.consistent}


def skewed(records, distinct):
    rng = random.Random(3)
    return [b"user-%d" % int(distinct * rng.random() ** 4) for _ in range(records)]


def share_moved(keys, report, change):
    old, new = THEIRS[report.hash], THEIRS[change.hash]
    return sum(old(k, report.partitions) != new(k, change.partitions) for k in keys) / len(keys)


def loads_by(hash_name, keys, partitions):
    loads = Counter(THEIRS[hash_name](key, partitions) for key in keys)
    return [loads[number] for number in range(partitions)]


@pytest.mark.parametrize(("name", "other"), [("murmur2", "crc32"), ("crc32", "murmur2")])
def test_every_figure_equals_a_plain_count_by_librdkafka(name, other):
    keys = skewed(65_000, 3000)
    report = analyse_keys(iter(keys), 7, hash=name, top=3)
    assert report.exact
    assert (report.records, report.distinct_keys) == (65_000, len(set(keys)))
    assert report.records_by_partition == loads_by(name, keys, 7)
    assert report.skew == pytest.approx(max(report.records_by_partition) / (65_000 / 7))
    assert report.hottest == [
        HotKey(key.decode(), THEIRS[name](key, 7), count, count)
        for key, count in Counter(keys).most_common(3)
    ]
    assert [(c.partitions, c.hash) for c in report.changes] == [(11, name), (14, name), (7, other)]
    for change in report.changes:
        assert change.records_moved == share_moved(keys, report, change)
        assert change.keys_moved == share_moved(set(keys), report, change)
        busiest = max(loads_by(change.hash, keys, change.partitions))
        assert change.skew == pytest.approx(busiest / (65_000 / change.partitions))


def test_past_the_exact_limit_records_stay_exact_and_estimates_stay_close():
    keys = skewed(240_000, 3_000_000)
    keys += [b"late", b"cold-0"] + [b"late"] * 999  # a hot key that only starts at the end
    truth = Counter(keys)
    report = analyse_keys(keys, 8, top=50)
    assert not report.exact
    assert report.records_by_partition == loads_by("murmur2", keys, 8)
    assert report.distinct_keys == pytest.approx(len(truth), rel=0.02)
    assert [hot.key.encode() for hot in report.hottest[:4]] == [k for k, _ in truth.most_common(4)]
    assert all(h.records <= truth[h.key.encode()] <= h.records_at_most for h in report.hottest)
    for change in report.changes:
        assert change.records_moved == share_moved(keys, report, change)
        assert change.keys_moved == pytest.approx(share_moved(truth, report, change), abs=0.01)


def test_a_hot_key_that_was_once_forgotten_gets_honest_bounds():
    keys = [b"sleeper", *(b"%d" % n for n in range(100_000)), *[b"sleeper"] * 9]
    (hot,) = analyse_keys(keys, 4).hottest
    assert (hot.key, hot.records, hot.records_at_most) == ("sleeper", 9, 10)


def test_growing_from_four_to_six_moves_order_1():
    report = analyse_keys(["order-1"], 4, grow_to=[6])
    assert report.records_by_partition == [0, 0, 1, 0]
    assert report.changes[0].keys_moved == 1


def test_id_mod_shows_the_skew_of_ids_with_a_stride():
    report = analyse_keys(range(-400, 400, 2), 4, hash="id-mod", grow_to=[5])
    assert report.records_by_partition == [200, 0, 200, 0]
    assert [change.hash for change in report.changes] == ["id-mod", "murmur2", "crc32"]
    assert report.changes[0].skew == 1


def test_text_bytes_and_integers_are_one_key_and_none_is_no_key():
    report = analyse_keys(["42", b"42", 42, bytearray(b"42"), None], 3)
    assert (report.records, report.distinct_keys, report.unkeyed_records) == (4, 1, 1)


def test_long_keys_that_start_alike_are_told_apart_but_not_kept_whole():
    report = analyse_keys(["x" * 9000 + end for end in "aabbb"], 3)
    assert [(hot.records, len(hot.key)) for hot in report.hottest] == [(3, 203), (2, 203)]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"partitions": 0}, "at least 1 partition"),
        ({"partitions": 10**12}, "over the limit"),
        ({"grow_to": [10**12]}, "over the limit"),
        ({"grow_to": range(5, 99)}, "over the limit of 10 partition counts"),
        ({"grow_to": [4]}, "cannot grow to 4"),
        ({"top": -1}, "cannot list"),
        ({"hash": "murmur"}, "did you mean 'murmur2'"),
        ({"hash": "id-mod"}, "id-mod needs integer keys: 'a' is not"),
        ({"keys": [None]}, "found no keys"),
        ({"keys": [True]}, "not True"),
    ],
)
def test_bad_arguments(arguments, cause):
    with pytest.raises(InputError, match=cause):
        analyse_keys(**{"keys": ["a"], "partitions": 4} | arguments)
