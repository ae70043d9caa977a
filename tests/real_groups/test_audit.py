"""What an audit finds, and what it lets pass."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simulator.analysis.optimum import Problem, optimum, score
from simulator.audit import audit
from simulator.importers import read_pastes
from simulator.importers.snapshot import SeenGroup, SeenMember, SeenTopic, Snapshot
from tests.real_groups.support import everything, invoke, members, offsets, state, topics

EVEN = {"a": {"t": [0, 1]}, "b": {"t": [2, 3]}}
DOUBLE = {"a": {"t": [0, 1]}, "b": {"t": [1, 2]}}
REBALANCING = "Warning: Consumer group 'billing' is rebalancing.\n"


def judged(text, **options):
    return audit(read_pastes(text, **options)).groups["billing"]


def found(group):
    return {
        f.rule: (dict(f.partitions), list(f.members)) for f in (*group.violations, *group.hazards)
    }


def snapshot_of(sizes, subscriptions, owns):
    seen = {
        name: SeenMember(name, topics=frozenset(wanted), owns=owns.get(name, {}))
        for name, wanted in subscriptions.items()
    }
    group = SeenGroup("billing", "stable", seen, sorted(sizes), {})
    return Snapshot({"billing": group}, {name: SeenTopic(size) for name, size in sizes.items()})


def test_an_even_group_is_healthy():
    group = judged(offsets(EVEN))
    assert (group.status, found(group), group.total_lag) == ("healthy", {}, 6)


def test_double_owners():
    group = judged(offsets(DOUBLE))
    assert (group.status, found(group)["single-owner"]) == ("broken", ({"t": [1]}, ["a", "b"]))


def test_unread_partitions_with_and_without_commits():
    group = judged(offsets({"a": {"t": [0, 3]}, "-": {"t": [2]}}) + topics({"t": 5}))
    assert found(group) == {"coverage": ({"t": [1, 2, 4]}, [])}


def test_a_group_without_members_is_broken():
    assert found(judged(offsets({"-": {"t": [0, 1]}}))) == {"coverage": ({"t": [0, 1]}, [])}


def test_commits_for_a_topic_that_nobody_reads_are_a_warning():
    group = judged(offsets(EVEN | {"-": {"old": [0]}}))
    assert (group.status, list(found(group))) == ("warning", ["abandoned"])


def test_a_rebalancing_group_is_not_called_broken():
    for sign in (REBALANCING, state("CompletingRebalance"), state("Reconciling")):
        group = judged(offsets(DOUBLE | {"-": {"t": [3]}}) + sign)
        assert (group.status, found(group)) == ("rebalancing", {})


def test_idle_members():
    group = judged(members("old", {"a": {"t": [0]}, "b": {}}))
    assert found(group) == {"idle": ({}, ["b"])}
    assert "2 members share 1 partition" in group.hazards[0].message


def test_a_lumped_topic():
    group = judged(offsets({"a": {"hot": [0, 1, 2, 3]}, "b": {"cold": [0, 1, 2, 3]}}))
    assert [(f.rule, f.members) for f in group.hazards] == [("lumped", ["b"]), ("lumped", ["a"])]


@pytest.mark.parametrize(
    ("lags", "cause"),
    [
        ([10, 90_000, 10, 10], "hot key"),
        ([10, 10, 80_000, 90_000], "looks slow"),
        ([0, 900, 0, 0], None),
        ([70_000, 90_000, 80_000, 60_000], None),
    ],
)
def test_lag_skew(lags, cause):
    hazards = judged(offsets(EVEN, lag=lambda topic, p: lags[p])).hazards
    assert [cause in finding.message for finding in hazards] == ([True] if cause else [])


def test_partitions_that_a_member_should_not_have():
    owns = {"a": {"t": [0, 9], "u": [0]}}
    result = audit(snapshot_of({"t": 1, "u": 1}, {"a": ["t"]}, owns))
    assert [(f.rule, f.partitions) for f in result.violations] == [
        ("subscribed", {"t": [9]}),
        ("subscribed", {"u": [0]}),
    ]


def test_balance_by_a_chain_of_moves():
    owns = {"A": {"x": [0]}, "B": {"x": [1], "y": [0]}, "C": {"y": [1, 2, 3]}}
    group = audit(snapshot_of({"x": 2, "y": 4}, {"A": "x", "B": "xy", "C": "y"}, owns))
    balance = group.groups["billing"].balance
    assert [(move.source, move.target) for move in balance.moves] == [("B", "A"), ("C", "B")]
    assert (balance.best_fewest, balance.best_most, balance.bottlenecks) == (2, 2, [])


def test_bottlenecks_are_named():
    subscriptions = {"a": "bm", "b": "bm", "c": "m", "d": "m", "e": "s"}
    result = audit(snapshot_of({"b": 20, "m": 12, "s": 1}, subscriptions, {}))
    necks = [(n.kind, n.topics, n.members) for n in result.groups["billing"].balance.bottlenecks]
    assert necks == [("overloaded", ["b"], ["a", "b"]), ("starved", ["s"], ["e"])]


@settings(max_examples=150)
@given(st.data())
def test_the_best_balance_is_the_optimum_and_bottlenecks_are_real(data):
    sizes = data.draw(st.dictionaries(st.sampled_from("wxyz"), st.integers(1, 9), min_size=1))
    topic_sets = st.sets(st.sampled_from(sorted(sizes)))
    subscriptions = data.draw(st.dictionaries(st.sampled_from("abcde"), topic_sets, min_size=1))
    readers = {t: [m for m in subscriptions if t in subscriptions[m]] for t in sizes}
    owners = {
        (topic, p): data.draw(st.sampled_from(readers[topic]))
        for topic, size in sizes.items()
        for p in range(size if readers[topic] else 0)
    }
    owns = {name: {} for name in subscriptions}
    for (topic, p), name in owners.items():
        owns[name].setdefault(topic, []).append(p)
    balance = audit(snapshot_of(sizes, subscriptions, owns)).groups["billing"].balance

    problem = Problem(sizes, subscriptions, owners)
    after = owners | {(move.topic, move.partition): move.target for move in balance.moves}
    assert score(problem, after) == optimum(problem)
    assert bool(balance.bottlenecks) == (balance.best_most - balance.best_fewest > 1)
    for neck in balance.bottlenecks:
        assert neck.partitions == sum(sizes[topic] for topic in neck.topics)
        if neck.kind == "overloaded":
            assert {m for topic in neck.topics for m in readers[topic]} == set(neck.members)
        else:
            assert {t for m in neck.members for t in subscriptions[m]} == set(neck.topics)


@pytest.mark.parametrize(
    ("text", "status", "lenient", "strict"),
    [
        (offsets(EVEN), "healthy", 0, 0),
        (everything(), "warning", 0, 1),
        (REBALANCING + offsets(DOUBLE), "rebalancing", 0, 3),
        (offsets(DOUBLE), "broken", 1, 1),
    ],
    ids=lambda value: value if len(str(value)) < 12 else "",
)
def test_exit_statuses_and_json(text, status, lenient, strict):
    plain = invoke("audit", stdin=text)
    assert (plain.exit_code, f"billing: {status}" in plain.stdout) == (lenient, True)
    monitored = invoke("audit", "-", "--json", "--strict", stdin=text)
    printed = json.loads(monitored.stdout)
    assert (monitored.exit_code, printed["status"], printed["ok"]) == (strict, status, not lenient)
    assert bool(printed["violations"]) == (status == "broken")


def test_names_cannot_drive_the_terminal():
    name = "[red]x\x1b]0;title\x07\u202e"
    done = invoke("audit", stdin=offsets({name: {"t": [0, 1]}, "b": {"t": [1]}}, group=name))
    assert "[red]x\\x1b]0;title\\x07\\u202e" in done.stdout
    assert not set("\x1b\x07\u202e") & set(done.output)
