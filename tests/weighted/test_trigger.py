"""Skew that lasts starts a rebalance, and nothing makes that flap."""

import math
import random
from itertools import pairwise

import pytest

from assignors import WeightedAssignor
from assignors.plugins.weighted.sources import LoadMeter
from assignors.protocol.client import Offsets
from tests.sticky.generated import owners
from tests.weighted.support import Table

COOLDOWN = 30


def measuring(members=2, partitions=4, **arguments):
    table = Table({"t": partitions})
    for member in range(members):
        table.join(f"m{member}", WeightedAssignor(**{"load": "rate"} | arguments))
    table.settle()
    return table


def heat_on_one_member(table):
    hot = max((share.get("t", []) for share in table.shares.values()), key=len)[:2]
    return [500 if number in hot else 10 for number in range(4)]


def parted(table, rates):
    return len({m for (_, number), m in owners(table.shares).items() if rates[number] == 500}) == 2


def calm(**arguments):
    table = measuring(**arguments)
    table.run(300, lambda now: [10] * 4)
    table.repairs.clear()
    return table


@pytest.mark.parametrize("load", ["rate", "lag"])
def test_skew_that_lasts_is_repaired_once(load):
    table = calm(load=load)
    rates = heat_on_one_member(table)
    table.run(3600, lambda now: rates)
    [(at, moved)] = table.repairs
    assert 300 + COOLDOWN <= at <= 300 + 1.5 * COOLDOWN
    assert moved and parted(table, rates)


def test_a_live_mapping_is_watched_too():
    loads = {("t", number): 10 for number in range(4)}
    table = calm(load=loads)
    rates = heat_on_one_member(table)
    loads.update({("t", number): rate for number, rate in enumerate(rates)})
    table.run(600, lambda now: [0] * 4)
    assert len(table.repairs) == 1 and parted(table, rates)


def test_a_member_that_knows_less_than_the_leader_comes_to_rest():
    table = Table({"t": 4}).join("a", WeightedAssignor(load=lambda topic, number: 10 + number))
    table.join("b", WeightedAssignor(load=lambda topic, number: None)).settle()
    table.run(3600, lambda now: [0] * 4)
    assert [moved for _, moved in table.repairs] == [0]


def test_a_member_that_goes_quiet_offers_to_help():
    table = measuring()
    rates = heat_on_one_member(table)
    table.run(300, lambda now: [500] * 4)
    table.run(300, lambda now: rates)
    assert parted(table, rates)


@pytest.mark.parametrize("load", ["rate", "lag"])
def test_a_giant_that_gives_way_to_two_on_its_member_is_noticed_though_no_sum_changes(load):
    table = calm(load=load)
    rates = heat_on_one_member(table)
    giant, silent = (number for number, rate in enumerate(rates) if rate == 500)
    before = [{giant: 1_000, silent: 0}.get(number, 10) for number in range(4)]
    table.run(300, lambda now: before)
    assert not parted(table, rates)
    table.run(600, lambda now: rates)
    assert parted(table, rates)


def test_the_plan_outlasts_a_silent_night():
    table = measuring()
    table.run(300, lambda now: [900, 300, 300, 300])
    plan = table.shares
    assert {"t": [0]} in plan.values()
    table.run(3000, lambda now: [0] * 4)
    assert table.shares == plan


def test_figures_move_with_their_partitions():
    table = measuring()
    table.run(60, lambda now: [900, 300, 300, 300])
    assert table.repairs[-1][1]
    table.join("m2", WeightedAssignor(load="rate")).settle()
    assert {"t": [0]} in table.shares.values()
    assert table.settle() == 0


def test_a_burst_starts_nothing():
    table = calm()
    rates = heat_on_one_member(table)
    table.run(3600, lambda now: rates if now % 300 < 10 else [10] * 4)
    assert not table.repairs


def test_an_endless_cooldown_turns_it_off():
    table = calm(cooldown=math.inf)
    rates = heat_on_one_member(table)
    table.run(3600, lambda now: rates)
    assert not table.repairs


@pytest.mark.parametrize("tolerance", [0, 0.1])
@pytest.mark.parametrize("rate", [0.02, 1, 30])
def test_random_arrivals_at_steady_rates_come_to_rest(rate, tolerance):
    rng = random.Random(rate)

    def arrivals(mean):
        count, elapsed = 0, rng.expovariate(mean)
        while elapsed < 3:
            count, elapsed = count + 1, elapsed + rng.expovariate(mean)
        return count / 3

    table = measuring(3, 9, tolerance=tolerance)
    table.run(3600, lambda now: [arrivals(rate / rank) for rank in range(1, 10)])
    assert all(at < 3 * COOLDOWN for at, _ in table.repairs)


@pytest.mark.parametrize("half_period", [45, 100, 300, 900])
def test_a_load_that_swings_is_soon_left_alone(half_period):
    table = measuring()
    swings = [900, 300, 300, 300], [300, 300, 300, 900]
    table.run(4 * 3600, lambda now: swings[int(now // half_period) % 2])
    moving = [at for at, moved in table.repairs if moved]
    assert 1 <= len(moving) <= 5
    assert table.repairs[-1][0] < 2 * 3600


def test_a_load_that_chases_the_plan_cannot_hurry_it():
    table = measuring()
    table.run(2 * 3600, lambda now: heat_on_one_member(table))
    waits = [later - earlier for (earlier, _), (later, _) in pairwise(table.repairs)]
    assert all(wait >= COOLDOWN * min(2**repairs, 32) for repairs, wait in enumerate(waits, 1))
    assert len(waits) > 5


def test_calm_brings_the_short_wait_back():
    table = calm()
    for _ in range(4):
        started, rates = table.now, heat_on_one_member(table)
        table.run(1.5 * COOLDOWN, lambda now, rates=rates: rates)
        assert table.repairs[-1][0] > started and parted(table, rates)
        table.run(34 * COOLDOWN, lambda now, rates=rates: rates)


def test_meters_count_what_is_written_and_lag_adds_the_backlog():
    rate, lag = LoadMeter(30, lag=False), LoadMeter(30, lag=True)
    for now in range(100):
        for meter in rate, lag:
            meter.observe(now, {("t", 0): Offsets(0, 50 * now), ("t", 1): Offsets(0, 3000)})
    both = [("t", 0), ("t", 1)]
    assert [*rate.figures(both).values()] == [50, 0]
    assert [*lag.figures(both).values()] == pytest.approx([50 + 4950 / 600, 5])
    rate.observe(100, {("t", 0): Offsets(0, 7)})
    assert rate.figures(both) == {}
