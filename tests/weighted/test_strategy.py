import math
import random
from statistics import mean

import pytest

from assignors.group import Group, Member
from assignors.strategies.sticky import sticky
from assignors.strategies.weighted import weighted
from assignors.strategies.weighted.costs import costs_of
from tests.sticky.generated import assert_complete, owners, owning, random_group
from tests.weighted import workloads
from tests.weighted.test_assignor import WILD, on_t
from tests.weighted.workloads import Workload


def one_topic(loads, *held, weights=None):
    members = [
        Member(f"m{i}", frozenset("t"), owned={"t": [*h]} if h else {}) for i, h in enumerate(held)
    ]
    weights = dict(zip((m.id for m in members), weights or [1] * len(held), strict=True))
    return Workload(Group(members, {"t": len(loads)}), on_t(*loads), weights)


def moves(case, plan):
    return len(owners({m.id: m.owned for m in case.group.members}).items() - owners(plan).items())


def counts(plan):
    return [sum(map(len, share.values())) for share in plan.values()]


def test_small_groups_are_close_to_the_exact_optimum():
    gaps = workloads.gaps(map(workloads.small, range(30)), workloads.optimum)
    assert min(gaps) > -1e-3 and mean(gaps) <= 0.02 and max(gaps) <= 0.1


def test_large_groups_are_close_to_the_lower_bound():
    gaps = workloads.gaps(map(workloads.large, range(150)), workloads.lower_bound)
    assert min(gaps) > -1e-9 and max(gaps) <= 0.05


def test_drift_moves_far_less_than_a_fresh_greedy_plan():
    runs = [workloads.drift(workloads.medium(seed), seed) for seed in range(20)]
    ours, theirs, behind = zip(*runs, strict=True)
    assert 0 < sum(ours) <= sum(theirs) / 5
    assert max(behind) <= 1.15


@pytest.mark.parametrize("seed", range(40))
def test_noise_moves_nothing(seed):
    rng = random.Random(seed)
    case = workloads.medium(seed)
    case = case.after({})
    plan = case.plan()
    noisy = {p: load * rng.uniform(0.96, 1.04) for p, load in case.loads.items()}
    assert case.after(plan, noisy).plan() == plan


@pytest.mark.parametrize("seed", range(60))
def test_a_plan_is_kept_once_it_is_reached(seed):
    case = workloads.medium(seed)
    plan = case.plan()
    assert case.after(plan).plan() == plan


@pytest.mark.parametrize(("tolerance", "moved"), [(0, 1), (0.07, 1), (0.09, 0), (0.1, 0)])
def test_a_partition_moves_only_when_the_gain_passes_the_tolerance(tolerance, moved):
    case = one_topic([100, 8, 92], [0, 1], [2])
    assert moves(case, case.plan(tolerance)) == moved


def test_a_repair_moves_few_partitions():
    case = one_topic([300, 300, *[1] * 98], range(50), range(50, 100))
    assert moves(case, case.plan()) == 1


def test_with_equal_loads_counts_follow_weights_with_the_fewest_moves():
    case = one_topic([7] * 12, range(4), range(4, 8), range(8, 12), weights=[1, 2, 3])
    plan = case.plan()
    assert (counts(plan), moves(case, plan)) == ([2, 4, 6], 2)


def test_the_heaviest_partition_goes_to_the_largest_member():
    case = one_topic([100, *[10] * 5], [0], range(1, 6), weights=[1, 2])
    assert case.plan() == {"m0": {"t": [1, 2, 3, 4, 5]}, "m1": {"t": [0]}}


def test_relief_passes_along_a_chain_of_subscriptions():
    members = [
        Member("a", frozenset("x"), owned={"x": range(30)}),
        Member("b", frozenset("xy"), owned={"y": range(20)}),
        Member("c", frozenset("y"), owned={"y": range(20, 30)}),
    ]
    loads = {(topic, n): 100 + n / 10 for topic in "xy" for n in range(30)}
    case = Workload(Group(members, {"x": 30, "y": 30}), loads, {})
    assert counts(case.plan()) == [20, 20, 20]


@pytest.mark.parametrize("giant", [100, 100_000])
def test_a_newcomer_gets_partitions_though_the_busiest_gains_little(giant):
    loads = [giant, *(100 + n % 7 for n in range(419))]
    case = one_topic(loads, *[()] * 20)
    held = [share["t"] for share in case.plan().values()]
    case = one_topic(loads, *held, ())
    plan = case.plan()
    assert 17 <= counts(plan)[-1] == moves(case, plan) <= 21


def test_when_a_member_leaves_the_others_keep_what_they_have():
    loads = [100 + n % 30 for n in range(100)]
    held = [share["t"] for share in one_topic(loads, *[()] * 5).plan().values()]
    case = one_topic(loads, *held[1:])
    assert moves(case, case.plan()) == 0


@pytest.mark.parametrize("loads", [[100, 0, 0, 0, 0, 0], [0] * 6, [5, 5, 0, 0, 0, 0]])
@pytest.mark.parametrize("held", [(), range(6)])
def test_where_loads_tie_counts_are_balanced(loads, held):
    assert counts(one_topic(loads, held, ()).plan()) == [3, 3]


def test_a_partition_without_a_figure_is_typical_of_its_topic_or_else_of_the_group():
    loads = {("a", 0): 100, ("a", 1): 10, ("a", 2): 20, ("b", 0): 1, ("b", 1): math.nan}
    costs = costs_of({"a": 4, "b": 2, "c": 1}, loads)
    assert costs == pytest.approx([1, 0.1, 0.2, 0.2, 0.01, 0.01, 0.15])


@pytest.mark.timeout(60)
def test_any_group_with_any_figures_gets_a_whole_plan():
    for seed in range(300):
        rng = random.Random(seed)
        group = random_group(seed)
        figures = rng.sample([*WILD, 2, 3, 0.1, 1e-12, 1e7], rng.randint(1, 5))
        loads = {(t, n): rng.choice(figures) for t, c in group.partitions.items() for n in range(c)}
        weights = {
            m.id: rng.choice([1, 1, 3, 1e-6, 1e12][: rng.randint(1, 5)]) for m in group.members
        }
        read = frozenset().union(*(member.topics for member in group.members))
        group.partitions = {t: count for t, count in group.partitions.items() if t in read}
        for _ in range(2):
            plan = weighted(group, loads, weights, rng.choice([0, 0.1, 1]))
            assert_complete(group, plan)
            group = owning(group, plan)


@pytest.mark.parametrize("start", [workloads.last_owns_two, workloads.started_one_by_one])
@pytest.mark.parametrize(("members", "per_topic"), [(10, 10), (10, 20), (10, 100), (40, 40)])
def test_chains_of_moves_bring_the_busiest_within_the_tolerance(start, members, per_topic):
    for seed in range(3):
        case = start(workloads.chain(seed, members, per_topic, spread=0.05))
        plan = case.plan()
        # The loads are about equal, so equal counts are a plan that the best is no worse than.
        assert case.peak(plan) <= 1.1 * case.peak(sticky(case.group))
        assert case.after(plan).plan() == plan
