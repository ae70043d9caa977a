"""The strategies and the state machine, as users' own tests meet them."""

from functools import partial

import pytest
from hypothesis import Phase, given, seed, settings
from hypothesis.stateful import run_state_machine_as_test

from simulator import InputError
from simulator.check.histories import history as draw_history
from simulator.check.smaller import size, smaller
from simulator.check.subject import examples
from simulator.scenario import build_scenario, dump_scenario, parse_duration, parse_scenario
from simulator.scenario.events import VERBS
from simulator.testing import Space, check_assignor, group_machine, histories
from tests.check import naive, zoo

EVERYTHING = Space(arguments=["slot", "weight", "load"], assignors=["range", ["sticky", "range"]])


def test_histories_are_valid_scenarios_and_use_every_kind_of_event():
    unseen = VERBS.keys() - {"rolling_restart", "scale", "lose_rack"}  # These are shorthands.
    for batch in range(50):
        for history in examples(partial(draw_history, space=EVERYTHING), 100, f"verbs/{batch}"):
            build_scenario(history)
            unseen.difference_update(*history["events"])
        if not unseen:
            break
    assert not unseen


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(histories(EVERYTHING))
def test_a_history_survives_saving_and_every_edit_makes_it_smaller(history):
    saved = parse_scenario(dump_scenario(history))
    assert saved.groups == build_scenario(history).groups
    before = repr(history)
    assert all(size(edited) < size(history) for edited in smaller(history))
    assert repr(history) == before


def test_the_state_machine_catches_a_broken_assignor():
    machine = group_machine(zoo.CooperativeInNameOnly)
    quick = settings(machine.TestCase.settings, phases=[Phase.generate], database=None)
    with pytest.raises(AssertionError, match=r"handover: generation \d+ gives"):
        run_state_machine_as_test(seed(0)(machine), settings=quick)


def test_a_constructor_may_refuse_what_it_is_offered():
    class Picky(naive.Modulo):
        def __init__(self, slot=0):
            if slot > 1:
                raise ValueError("no such slot")

    assert check_assignor(Picky, cases=100).ok


def test_a_factory_that_builds_no_assignor_is_refused():
    with pytest.raises(InputError, match="is no assignor"):
        check_assignor(dict)


def test_edits_keep_events_in_order():
    events = [{"at": at, "join": name} for at, name in [("5m", "b"), ("6m", "c"), ("7m", "d")]]
    history = {"topics": {"t": 1}, "groups": {"group": {"members": {"a": {}}}}, "events": events}
    for edited in smaller(history):
        times = [parse_duration(event["at"]) for event in edited["events"]]
        assert times == sorted(times)
