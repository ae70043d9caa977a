"""`groupsim import` writes a scenario that starts where the group stands."""

import pytest

import simulator
from simulator.scenario import parse_scenario
from tests.real_groups.support import (
    OWNS,
    SIZES,
    everything,
    invoke,
    members,
    offsets,
    state,
    table,
)


def imported(text, *options):
    done = invoke("import", *options, stdin=text)
    assert done.exit_code == 0, done.output
    return parse_scenario(done.stdout), done.stderr


def test_members_assignment_counts_and_lag():
    scenario, notes = imported(everything())
    group = scenario.groups["billing"]
    assert group.assignment == OWNS
    assert {name: topic.partitions for name, topic in scenario.topics.items()} == SIZES
    assert group.lag == {"audit": [0, 1], "orders": list(range(11))}
    assert [member.instance_id for member in group.members.values()] == [
        "pod-0",
        "pod-1",
        None,
        None,
    ]
    assert group.members["web"].settings.assignor[0].name == "cooperative-sticky"
    assert "inferred that every member subscribes to audit and orders" in notes


def test_a_large_assignment_is_written_by_topic_and_reads_back_the_same():
    owns = {f"m{m}": {f"t{t}": [m, m + 201] for t in range(101)} for m in range(200)}
    scenario, _ = imported(offsets(owns | {"-": {f"t{t}": [200] for t in range(101)}}))
    assert scenario.groups["billing"].assignment == owns
    assert len(scenario.written["groups"]["billing"]["owners"]) == 101


def test_racks_come_from_options():
    racks = "--broker-rack", "0=a,1=b", "--member-rack", "192.0.2.*=b", "--member-rack", "pod-?=a"
    scenario, _ = imported(everything(), *racks)
    assert scenario.brokers == {0: "a", 1: "b", 2: None}
    assert scenario.topics["orders"].replicas(5) == (2, 0)
    members = scenario.groups["billing"].members.values()
    assert [member.settings.rack for member in members] == ["a", "a", "b", "b"]


def test_each_group_keeps_to_its_own_topics():
    scenario, _ = imported(offsets() + offsets({"x": {"clicks": [0]}, "-": {"old": [0]}}, "ads"))
    assert scenario.groups["ads"].members["x"].topics == ("clicks",)
    assert scenario.groups["billing"].members["web"].topics == ("audit", "orders")
    assert "old" not in scenario.topics


@pytest.mark.parametrize(
    ("text", "assignment", "note"),
    [
        (
            offsets({"a": {"t": [0]}, "b": {"t": [0]}}),
            {"a": {"t": [0]}, "b": {}},
            "dropped 1 owned partition",
        ),
        (offsets({"-": {"t": [0]}}), None, "has no members"),
        (offsets() + state("PreparingRebalance"), None, "is rebalancing"),
        (offsets() + members("old") + state(strategy="mine"), OWNS, "not built in"),
    ],
    ids=["double", "empty", "rebalancing", "strategy"],
)
def test_departures_from_the_real_group_are_told(text, assignment, note):
    scenario, notes = imported(text)
    assert scenario.groups["billing"].assignment == assignment
    assert note in notes


@pytest.mark.parametrize("name", ["1e3", "007", "no", "null", "a:b", "{x}", "计费", "<<", "0o7"])
def test_names_that_mean_something_in_yaml(name):
    scenario, _ = imported(offsets({name: {"1.10": [0]}}, name) + offsets({"b": {"0x1": [0]}}))
    assert scenario.groups[name].assignment == {name: {"1.10": [0]}}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing.txt"], "missing.txt: cannot read it"),
        (["-", "--bootstrap-server", "127.0.0.1:1"], "not both"),
        (["--bootstrap-server", "127.0.0.1:1"], "--group"),
        (["--bootstrap-server", "", "--group", "g"], "HOST:PORT"),
        (["--command-config", "c"], "needs --bootstrap-server"),
        (["--timeout", "5"], "needs a unit"),
        (["--broker-rack", "one=a"], "ID=RACK"),
        (["--member-rack", "nobody=a"], "no member's name or host matches"),
    ],
)
def test_bad_arguments(arguments, cause):
    done = invoke("import", *arguments, stdin=everything())
    assert (done.exit_code, done.stdout) == (2, "")
    assert cause in done.stderr


def test_a_failed_import_leaves_the_output_file_alone(tmp_path):
    file = tmp_path / "group.yaml"
    assert invoke("import", "-o", file, stdin=everything()).exit_code == 0
    before = file.read_text()
    assert invoke("import", "-o", file, stdin="nothing").exit_code == 2
    assert file.read_text() == before != ""


@pytest.mark.parametrize(
    ("strategy", "argument"),
    [("id-mod", "slots="), ("weighted", "weight="), ("copartitioned", "together=")],
)
def test_arguments_that_a_paste_cannot_show_are_named(strategy, argument):
    assert argument in imported(offsets() + state(strategy=strategy))[1]


def test_members_that_only_the_state_counts_are_idle():
    paste = offsets({"a": {"t": [0]}, "b": {"t": [1]}}) + state(strategy="range", size=5)
    scenario, notes = imported(paste)
    assert sorted(map(len, scenario.groups["billing"].assignment.values())) == [0, 0, 0, 1, 1]
    assert "took the others for idle" in notes
    audited = invoke("audit", "--strict", stdin=paste)
    assert (audited.exit_code, "5 members share 2 partitions" in audited.stdout) == (1, True)


def test_a_comparison_says_when_the_real_strategy_is_not_among_its_own():
    scenario = invoke("import", "-o", "-", stdin=offsets() + state(strategy="stream")).stdout
    compared = invoke("compare", "-", "--only", "--seeds", 1, stdin=scenario)
    assert "range stands in for stream" in " ".join(compared.stdout.split())


def test_a_backlog_of_billions_keeps_its_true_figures():
    paste = offsets({"a": {"t": [0]}, "b": {"t": [1]}}, lag=lambda *_: 2_500_000_000)
    scenario, _ = imported(paste)
    assert scenario.groups["billing"].lag == {"t": [2_500_000_000] * 2}
    records = simulator.run(scenario).groups["billing"].records
    assert (records.peak_lag, records.processed) == (5 * 10**9, 5 * 10**9)


def test_our_assignors_under_aiokafka_are_known():
    scenario, notes = imported(offsets() + state(strategy="id-mod-eager"))
    assert scenario.groups["billing"].members["web"].settings.assignor[0].name == "id-mod"
    assert "not built in" not in notes


def test_a_group_on_the_consumer_protocol():
    written = imported(offsets() + state(strategy="uniform"))[0].written["groups"]["billing"]
    assert (written["protocol"], written["remote_assignor"]) == ("consumer", "uniform")


def two_samples(waiting):
    """A minute apart. `a` handles 3.85 records a second, and 4 and 1 arrive."""
    return "".join(
        table(
            ["TOPIC", "PARTITION", "CURRENT-OFFSET", "LOG-END-OFFSET", "LAG", "CONSUMER-ID"],
            [
                ["t", 0, 231 * n, waiting + 240 * n, waiting + 9 * n, "a"],
                ["t", 1, 60 * n, 60 * n, 0, "b"],
            ],
        )
        for n in (0, 1)
    )


def test_two_samples_and_their_interval_give_traffic_and_rates():
    scenario, _ = imported(two_samples(500), "--sample", "1m", "--group", "g")
    group = scenario.groups["g"]
    assert scenario.written["producers"] == {"t": {"topic": "t", "partition_rates": [4, 1]}}
    assert [member.settings.rate for member in group.members.values()] == [3.85, 3.85]
    assert (group.lag, {"rate", "traffic"} & {*group.guessed}) == ({"t": [509, 0]}, set())


def test_what_was_not_measured_is_a_guess_unless_it_is_given():
    def guessed(text, *options):
        return {*imported(text, "--group", "g", *options)[0].groups["g"].guessed}

    assert guessed(two_samples(500)) >= {"rate", "traffic", "client", "assignor", "protocol"}
    assert guessed(two_samples(0), "--sample", "1m") & {"rate", "traffic"} == {"rate"}
    given = "--rate", "3.85", "--client", "librdkafka"
    assert not guessed(two_samples(0), *given) & {"rate", "client"}
    settings = imported(offsets(), *given)[0].groups["billing"].members["web"].settings
    assert (settings.rate, settings.client) == (3.85, "librdkafka")


@pytest.mark.parametrize("rate", ["nan", "inf", "0"])
def test_a_rate_that_no_member_can_have_is_refused(rate):
    result = invoke("import", "--rate", rate, stdin=everything())
    assert result.exit_code == 2 and "Invalid value for '--rate'" in result.stderr
