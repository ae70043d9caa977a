"""Seeded Zipf workloads, and the judges of a plan: an exact solver, a bound and a greedy peer.

`python -m benchmarks.weighted --full` runs 1,000 of each size.
"""

import random
from itertools import accumulate
from typing import NamedTuple

import highspy

from assignors.group import Group, Member
from assignors.strategies.weighted import weighted
from tests.sticky.generated import assert_complete, owners, owning


class Workload(NamedTuple):
    group: Group
    loads: dict
    weights: dict

    def plan(self, tolerance=0.1):
        plan = weighted(self.group, self.loads, self.weights, tolerance)
        assert_complete(self.group, plan)
        return plan

    def after(self, plan, loads=None):
        return Workload(owning(self.group, plan), loads or self.loads, self.weights)

    def peak(self, plan):
        return max(
            sum(self.loads[topic, n] for topic in share for n in share[topic]) / self.weights[m]
            for m, share in plan.items()
        )


def zipf_loads(rng, counts, exponent):
    partitions = [(topic, n) for topic, count in counts.items() for n in range(count)]
    rng.shuffle(partitions)
    return {p: 1000 / rank**exponent for rank, p in enumerate(partitions, 1)}


def workload(seed, members, partitions):
    """Half have unequal weights, a third unequal subscriptions, and two thirds earlier owners."""
    rng = random.Random(seed)
    size = rng.randint(*members)
    topics = rng.randint(1, 4)
    total = max(rng.randint(*partitions), size + 1)
    counts = {f"t{i}": len(range(i, total, topics)) for i in range(min(topics, total))}
    unlike = rng.random() < 1 / 3
    people = [
        Member(
            f"m{i:03}", frozenset(t for t in counts if not (unlike and i and rng.random() < 0.3))
        )
        for i in range(size)
    ]
    sizes = rng.choice([[1], [1, 1, 2, 4]])
    weights = {member.id: rng.choice(sizes) for member in people}
    share_owned = rng.choice([0, 0.7, 1])
    owned = {member.id: {} for member in people}
    for topic, count in counts.items():
        readers = [member.id for member in people if topic in member.topics]
        for number in range(count):
            if rng.random() < share_owned:
                owned[rng.choice(readers)].setdefault(topic, []).append(number)
    loads = zipf_loads(rng, counts, rng.uniform(0.4, 1.4))
    return Workload(owning(Group(people, counts), owned), loads, weights)


def small(seed):
    return workload(seed, members=(2, 5), partitions=(5, 16))


def medium(seed):
    return workload(seed, members=(3, 12), partitions=(24, 120))


def large(seed):
    return workload(seed, members=(10, 60), partitions=(300, 1500))


def optimum(case):
    """The least peak, by HiGHS's mixed-integer solver."""
    solver = highspy.Highs()
    solver.silent()
    solver.setOptionValue("threads", 1)
    peak = solver.addVariable()
    has = {
        (member.id, partition): solver.addBinary()
        for member in case.group.members
        for partition in case.loads
        if partition[0] in member.topics
    }
    for partition in case.loads:
        solver.addConstr(sum(x for (_, p), x in has.items() if p == partition) == 1)
    for member, weight in case.weights.items():
        if terms := [case.loads[p] * x for (m, p), x in has.items() if m == member]:
            solver.addConstr(sum(terms) <= weight * peak)
    solver.minimize(peak)
    assert solver.getModelStatus() == highspy.HighsModelStatus.kOptimal
    return solver.getObjectiveValue()


def lower_bound(case):
    """For any set of topics: their load over their readers, and their k heaviest over k readers."""
    topics = list(case.group.partitions)
    bound = 0
    for mask in range(1, 2 ** len(topics)):
        chosen = {topic for bit, topic in enumerate(topics) if mask >> bit & 1}
        loads = sorted((x for (t, _), x in case.loads.items() if t in chosen), reverse=True)
        weights = [case.weights[m.id] for m in case.group.members if m.topics & chosen]
        weights.sort(reverse=True)
        heaviest = zip(accumulate(loads), accumulate(weights), strict=False)
        bound = max(bound, sum(loads) / sum(weights), *(x / w for x, w in heaviest))
    return bound


def gaps(cases, judge):
    """How far above the judge's figure each plan's peak is, with no tolerance."""
    return [case.peak(case.plan(tolerance=0)) / judge(case) - 1 for case in cases]


def longest_first(case):
    """A fresh greedy assignment, as partition -> member."""
    totals = dict.fromkeys(case.weights, 0)
    given = {}
    for partition, load in sorted(case.loads.items(), key=lambda entry: -entry[1]):
        readers = [m.id for m in case.group.members if partition[0] in m.topics]
        member = given[partition] = min(readers, key=lambda m: (totals[m] + load) / case.weights[m])
        totals[member] += load
    return given


def drift(case, seed, steps=30, spread=0.1):
    """Our moves, the greedy peer's, and our worst peak over the peer's, as loads wander."""
    rng = random.Random(seed)
    plan, greedy = case.plan(), longest_first(case)
    ours = theirs = worst = 0
    for _ in range(steps):
        loads = {p: load * rng.lognormvariate(0, spread) for p, load in case.loads.items()}
        case = case.after(plan, loads)
        before, plan = owners(plan), case.plan()
        ours += len(owners(plan).items() - before.items())
        before, greedy = greedy, longest_first(case)
        theirs += len(greedy.items() - before.items())
        totals = dict.fromkeys(case.weights, 0)
        for partition, member in greedy.items():
            totals[member] += loads[partition] / case.weights[member]
        worst = max(worst, case.peak(plan) / max(totals.values()))
    return ours, theirs, worst


def chain(seed, members, per_topic, spread):
    """Member i reads topics i and i + 1. Loads are within `spread` of each other's mean."""
    rng = random.Random(seed)
    names = [f"t{i:04}" for i in range(members + 1)]
    people = [Member(f"m{i:04}", frozenset(names[i : i + 2])) for i in range(members)]
    loads = {(t, n): rng.uniform(1 - spread, 1 + spread) for t in names for n in range(per_topic)}
    weights = dict.fromkeys((member.id for member in people), 1)
    return Workload(Group(people, dict.fromkeys(names, per_topic)), loads, weights)


def last_owns_two(case):
    counts = case.group.partitions
    owned = {m.id: {t: [*range(counts[t])] for t in sorted(m.topics)} for m in case.group.members}
    for assigned in [*owned.values()][:-1]:
        assigned.popitem()
    return case.after(owned)


def started_one_by_one(case):
    plan = {}
    for count in range(1, len(case.group.members)):
        members = case.group.members[:count]
        topics = dict([*case.group.partitions.items()][: count + 1])
        plan = weighted(owning(Group(members, topics), plan), case.loads)
    return case.after(plan)
