"""What an audit finds, and what it lets pass."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simulator.analysis.optimum import Problem, optimum, score
from simulator.audit import audit
from simulator.importers import read_pastes
from simulator.importers.snapshot import SeenGroup, SeenMember, SeenTopic, Snapshot
from simulator.trace import by_topic
from tests.real_groups.support import everything, invoke, members, offsets, state, topics

EVEN = {"a": {"t": [0, 1]}, "b": {"t": [2, 3]}}
DOUBLE = {"a": {"t": [0, 1]}, "b": {"t": [1, 2]}}
REBALANCING = "Warning: Consumer group 'billing' is rebalancing.\n"


def judged(text, **options):
    return audit(read_pastes(text, **options)).groups["billing"]


def found(group):
    return {
        f.rule: (by_topic(f.partitions), list(f.members))
        for f in (*group.violations, *group.hazards)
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
    assert [(f.rule, *f.members) for f in group.hazards] == [("lumped", "b"), ("lumped", "a")]


@pytest.mark.parametrize(
    ("lags", "cause"),
    [
        ([10, 90_000, 10, 10], "hot key"),
        ([10, 10, 80_000, 90_000], "looks slow"),
        ([0, 900, 0, 0], None),
        ([70_000, 90_000, 80_000, 60_000], "300,000 records wait"),
    ],
)
def test_lag_skew(lags, cause):
    hazards = judged(offsets(EVEN, lag=lambda topic, p: lags[p])).hazards
    assert [cause in finding.message for finding in hazards] == ([True] if cause else [])


def test_partitions_that_a_member_should_not_have():
    owns = {"a": {"t": [0, 9], "u": [0]}}
    result = audit(snapshot_of({"t": 1, "u": 1}, {"a": ["t"]}, owns))
    assert [(f.rule, by_topic(f.partitions)) for f in result.violations] == [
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


def table_of(*rows):
    """Rows of topic, partition, committed offset, end of the log and owner."""
    lines = ["GROUP TOPIC PARTITION CURRENT-OFFSET LOG-END-OFFSET LAG CONSUMER-ID HOST CLIENT-ID"]
    for topic, partition, committed, end, owner in rows:
        lag = "-" if "-" in (committed, end) else end - committed
        who = "- - -" if owner == "-" else f"{owner} /192.0.2.1 {owner}"
        lines.append(f"billing {topic} {partition} {committed} {end} {lag} {who}")
    return "\n".join(lines) + "\n"


def only_message(group):
    (finding,) = (*group.violations, *group.hazards)
    return finding.message


def test_most_partitions_far_behind():
    lags = [0, 900_000, 880_000, 0, 250_000, 700_000]
    owns = {name: {"t": [2 * n, 2 * n + 1]} for n, name in enumerate("abc")}
    group = judged(offsets(owns, lag=lambda topic, p: lags[p]))
    assert found(group) == {"lag": ({"t": [1, 2, 4, 5]}, ["a", "b", "c"])}
    assert "starved" in only_message(group)


def test_a_large_lag_spread_thinly():
    paste = offsets({"a": {"t": range(4_000)}}, lag=lambda *_: 9_500)
    assert "38,000,000 records wait" in only_message(judged(paste))
    assert audit(read_pastes(paste), max_lag=10**8).status == "healthy"


def test_two_samples_show_growth_and_a_commit_that_stands_still():
    first = table_of(("t", 0, 1_000, 31_000, "a"), ("t", 1, 2_000, 33_000, "b"))
    second = table_of(("t", 0, 1_000, 61_000, "a"), ("t", 1, 2_500, 64_000, "b"))
    message = only_message(judged(first + second))
    assert "lag grew from 61,000 to 121,500" in message
    assert "the commit of t partition 0 did not move, so a may be stuck" in message


def test_a_busy_group_that_commits_every_few_seconds_is_not_behind():
    first, second = table_of(("t", 0, 0, 5_000, "a")), table_of(("t", 0, 300_000, 345_000, "a"))
    assert judged(second).status == "warning"
    assert judged(first + second).status == "healthy"


@pytest.mark.parametrize("earlier", [[], [("t", 1, "-", "-", "a")]])
def test_lag_counts_where_the_earlier_sample_has_no_end(earlier):
    first = table_of(("t", 0, 5, 5, "a"), *earlier)
    second = table_of(("t", 0, 9, 9, "a"), ("t", 1, 100, 900_100, "a"))
    assert "900,000" in only_message(judged(first + second))


def test_commits_that_advance_without_members():
    paste = table_of(("t", 0, 400, 400, "-")) + table_of(("t", 0, 950, 950, "-"))
    assert (judged(paste).status, "assign()" in only_message(judged(paste))) == ("warning", True)
    standing = table_of(("t", 0, 400, 400, "-")) + table_of(("t", 0, 400, 950, "-"))
    assert only_message(judged(standing)).endswith("so nothing reads t (lag 550)")


@pytest.mark.parametrize(
    ("text", "rule"),
    [
        (table_of(("t", 0, "-", 1_200, "a")), "uncommitted"),
        (table_of(("t", 0, "-", 0, "a")), None),
        (table_of(("t", 0, 90_000, 7, "a")), "past-end"),
        (table_of(("t", 0, 9, 7, "a")), None),
        (table_of(("t", 0, 9, "-", "a")), "no-leader"),
        (
            table_of(("t", 0, 9, 9, "a")) + topics({"t": 1}).replace("Leader: 0", "Leader: none"),
            "no-leader",
        ),
    ],
)
def test_offsets_that_cannot_be_right(text, rule):
    assert list(found(judged(text))) == [rule] * bool(rule)


@pytest.mark.parametrize("strategy", [state(strategy="range", size=2), state(strategy="", size=2)])
def test_range_is_named_as_the_cause_in_place_of_moves(strategy):
    paste = offsets({"a": {f"t{n}": [0] for n in range(4)}}) + strategy
    printed = invoke("audit", stdin=paste).stdout
    assert "range" in printed and "Use cooperative-sticky" in printed
    assert " from a to " not in printed


def test_too_few_slots_are_named_as_the_cause():
    owns = {f"pod-{n}": {"t": [n, n + 3]} for n in range(3)}
    snapshot = snapshot_of({"t": 6}, {f"pod-{n}": "t" for n in range(5)}, owns)
    snapshot.groups["billing"].strategy = "id-mod"
    snapshot.groups["billing"].members["pod-0"].slots = 3
    group = audit(snapshot).groups["billing"]
    assert "slots=3" in group.hazards[1].message and "Set slots=5" in group.hazards[1].message
    assert group.fixed_layout


def test_missing_rows_may_mean_a_partial_paste():
    assert "these have no row" in only_message(judged(offsets({"a": {"t": [2, 3]}})))
    assert "no row" not in only_message(judged(offsets({"a": {"t": [1]}, "-": {"t": [0]}})))


@pytest.mark.parametrize("style", ["plain", "3.9"])
def test_a_members_table_without_partitions_still_shows_who_is_idle(style):
    assert found(judged(members(style))) == {"idle": ({}, ["spare"])}
    refused = invoke("import", stdin=members(style))
    assert (refused.exit_code, "add the plain `--describe` output" in refused.stderr) == (2, True)


@pytest.mark.parametrize(
    ("strategy", "status"), [("cooperative-sticky", "rebalancing"), ("range", "broken")]
)
def test_the_middle_of_a_hand_over(strategy, status):
    paste = offsets({"a": {"t": [0, 1]}, "-": {"t": [2, 3]}}) + state(strategy=strategy, size=2)
    assert judged(paste + members("old", {"a": {"t": [0, 1]}, "b": {}})).status == status


NEW_MEMBERS = (
    "GROUP CONSUMER-ID GROUP-INSTANCE-ID HOST CLIENT-ID #PARTITIONS CURRENT-EPOCH "
    "CURRENT-ASSIGNMENT TARGET-EPOCH TARGET-ASSIGNMENT\n"
    "billing Seqsqk65Q2K9/vYSC3Dwdw pod-0 /192.0.2.1 w 2 {} t:0,1 4 {}\n"
    "billing yakpJxbDQMS7cmk9qSEzYQ /192.0.2.2 rdkafka 2 4 t:2,3 4 {}\n"
)


def test_a_static_member_that_is_away():
    paste = NEW_MEMBERS.format(-2, "t:0,1", "t:2,3") + state("Reconciling", "uniform", 2)
    group = judged(paste)
    assert (group.status, found(group)) == ("warning", {"away": ({"t": [0, 1]}, ["pod-0"])})
    assert (group.protocol, list(group.members)) == ("consumer", ["pod-0", "rdkafka"])


def test_a_member_that_has_not_reached_its_target():
    paste = NEW_MEMBERS.format(3, "t:0", "t:1,2,3")
    assert "pod-0 has yet to hand over t partition 1" in invoke("audit", stdin=paste).stdout
    group = json.loads(invoke("audit", "--json", stdin=paste).stdout)["groups"]["billing"]
    member = group["members"]["pod-0"]
    assert (group["status"], member["epoch"], member["target"]) == ("rebalancing", 3, {"t": [0]})


RPK_UNCOMMITTED = """GROUP archiver
STATE {state}
TOPIC   PARTITION  CURRENT-OFFSET  LOG-END-OFFSET  LAG     MEMBER-ID  CLIENT-ID  HOST
visits  0          90              100             10      {owner}
visits  1          -               400000          400000  {owner}
visits  2          -               600000          500000
"""


@pytest.mark.parametrize(
    ("state", "owner"), [("Empty", ""), ("Stable", "a a h"), ("PreparingRebalance", "a a h")]
)
def test_records_on_partitions_without_a_commit_are_never_dropped_in_silence(state, owner):
    text = RPK_UNCOMMITTED.format(state=state, owner=owner)
    assert "lag 10 without the partitions that have no commit" in invoke("audit", stdin=text).stdout
    result = json.loads(invoke("audit", "--json", stdin=text).stdout)
    assert result["groups"]["archiver"]["uncommitted"] == 900_000
    named = sum(f["records"] for f in result["hazards"] if f["rule"] == "uncommitted")
    assert named == (0 if result["status"] == "rebalancing" else 900_000)
    assert "no commit, for 900,000 records" in invoke("import", stdin=text).stderr


def test_the_moves_that_are_counted_are_those_that_are_listed():
    owns = {"a": {"t": [0, 1, 2, 3, 4], "u": [0]}, "b": {"u": [1]}, "c": {"u": [2]}}
    said = invoke("audit", stdin=offsets(owns | {"-": {"t": [5]}})).stdout
    assert "4 moves would give" in said
    assert len(re.findall(r"^  \S+ from .+ to ", said, re.MULTILINE)) == 4
