"""`simulator.compare` and `groupsim compare`."""

import json
import subprocess
import sys
import threading
from statistics import fmean

import pytest

import simulator
from assignors import CooperativeStickyAssignor, RangeAssignor
from simulator.compare import Figures, PlannedComparison, Row, Trial
from simulator.compare.candidates import Candidate
from simulator.compare.ranking import rank, reason
from simulator.report.comparison import verdict
from simulator.scenario import dump_scenario
from simulator.scenario.plugins import ASSIGNORS
from simulator.scenario.resolved import Crash, Join, Leave
from tests.real_groups.support import everything, invoke
from tests.report import support
from tests.report.support import OWNING, RESTART, Hanging, Sharing, scenario

REMOTE_IN_GROUP_CONSUMER = "uniform (consumer protocol) in GroupConsumer"
IN_GROUP_CONSUMER = "cooperative-sticky in GroupConsumer"
TRAFFIC = {"producers": {"p": {"topic": "orders", "rate": 5}}}


def few(data, *assignors, **options):
    return simulator.compare(data, list(assignors), **{"only": True, "seeds": 1} | options)


def by_label(comparison):
    return {row.label: row for row in comparison.all_rows}


def made_by(configuration):
    """Run the printed configuration, and return what the consumer's constructor got."""
    imports, _, call = configuration.partition("\n\n")
    names = {"SERVERS": "servers", "TOPICS": ["many"]}
    exec(imports, names)
    (consumer,) = {"KafkaConsumer", "GroupConsumer"} & set(names)
    known = names[consumer].DEFAULT_CONFIG
    names[consumer] = lambda *topics, **config: (topics, config)
    exec(call, names)
    topics, config = names["consumer"]
    assert set(config) <= set(known)
    return consumer, topics, config


def test_every_built_in_strategy_plays_every_seed_as_run_would():
    data = scenario([RESTART]) | TRAFFIC
    comparison = simulator.compare(data, seed=7, seeds=2)
    assert set(by_label(comparison)) == {*ASSIGNORS, IN_GROUP_CONSUMER, REMOTE_IN_GROUP_CONSUMER}
    assert comparison.current.label == "range"
    for name in ("cooperative-sticky", "kafka-python:roundrobin"):
        figures = by_label(comparison)[name].figures
        runs = [simulator.run(data, name, seed).groups["g"] for seed in (7, 8)]
        assert figures.moves == fmean(run.moves for run in runs) > 0
        assert figures.rebalances == fmean(run.generations for run in runs)
        assert figures.paused_partition_ms == fmean(run.paused_partition_ms for run in runs)
        assert figures.peak_lag == fmean(run.records.peak_lag for run in runs) > 0


def test_group_consumer_is_played_as_if_written_and_advised_with_its_class():
    restart = RESTART | {"down": "2s", "every": "7s"}
    comparison = simulator.compare(scenario([restart]), seeds=1)
    written = simulator.run(scenario([restart], client="group-consumer"), "cooperative-sticky")
    best, _ = comparison.other_clients
    assert best.label == comparison.switch.assignor == IN_GROUP_CONSUMER
    assert best not in comparison.rows and "KafkaConsumer" in comparison.configuration
    assert best.figures.paused_partition_ms == written.groups["g"].paused_partition_ms
    assert comparison.replay(best).trace.events == written.trace.events
    consumer, _, config = made_by(comparison.switch.configuration)
    assert consumer == "GroupConsumer"
    assert config["partition_assignment_strategy"] == [CooperativeStickyAssignor]


@pytest.mark.parametrize(
    ("client", "own", "apart"),
    [
        ("group-consumer", set(ASSIGNORS), []),
        ("java", {"range", "roundrobin", "sticky", "cooperative-sticky"}, []),
        (
            "librdkafka",
            {"range", "roundrobin", "cooperative-sticky"},
            [IN_GROUP_CONSUMER, REMOTE_IN_GROUP_CONSUMER],
        ),
    ],
)
def test_a_group_is_offered_only_what_its_client_can_run(client, own, apart):
    comparison = simulator.compare(scenario(client=client), seeds=1)
    own = own | {"uniform (consumer protocol)", "range (consumer protocol)"}
    assert {row.label for row in comparison.rows} == own
    assert sorted(row.label for row in comparison.other_clients) == apart


@pytest.mark.parametrize(
    ("client", "value"),
    [
        ("java", "org.apache.kafka.clients.consumer.RoundRobinAssignor"),
        ("librdkafka", "roundrobin"),
    ],
)
def test_advice_is_in_the_clients_own_properties(client, value):
    data = scenario([RESTART], dict.fromkeys("xyz", 1), client=client)
    comparison = few(data, "roundrobin", "weighted")
    assert comparison.configuration == f"partition.assignment.strategy={value}"
    assert [row.label for row in comparison.other_clients] == ["weighted"]
    assert not any("copartitioned" in note for note in comparison.notes)


def test_librdkafka_is_not_told_to_list_an_eager_and_a_cooperative_strategy():
    data = scenario([RESTART], dict.fromkeys("xyz", 1), client="librdkafka")
    notes = " ".join(few(data, "cooperative-sticky").notes)
    assert "stop every member" in notes and "deploy twice" not in notes


def test_guesses_stand_beside_the_answer():
    data = scenario(guessed=["rate"])
    [guess] = few(data).to_json()["guesses"]
    printed = invoke("compare", "-", "--only", stdin=dump_scenario(data)).stdout
    assert "`rate` is a guess" in guess and guess in printed.partition("Best:")[2]


def test_even_counts_win_where_range_lumps():
    comparison = few(scenario([RESTART], dict.fromkeys("xyz", 1)), "roundrobin")
    assert comparison.best.label == "roundrobin"
    assert "a more even load (1 against 0-3 partitions a member)" in comparison.reason
    assert any("deploy twice" in note for note in comparison.notes)
    assert any("use copartitioned" in note for note in comparison.notes)


def test_balance_is_judged_by_weight_where_members_have_one():
    members = {"a": {"weight": 4}, "b": {}, "c": {}}
    comparison = few(scenario(members=members), "weighted", "sticky")
    assert comparison.best.label == "weighted"
    assert "WeightedAssignor(weight=4" in comparison.configuration


def test_leaving_id_mod_comes_with_a_warning():
    comparison = few(scenario([RESTART], assignor="id-mod"), "sticky")
    assert comparison.best.label == "sticky"
    assert any("keep id-mod" in note for note in comparison.notes)


def test_a_tie_keeps_the_current_strategy():
    comparison = few(scenario([RESTART], assignor="kafka-python:range"), "range")
    assert comparison.best is comparison.current
    assert comparison.reason == "It keeps every rule. It ties with range."
    assert not comparison.notes
    assert comparison.to_json()["tied"] == ["range"]
    assert verdict(comparison).endswith("which is in use (in a tie with 1 other)")


def test_a_strategy_that_breaks_a_rule_comes_last_and_fails_the_comparison():
    comparison = few(scenario([RESTART]), Sharing, "sticky")
    assert comparison.rows[-1].label == "Sharing"
    assert comparison.best and not comparison.ok
    (violation,) = comparison.to_json()["violations"]
    assert (violation["assignor"], violation["rule"]) == ("Sharing", "single-owner")
    assert not comparison.replay(comparison.rows[-1]).ok


def test_no_strategy_is_advised_if_all_break_a_rule():
    stall = {"at": "10s", "stall": "a", "for": "60s"}
    comparison = few(scenario([stall]) | {"expect": {"forbid": "overlap"}}, "sticky")
    assert (comparison.best, comparison.configuration, comparison.ok) == (None, None, False)
    assert "No strategy keeps the rules" in simulator.to_html(comparison)


def test_an_assignor_that_hangs_is_waited_for_once():
    steps = []
    contest = PlannedComparison(
        scenario(), Hanging, what_if=(), only=True, seed=None, seeds=3, jobs=1
    )
    row = contest.play(time_limit=1, advance=steps.append).rows[-1]
    assert (row.label, len(row.trials), row.halted) == ("Hanging", 1, True)
    assert sum(steps) == contest.runs == 6


def test_worker_processes_give_the_same_result_for_any_kind_of_assignor():
    class Local(RangeAssignor):
        pass

    lock = threading.Lock()
    given = ["sticky", Local, lambda: RangeAssignor(), lambda: lock and RangeAssignor()]
    results = [few(scenario([RESTART]), *given, seeds=2, jobs=n).to_json() for n in (1, 2)]
    assert results[0] == results[1]
    assert len(results[0]["strategies"]) == 5


def row(label, current=False, **figures):
    figures = Figures(**dict.fromkeys(Figures._fields, 0) | figures)
    return Row(Candidate(label, None, [], current), [Trial(0, figures, [], False)])


@pytest.mark.parametrize(
    ("worse", "better"),
    [
        ({"lost": 1}, {"peak_lag": 9_000}),
        ({"peak_lag": 9_000}, {"spread": 5, "peak_lag": 1_000}),
        ({"spread": 1}, {"paused_partition_ms": 90_000}),
        ({"paused_partition_ms": 90_000}, {"paused_partition_ms": 30_000, "moves": 50}),
        ({"paused_partition_ms": 90_000, "moves": 50}, {"paused_partition_ms": 99_000}),
        ({"peak_lag": 10, "moves": 9}, {"peak_lag": 90, "duplicated": 500}),
        ({"duplicated": 500}, {"rebalances": 9}),
        ({"rebalances": 9}, {}),
    ],
)
def test_the_order_of_merit(worse, better):
    ranked = rank([row("worse", current=True, **worse), row("better", **better)])
    assert [each.label for each in ranked] == ["better", "worse"]
    assert "Compared with worse" in reason(ranked)


def test_a_difference_smaller_than_the_luck_of_the_seed_decides_nothing():
    (low,), (high,) = row("", duplicated=20).trials, row("", duplicated=80).trials
    lucky = Row(row("lucky").candidate, [low, high])
    assert rank([row("steady", duplicated=90), lucky])[0].label == "steady"
    assert rank([row("steady", duplicated=120), lucky])[0].label == "lucky"


def over_seeds(label, figure, values):
    return Row(row(label).candidate, [row("", **{figure: n}).trials[0] for n in values])


@pytest.mark.parametrize("figure", ["lost", "duplicated"])
def test_more_seeds_tell_more_apart(figure):
    for repeats, best in ((1, "steady"), (10, "erratic")):
        erratic = over_seeds("erratic", figure, [20, 80] * repeats)
        assert rank([row("steady", **{figure: 90}), erratic])[0].label == best


def test_an_erratic_row_does_not_tie_where_a_lower_one_has_fallen():
    erratic = over_seeds("erratic", "duplicated", [0, 400])
    assert rank([erratic, row("low", duplicated=20)])[0].label == "erratic"
    ranked = rank([erratic, row("middling", duplicated=100), row("low", duplicated=20)])
    assert ranked[0].label == "low"


def test_the_reason_says_what_is_given_up():
    ranked = rank([row("old", current=True, lost=3, moves=4), row("new", moves=40)])
    assert reason(ranked).endswith(
        "it has fewer lost records (0 against 3). It is worse in moves (40 against 4)."
    )


@pytest.mark.parametrize("name", [*ASSIGNORS, "id-mod(slots=3)"])
def test_the_configuration_builds_the_strategy_that_was_played(name):
    written = {"name": "id-mod", "slots": 3} if "(" in name else name
    data = scenario(assignor=written, static=True, rack="r1") | TRAFFIC | {"until": "1s"}
    consumer, topics, config = made_by(few(data).configuration)
    (strategy,) = config["partition_assignment_strategy"]
    built = strategy() if isinstance(strategy, type) else strategy
    assert type(built) is simulator.hosts.plugins.load_assignor(name).target
    assert (topics, config["group_id"], config["group_instance_id"]) == (("orders",), "g", "a")
    assert (consumer == "GroupConsumer") >= (name == "weighted")


@pytest.mark.parametrize("name", ["it's", 'a"b', "back\\slash", "new\nline", "\x1b[31m", "注文"])
def test_any_group_name_survives_in_the_configuration(name):
    data = {"topics": {"t": 1}, "groups": {name: {"members": 1, "client": "group-consumer"}}}
    consumer, _, config = made_by(few(data).configuration)
    assert (consumer, config["group_id"]) == ("GroupConsumer", name)


@pytest.mark.parametrize(
    ("client", "consumer"),
    [
        ("kafka-python", "KafkaConsumer"),
        ("group-consumer", "GroupConsumer"),
    ],
)
def test_the_configuration_names_the_client_that_was_played(client, consumer):
    assert made_by(few(scenario(client=client)).configuration)[0] == consumer


def test_what_ifs_follow_one_another_with_records_flowing():
    members = {name: {"rack": rack} for name, rack in zip("abc", "xxy", strict=True)}
    data = scenario([{"at": "5s", "leave": "a"}], members=members) | TRAFFIC | {"until": "6s"}
    played = few(data, what_if=["Rolling_Restart", "scale=3", "lose-rack=x"]).scenario
    assert [type(e) for e in played.events] == [Leave, Leave, Join, Leave, Join, Join, Crash]
    assert played.producers["p"].stop_ms > played.events[-1].at_ms + 45_000


@pytest.mark.parametrize("members", [["a", "b", "c"], OWNING])
@pytest.mark.parametrize(("client", "ms"), [("kafka-python", 1_500), ("java", 1_500)])
def test_a_what_if_waits_for_half_a_usual_heartbeat_as_it_would_on_average(members, client, ms):
    comparison = few(scenario(members=members, client=client), what_if="scale=2")
    orphans = 2
    assert comparison.current.figures.paused_partition_ms / orphans == pytest.approx(ms, abs=100)


def test_a_what_if_befalls_every_group():
    data = {"topics": {"t": 4}, "groups": {"g": {"members": 1}, "h": {"members": 3}}}
    comparison = few(data, what_if="scale=2")
    groups = comparison.replay(comparison.best).groups
    assert [len(group.final) for group in groups.values()] == [2, 2]


def test_a_settled_group_with_no_events_gets_a_rolling_restart():
    assert few(scenario(members=OWNING)).what_if == ["rolling-restart"]
    assert few(scenario()).what_if == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--what-if", "roling-restart"], "did you mean 'rolling-restart'"),
        (["--what-if", "scale"], "write it as scale=N"),
        (["--what-if", "scale=-1"], "write it as scale=N"),
        (["--what-if", "scale=999999"], "over the limit"),
        (["--what-if", "lose-rack=z"], "what-if 'lose-rack=z': at "),
        (["--seeds", "5000"], "over the limit of 1,000 seeds"),
        (["--assignor", "stiky"], "did you mean 'sticky'"),
        (["--html", "no/such/page.html"], "there is no folder no/such"),
    ],
)
def test_bad_input_names_its_cause(options, message):
    result = invoke("compare", "rolling-restart", *options)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_from_a_paste_to_a_decision():
    imported = invoke("import", "-", stdin=everything()).stdout
    result = invoke("compare", "-", "--what-if", "scale=6", "--seeds", 1, stdin=imported)
    lines = [" ".join(line.split()) for line in result.stdout.splitlines()]
    assert result.exit_code == 0
    assert lines[0].endswith("what if scale=6, seed 0")
    assert "strategy violations rebalances moves paused balance peak lag duplicates" in lines
    assert any(line.startswith("cooperative-sticky (current) 0") for line in lines)
    assert f"Best: {lines[3].split()[0]}" in result.stdout
    assert any(
        line.startswith(("partition.assignment.strategy=", "group.protocol=")) for line in lines
    )


def test_json_stays_clean_when_assignors_print_in_workers(tmp_path):
    (tmp_path / "s.yaml").write_text(dump_scenario(scenario()))
    given = [f"--assignor={support.__file__}:{name}" for name in ("Chatty", "Sharing")]
    command = ["compare", tmp_path / "s.yaml", *given, "--only", "--jobs=2", "--json"]
    done = subprocess.run(
        [sys.executable, "-m", "simulator", *command], capture_output=True, text=True
    )
    printed = json.loads(done.stdout)
    assert (done.returncode, printed["ok"], printed["best"]) == (1, False, "range")
    assert [len(each["runs"]) for each in printed["strategies"]] == [3, 3, 3]
    assert "planning" in done.stderr and "Traceback" not in done.stderr
