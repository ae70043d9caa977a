"""The search blames every broken assignor, and no correct one."""

import pytest

from simulator import run
from simulator.testing import CheckFailed, check_assignor
from tests.check import zoo
from tests.check.naive import NAIVE


def failure(assignor, **options):
    with pytest.raises(CheckFailed) as caught:
        check_assignor(assignor, first=True, cases=3_000, **options)
    return caught.value.report


def extent(found):
    """How many members, topics and events a finding's scenario has."""
    result = run(found.scenario, optimum=False)
    members = {event.member for event in result.trace.events if type(event).__name__ == "Started"}
    topics = {event.topic for event in result.trace.events if hasattr(event, "topic")}
    return len(members), len(topics), len(found.scenario["events"])


def assert_small(found):
    members, topics, events = extent(found)
    assert members <= 4 and topics <= 3 and events <= 5, found.text


@pytest.mark.parametrize("assignor", zoo.ZOO, ids=lambda assignor: assignor.__name__)
def test_a_broken_assignor_is_caught_and_the_finding_replays(assignor):
    found = {each.rule: each for each in failure(assignor).violations}[zoo.ZOO[assignor]]
    if assignor is zoo.OneDigitOfRank:
        assert extent(found) == (11, 1, 0)
    else:
        assert_small(found)
    replayed = run(found.scenario, assignor, optimum=False).violations
    assert any(violation.message.startswith(found.message) for violation in replayed)


@pytest.mark.parametrize("assignor", NAIVE, ids=lambda assignor: assignor.__name__)
def test_a_naive_assignor_passes(assignor):
    assert check_assignor(assignor, cases=200).cases > 100


def test_an_error_names_the_users_own_line():
    [found] = failure(zoo.TrustsTopicsToExist).violations
    assert "raised TypeError" in found.message
    assert found.where.startswith("zoo.py:")
    assert found.where.endswith("in numbers: return sorted(cluster.partitions_for_topic(topic))")


def test_an_endless_loop_is_a_finding():
    [found] = failure(zoo.Loops, time_limit=0.5).violations
    assert "did not return within 0.5s" in found.message
    assert extent(found) == (2, 1, 0)


# `python -m benchmarks.check --full` does the following on ten seeds.


def test_kafka_pythons_round_robin_crashes():
    [found] = failure("kafka-python:roundrobin").violations
    assert "KeyError" in found.message
    assert_small(found)


def test_kafka_pythons_cooperative_sticky_snatches_and_strands():
    with pytest.raises(CheckFailed) as caught:
        check_assignor("kafka-python:cooperative-sticky", cases=600)
    found = {each.rule: each for each in caught.value.report.violations}
    assert_small(found["handover"])
    assert_small(found["coverage"])


def test_kafka_pythons_range_starves_a_member_in_some_orders():
    check_assignor("kafka-python:range", cases=100)
    with pytest.raises(CheckFailed) as caught:
        check_assignor("kafka-python:range", require="order-independent", cases=200)
    [found] = caught.value.report.violations
    assert "nothing when the members are listed as" in found.message
    assert_small(found)
