import itertools
import zlib
from datetime import date

import pytest

from simulator import InputError
from simulator.testing import CheckFailed, check_partitioner


class Crc:
    def partition(self, topic, key, key_bytes, value, value_bytes, cluster):
        choices = sorted(self.choices(cluster, topic))
        return choices[self.number(key, key_bytes, value_bytes) % len(choices)]

    def choices(self, cluster, topic):
        return cluster.partitions_for_topic(topic)

    def number(self, key, key_bytes, value_bytes):
        return zlib.crc32(key_bytes or b"")


def variant(**methods):
    return type("Variant", (Crc,), methods)


def refuse(*arguments):
    raise ValueError("not ours")


TURNS = itertools.count()
BROKEN = [
    ("in-range", variant(choices=lambda self, cluster, topic: range(4))),
    ("in-range", variant(partition=lambda *arguments: None)),
    ("in-range", variant(partition=lambda *arguments: -1)),
    ("stable-key", variant(number=lambda self, key, raw, value: hash(raw) if raw else 0)),
    ("stable-key", variant(number=lambda *arguments: next(TURNS))),
    ("stable-key", variant(number=lambda self, key, raw, value: zlib.crc32(value))),
    ("lost-leader", variant(choices=lambda _, c, t: c.available_partitions_for_topic(t) or [0])),
    ("partitioner-error", variant(number=lambda self, key, raw, value: zlib.crc32(raw))),
    (
        "partitioner-error",
        variant(number=lambda self, key, raw, value: 0 if raw is None else raw[0]),
    ),
]


@pytest.mark.parametrize(("rule", "partitioner"), BROKEN)
def test_a_broken_partitioner_is_caught_with_few_keys(rule, partitioner):
    with pytest.raises(CheckFailed) as caught:
        check_partitioner(partitioner, cases=100)
    [found] = caught.value.report.violations
    assert found.rule == rule
    assert len(found.scenario["keys"]) <= 2


@pytest.mark.parametrize(
    "partitioner",
    [
        "key",
        "key(hash=crc32, partitions=16)",
        "id-mod",
        "reserved(audit)",
        "kafka-python:default",
        "kafka-python:sticky",
        variant(number=lambda self, key, raw, value: len(key.decode()) if key else 0),
        variant(number=lambda self, key, raw, value: int(key or 0)),
    ],
)
def test_a_correct_partitioner_passes(partitioner):
    assert check_partitioner(partitioner, cases=60).ok


def test_skew_is_a_grade():
    [even] = check_partitioner("id-mod", cases=1).grades
    [lumped] = check_partitioner(variant(number=lambda *arguments: 0), cases=1).grades
    assert (even.good, even.figures) == (True, {"skew": 1, "unused": 0})
    assert (lumped.good, lumped.figures) == (False, {"skew": 12, "unused": 11})


def test_refusing_every_record_is_no_pass():
    with pytest.raises(InputError, match=r"refuses every record.*not ours"):
        check_partitioner(variant(number=refuse), cases=10)


ByCustomer = variant(partition=lambda _, t, k, kb, value, vb, c: value["customer"] % count(c, t))


def count(cluster, topic):
    return len(cluster.partitions_for_topic(topic))


def test_a_partitioner_that_reads_its_users_fields_is_checked_on_their_records():
    with pytest.raises(InputError, match=r"KeyError: 'customer'.*--records"):
        check_partitioner(ByCustomer, cases=20)
    records = [(f"c{n % 24}", {"customer": n % 24, "order": n}) for n in range(96)]
    report = check_partitioner(ByCustomer, records=records, cases=20)
    assert report.to_json()["grades"]["skew"]["skew"] == 1


@pytest.mark.parametrize(
    ("rule", "records"),
    [
        ("stable-key", [("a", {"customer": 1}), ("a", {"customer": 2})]),
        ("partitioner-error", [("a", {"customer": 1}), ("b", {})]),
    ],
)
def test_the_users_records_show_its_faults(rule, records):
    with pytest.raises(CheckFailed) as failed:
        check_partitioner(ByCustomer, records=records, cases=50)
    assert [each.rule for each in failed.value.report.violations] == [rule]


def test_any_key_and_value_reach_it_as_given_and_serialized():
    seen = set()
    spy = variant(partition=lambda _, t, *record: seen.add(record[:4]) or 0)
    day = date(2024, 5, 1)
    records = [(7, None), (b"\xff", b"raw"), ("a", day), (None, "x\ud83d")]
    check_partitioner(spy, records=records, cases=5)
    assert seen == {
        (7, b"7", None, None),
        (b"\xff", b"\xff", b"raw", b"raw"),
        ("a", b"a", day, b'"2024-05-01"'),
        (None, None, "x\ud83d", b"x?"),
    }


def test_a_key_error_on_some_records_is_a_fault():
    faulty = variant(number=lambda self, key, raw, value: zlib.crc32(raw) if raw else {}["default"])
    with pytest.raises(CheckFailed, match="KeyError"):
        check_partitioner(faulty)
