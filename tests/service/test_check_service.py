"""`check_service` catches each broken service, and lets its mended form pass.

`make services` tries ten seeds for each, and 2,000 histories for each mended one.
"""

import os
import subprocess
import sys
from collections import Counter

import pytest

from assignors import Batch
from simulator.testing import CheckFailed, Service, check_service
from tests.service.services import CASES, TOPICS, orders, running
from tests.virtual.flavours import FLAVOURS, TOPIC

FULL = bool(os.environ.get("SERVICES"))
RECORDS = list(orders())


def check(service, **options):
    check_service(service, **{"topics": TOPICS, "records": RECORDS} | options)


def finding(service, **options):
    with pytest.raises(CheckFailed) as caught:
        check(service, **options)
    return caught.value.report


@pytest.mark.parametrize("seed", range(10 if FULL else 1))
@pytest.mark.parametrize("name", CASES)
def test_a_broken_service_is_caught_and_shrunk_and_its_finding_replays(name, seed):
    case = CASES[name]
    report = finding(case.broken, seed=seed)
    assert report.events <= 3 and len(report.records) <= 5, report
    assert report.fault == case.fault, report
    assert finding(case.broken, replay=report.replay).story == report.story
    check(case.mended, replay=report.replay)


@pytest.mark.timeout(3_000 if FULL else 300)
@pytest.mark.parametrize("name", CASES)
def test_its_mended_form_passes(name):
    check(CASES[name].mended, cases=2_000 if FULL else 5)


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
@pytest.mark.parametrize("client", FLAVOURS)
def test_batches_that_write_onward_need_exactly_once(client, protocol):
    flavour = FLAVOURS[client]
    settings = {"group.id": "g", "auto.offset.reset": "earliest", "group.protocol": protocol}

    def copy(records, out):
        for record in records:
            out.send("out", flavour.value(record))

    def service(delivery):
        def main(cluster):
            name = cluster.process.name if delivery == "exactly-once" else None
            producer = flavour.producer(cluster, name)
            with flavour(cluster, settings, None).consumer as consumer:
                consumer.run(copy, delivery, output=producer, batch=Batch(8, max_wait=0.5))

        return Service(main, lambda cluster: sorted(r.value for r in cluster.records("out")))

    records = [(TOPIC, b"%d" % (n % 5), b"%d" % n) for n in range(20)]
    given = {"topics": {TOPIC: 3, "out": 1}, "records": records}
    assert finding(lambda: service("at-least-once"), **given).fault == "handled twice"
    check(lambda: service("exactly-once"), cases=200 if FULL else 10, **given)


def test_the_story_tells_what_happened_and_how_the_outcomes_differ():
    line = "seed=1 processes=2 stall@handling send:0 wait:300ms send:1"
    records = [("orders", b"org", b'{"id": %d}' % number) for number in range(2)]
    text = str(finding(CASES["overwrites_its_successor"].broken, records=records, replay=line))
    told = [line.split(" s  ")[1] for line in text.splitlines() if " s  " in line]
    first, second = told[1][0], told[3][0]
    assert [each.split(" to orders")[0].split(" orders[")[0] for each in told] == [
        "record 0 is sent",
        f"{first} stalls for 60 s, with a record in hand",
        "record 1 is sent",
        f"{second} is given",
        f"{second} handles record 0",
        f"{second} handles record 1",
        f"{first} handles record 0 again",
    ]
    assert "outcome['org'] is 0, and should be 1" in text
    assert text.endswith(f"replay={line!r}")


def test_the_order_among_partitions_is_not_taken_for_the_fault():
    """This service drops whatever it is given after a minute."""

    def service():
        stored = []

        def main(cluster):
            running(lambda record: cluster.now < 60 and stored.append(record.value["id"]))(cluster)

        return Service(main, lambda: sorted(stored))

    records = [("orders", b"%d" % n, b'{"id": %d}' % n) for n in range(2)]  # In two partitions.
    line = "seed=0 processes=1 stall:0 drain send:1 drain send:0"
    assert finding(service, records=records, replay=line).fault == "lost"


def test_faults_can_be_left_out():
    check(CASES["counter"].broken, without=["crash", "stall", "cut"], cases=8)
    assert "stall" in finding(CASES["counter"].broken, without=["crash", "cut"]).replay


def test_an_assertion_takes_the_place_of_equality():
    def nothing_is_lost(balances, expected):
        assert all(balances.get(key, 0) >= amount for key, amount in expected.items()), "short"

    check(CASES["counter"].broken, assertion=nothing_is_lost, cases=8)
    report = finding(CASES["at_most_once"].broken, assertion=lambda got, due: got >= due)
    assert report.problems[0] == "the assertion returned False"


def test_an_error_that_only_some_history_causes_comes_with_its_traceback():
    def service():
        seen = set()

        def insert(record):
            if record.value["id"] in seen:
                raise KeyError("duplicate key")
            seen.add(record.value["id"])

        return Service(running(insert), lambda: seen)

    with pytest.raises(CheckFailed, match="KeyError: 'duplicate key'") as caught:
        check(service)
    assert (caught.value.report.fault, len(caught.value.report.records)) == ("error", 1)
    assert "insert" in [
        entry.name
        for entry in pytest.ExceptionInfo.from_exception(caught.value.__cause__).traceback
    ]


@pytest.mark.slow
def test_the_hash_seed_changes_no_finding():
    program = (
        "from tests.service.test_check_service import *\n"
        "print(finding(CASES['invoices_twice'].broken))"
    )
    printed = {
        subprocess.check_output(
            [sys.executable, "-c", program], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "12"
    }
    assert len(printed) == 1


def _shared_state(counts=Counter()):  # noqa: B006
    return Service(running(lambda record: counts.update([record.key])), lambda: counts)


def _shared_set(unseen=set(range(len(RECORDS)))):  # noqa: B006, B008
    return Service(running(lambda record: unseen.remove(record.value["id"])), dict)


def _only_dead_letters():
    return Service(running(lambda record: record.vaule, dead_letter=lambda *_: None), dict)


def _another_topic():
    def main(cluster):
        cluster.consumer("invoices", group_id="billing").run(print)

    return Service(main, dict)


@pytest.mark.parametrize(
    ("arguments", "error", "complaint"),
    [
        ({"service": CASES["counter"].mended()}, TypeError, "a function that makes a Service"),
        ({"service": lambda: None}, TypeError, "must return Service"),
        ({"service": _shared_state}, ValueError, "Make the state afresh"),
        ({"service": _shared_set}, ValueError, "passed once and then failed"),
        ({"service": lambda: Service(running(id), object)}, ValueError, "two calm runs"),
        ({"service": _another_topic}, ValueError, "handled none of the records"),
        ({"service": _only_dead_letters}, ValueError, "every record became a dead letter"),
        ({"service": lambda: Service(running(lambda _: 1 / 0), dict)}, ZeroDivisionError, "zero"),
        ({"records": []}, ValueError, "nothing to check"),
        ({"records": [("order", b"", b"")]}, ValueError, r"records\[0\].*did you mean 'orders'"),
        ({"records": [("orders", "7", b"")]}, TypeError, r"records\[0\].*bytes"),
        ({"records": [b"value"]}, TypeError, r"records\[0\] must be \(topic, key, value\)"),
        ({"without": "crashes"}, ValueError, "did you mean 'crash'"),
        ({"cases": 0}, ValueError, "cases"),
        ({"replay": "send:1"}, ValueError, "must begin like"),
        ({"replay": "seed=1 processes=1 send:40"}, ValueError, "only 40 were given"),
        ({"replay": "seed=1 processes=1 explode"}, ValueError, "unknown step"),
    ],
)
def test_a_check_that_could_prove_nothing_is_refused(arguments, error, complaint):
    with pytest.raises(error, match=complaint):
        check(**{"service": CASES["counter"].mended, "records": RECORDS, "cases": 1} | arguments)
