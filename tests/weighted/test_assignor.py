"""`WeightedAssignor` through its bytes."""

import math
import random

import pytest

from assignors import WeightedAssignor
from assignors.plugins.weighted import messages
from assignors.protocol.userdata import UserData, write_cooperative
from tests.sticky.generated import owners
from tests.support.groups import claiming, cluster_of, shares
from tests.weighted.support import Table
from tests.weighted.workloads import workload


def on_t(*figures):
    return {("t", number): figure for number, figure in enumerate(figures)}


def split(table):
    return sorted(share.get("t", []) for share in table.shares.values())


def pair(count, first=(), second=(), **arguments):
    table = Table({"t": count})
    for member, held in (("a", first), ("b", second)):
        table.join(member, WeightedAssignor(**arguments), {"t": [*held]} if held else {})
    return table


@pytest.mark.parametrize("held", [(), ([0, 1], [2, 3]), ([0, 1, 2, 3], [])])
def test_uneven_load_is_evened_and_drift_moves_nothing(held):
    loads = on_t(90, 80, 10, 0)
    table = pair(4, *held, load=loads)
    table.settle()
    assert [sum(loads["t", n] for n in share) for share in split(table)] == [90, 90]
    loads.update(on_t(91, 79, 11, 0))
    assert table.settle() == 0
    loads.update(on_t(0, 0, 0, 0))
    table.settle()
    assert [*map(len, split(table))] == [2, 2]


def test_weights_travel_to_the_leader():
    table = Table({"t": 12})
    for member, weight in zip("abc", (1, 2, 3), strict=True):
        table.join(member, WeightedAssignor(weight=weight))
    table.settle()
    assert [len(share["t"]) for share in table.shares.values()] == [2, 4, 6]


def test_the_leader_needs_no_figures_of_its_own():
    table = Table({"t": 4}).join("a", WeightedAssignor(load=on_t(None, None, 10, 0)), {"t": [2, 3]})
    table.join("b", WeightedAssignor(load=lambda topic, n: [90, 80][n]), {"t": [0, 1]})
    table.settle()
    assert split(table) == [[0, 3], [1, 2]]


@pytest.mark.parametrize("seed", range(40))
def test_the_second_rebalance_finishes_the_plan_whatever_the_loads_do(seed):
    rng = random.Random(seed)
    case = workload(seed, members=(2, 8), partitions=(5, 60))
    loads = dict(case.loads)
    table = Table(case.group.partitions)
    for member in case.group.members:
        assignor = WeightedAssignor(weight=case.weights[member.id], load=loads, tolerance=0)
        table.join(member.id, assignor, member.owned, [*member.topics, "absent"])
    if table.round():
        loads.update((p, rng.choice([None, 0, 1e6 * rng.random()])) for p in case.loads)
        assert not table.round()
    assert owners(table.shares) == owners(case.plan(tolerance=0))


@pytest.mark.parametrize("seed", range(40))
def test_a_member_that_is_slow_to_release_does_not_undo_the_plan(seed):
    """A `GroupConsumer` rejoins for a peer's hand-over while its own record is still in hand."""
    case = workload(seed, members=(2, 8), partitions=(5, 60))
    table, prompt = Table(case.group.partitions), Table(case.group.partitions)
    for member in case.group.members:
        arguments = {"weight": case.weights[member.id], "load": case.loads, "tolerance": 0}
        for each in table, prompt:
            each.join(member.id, WeightedAssignor(**arguments), member.owned, member.topics)
    prompt.settle()
    before = table.shares
    if table.round():
        slow = max(before, key=lambda m: len(owners({m: before[m]}).keys() - owners(table.shares)))
        kept, had = table.shares[slow], before[slow]
        held = {t: sorted({*had.get(t, ()), *kept.get(t, ())}) for t in {*had, *kept}}
        table.consumers[slow].held = held
        assert table.round() and not table.round()
    assert owners(table.shares) == owners(prompt.shares)


def test_a_member_that_joins_between_the_rebalances_gets_its_part():
    table = pair(6, range(6), load=on_t(6, 5, 4, 3, 2, 1))
    assert table.round()
    table.join("c", WeightedAssignor()).settle()
    assert all(split(table))


def test_a_failing_function_is_logged_once_and_its_last_figures_stand(caplog):
    loads = on_t(90, 40, 30, 20)
    table = pair(4, load=lambda topic, number: loads[topic, number])
    table.settle()
    table.settle()
    loads.clear()
    assert table.settle() == table.settle() == 0
    assert split(table) == [[0], [1, 2, 3]]
    assert ["KeyError" in message for message in caplog.messages] == [True, True]


@pytest.mark.parametrize("figure", [-1, math.nan, math.inf, 1e300, 10**400, "many", object()])
def test_a_figure_that_makes_no_sense_counts_as_typical(figure):
    table = pair(4, load=on_t(figure, 10, 10, 10))
    table.settle()
    assert [*map(len, split(table))] == [2, 2]


def assign_with(data):
    sent = write_cooperative(1, UserData(data))
    members = [claiming("a", "t", {"t": [0, 1, 2]}, 1, user_data=sent), claiming("b", "t")]
    given = owners(shares(WeightedAssignor().assign(cluster_of({"t": 6}), members)))
    assert {("t", 3), ("t", 4), ("t", 5)} <= given.keys()


WILD = [0, -0.0, -1, 5e-324, 1e-6, 1, 1e12, 1e18, 1e308, math.inf, -math.inf, math.nan]


def test_wild_reports_never_break_the_leader():
    rng = random.Random(0)
    for _ in range(600):
        loads = {(rng.choice("ttx"), rng.randint(-1, 7)): rng.choice(WILD) for _ in range(9)}
        flags = [rng.random() < 0.5 for _ in range(3)]
        report = messages.LoadReport(rng.choice(WILD), *flags, 1, rng.randint(0, 1), loads, loads)
        assign_with(messages.write_report(report))


REPORT = messages.LoadReport(2.5, True, True, False, 7, 9, {("t", 1): 0.5}, {("u", 2): 4.0})
REPLY = messages.LoadReply(1.5, 2.0, True, 9, {("t", 1): 0.5}, {("u", 2): 4.0})
TABLES = (
    "00000001 00000001 74 00000000 00000001 3fe0000000000000"
    "00000001 00000001 75 00000000 00000002 4010000000000000"
)


def test_version_1_stays_readable_and_later_fields_are_ignored():
    report = bytes.fromhex("01 4004000000000000 010100 00000007 00000009" + TABLES)
    reply = bytes.fromhex("01 3ff8000000000000 4000000000000000 01 00000009" + TABLES)
    assert (messages.write_report(REPORT), messages.write_reply(REPLY)) == (report, reply)
    assert messages.read_report(b"\2" + report[1:] + b"more") == REPORT
    assert messages.read_reply(b"\2" + reply[1:] + b"more") == REPLY


def test_garbled_bytes_never_break_a_leader_or_a_member():
    report, reply = messages.write_report(REPORT), messages.write_reply(REPLY)
    for at in range(len(reply)):
        for byte in (b"", b"\x7f", b"\xff"):
            assign_with(report[:at] + (byte and byte + report[at + 1 :]))
            member = WeightedAssignor(load="rate")
            member.on_reply(reply[:at] + (byte and byte + reply[at + 1 :]), 1)
            assert member.metadata({"t"})


def test_a_built_in_source_in_a_stock_consumer_says_that_it_cannot_measure(caplog):
    assignor = WeightedAssignor(load="lag")
    assignor.metadata({"t"})
    assignor.metadata({"t"})
    assert caplog.messages == ["weighted: only a GroupConsumer can measure 'rate' or 'lag'"]


@pytest.mark.parametrize(
    "arguments",
    [
        *({"weight": weight} for weight in (0, -1, math.nan, math.inf, "2", True)),
        *({"tolerance": tolerance} for tolerance in (-0.1, 10, "10%")),
        *({"load": load} for load in ("rates", 5, [1, 2], {"t": 5}, lambda partition: 1)),
        {"cooldown": 0},
    ],
)
def test_a_bad_argument_is_named(arguments):
    with pytest.raises((TypeError, ValueError), match=f"^{next(iter(arguments))}.* must be"):
        WeightedAssignor(**arguments)
