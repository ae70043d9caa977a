"""Grades, and the requirements that make rules of them."""

import pytest

from assignors import CooperativeStickyAssignor
from simulator import InputError, run
from simulator.testing import CheckFailed, check_assignor
from tests.check import naive


def grades(assignor):
    report = check_assignor(assignor, cases=10, grade=True)
    return {grade.name: grade for grade in report.grades}


def faults(assignor):
    return {name for name, grade in grades(assignor).items() if not grade.good} - {"time"}


def test_an_optimal_assignor_gets_full_marks():
    marks = grades(CooperativeStickyAssignor)
    assert [name for name in marks if not marks[name].good and name != "time"] == []
    assert marks["balance"].figures["changes"] > 50
    assert marks["moves"].figures["moves"] == marks["moves"].figures["fewest"] > 0
    assert marks["rounds"].figures == {"most": 2}
    assert marks["time"].figures["members"] >= 40


def test_each_shortcoming_is_graded_and_fails_nothing():
    assert faults(naive.AsListed) == {"balance", "moves", "member order"}
    assert faults(naive.NeverMoves) == {"balance"}


def test_state_on_the_class_is_named_and_put_back():
    before = naive.SharedTurn.turn
    assert "SharedTurn.turn" in grades(naive.SharedTurn)["shared state"].text
    assert naive.SharedTurn.turn == before


@pytest.mark.parametrize(
    ("quality", "assignor", "words"),
    [
        ("balanced", naive.OneTakesAll, "could be more even"),
        ("sticky", "roundrobin", "from live owners"),
        ("copartitioned", "roundrobin", "splits"),
        ("order-independent", naive.AsListed, "when the members are listed as"),
    ],
)
def test_a_required_quality_is_a_rule_that_the_scenario_keeps(quality, assignor, words):
    with pytest.raises(CheckFailed) as caught:
        check_assignor(assignor, require=quality, first=True)
    [found] = caught.value.report.violations
    assert found.rule == quality and words in found.message
    assert found.message in [each.message for each in run(found.scenario, assignor).violations]
    assert run(found.scenario | {"expect": {}}, assignor).ok


def test_a_misspelt_quality_is_refused():
    with pytest.raises(InputError, match="did you mean 'balanced'"):
        check_assignor("range", require="balance")
