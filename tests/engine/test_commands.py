"""`groupsim run` and `demo`, the bundled scenarios, and the Python API."""

import json
import os
import random
import subprocess
import sys
from functools import cache

import pytest
from click.testing import CliRunner

import simulator
from assignors import IdModAssignor
from simulator.cli import groupsim
from simulator.scenario import bundled, dump_scenario
from tests.engine.support import Dealer, broken, hazards, written

VERDICTS = {
    "crash-delivery": ((), ("loss", "duplicate")),
    "faults": ((), ("overlap",)),
    "grown-topic": (("order",), ("overload",)),
    "grown-topic-cured": ((), ("overload",)),
    "hot-key": ((), ("overload",)),
    "hot-partitions": ((), ("overload",)),
    "idle-members": ((), ("overload",)),
    "hasty-migration": (("refused",), ("refused",)),
    "kip-848-refused": (("refused",), ("refused",)),
    "kip-848-static-crash": (("refused",), ("refused",)),
    "leader-lost": ((), ("loss",)),
    "stalled-member": ((), ("overlap", "duplicate")),
    "stalled-member-cured": ((), ("overlap",)),
    "static-new-topic": ((), ("unread",)),
    "unkeyed": (("order",), ()),
}
played = cache(simulator.run)


def test_a_partitioner_that_nothing_would_use_is_refused():
    with pytest.raises(simulator.InputError, match="no `producers:`"):
        simulator.run("second-member", partitioner="key")


def invoke(*arguments, scenario=None):
    return CliRunner().invoke(groupsim, arguments, input=scenario and dump_scenario(scenario))


@pytest.mark.parametrize("name", bundled())
def test_a_bundled_scenario_shows_what_it_says(name):
    result = played(name)
    assert (broken(result), hazards(result)) == tuple(map(set, VERDICTS.get(name, ((), ()))))
    assert result.scenario.description


def test_the_cures_cure():
    def records(name, group="billing"):
        return played(name).groups[group].records

    for name in ("hot-key", "idle-members"):
        assert records(f"{name}-cured").peak_lag < records(name).peak_lag / 2
    assert len(records("idle-members").by_member) == 3
    assert max(records("shared-group", "shop").by_member.values()) < 2_000
    assert records("two-groups").processed == records("two-groups", "shipping").processed == 2_000
    assert records("crash-delivery", "effectively-once").processed == 3_000
    assert records("leader-lost", "acks-all").processed == 3_000


def test_the_demo_passes_one_run_and_catches_the_other():
    outcome = invoke("demo")
    assert outcome.exit_code == 0
    assert outcome.stdout.index("PASS") < outcome.stdout.index("FAIL: 1 violation of single-owner")


def test_json_is_one_object_whatever_the_assignor_prints(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from simulator.cli.demo import EverythingToEveryone\n"
        "class Mine(EverythingToEveryone):\n"
        "    def on_assignment(self, *_): print('hello')\n"
    )
    outcome = invoke("run", "second-member", "--json", "--assignor", f"{tmp_path}/mine.py:Mine")
    report = json.loads(outcome.stdout)
    assert (outcome.exit_code, report["ok"], report["hazards"]) == (1, False, [])
    assert {"rule", "at_ms", "group", "message"} <= report["violations"][0].keys()
    group = report["groups"]["billing"]
    assert {"generations", "moves", "paused_partition_ms", "final"} <= group.keys()
    assert {"processed", "lost", "duplicated", "reordered"} <= group["records"].keys()


@pytest.mark.parametrize(
    "arguments", [["nothing-such"], ["faults", "--assignor", "rnage"], ["faults", "--seed", "x"]]
)
def test_bad_input_exits_with_2(arguments):
    outcome = invoke("run", *arguments)
    assert (outcome.exit_code, outcome.stdout) == (2, "")
    assert "Traceback" not in outcome.stderr


def test_a_long_timeline_is_shortened_unless_asked_for():
    scenario = written(20, [{"at": "10s", "rolling_restart": "all"}], {"t": 40})
    short, full = (invoke("run", "-", *more, scenario=scenario).stdout for more in ([], ["--full"]))
    assert "--full shows all" in short
    assert all(f"generation {n}:" in full for n in range(1, 42))


def test_names_cannot_command_the_terminal():
    outcome = invoke("run", "-", scenario=written(["\x1b[2Jx\ny"]))
    assert "\\x1b[2Jx\\ny starts" in outcome.stdout


@pytest.mark.parametrize(
    "assignor",
    ["id-mod(slots=2)", IdModAssignor, IdModAssignor(slots=2), lambda: Dealer(), ["roundrobin"]],
)
def test_an_assignor_is_a_name_a_class_an_object_a_function_or_a_list(assignor):
    final = simulator.run(written("ab"), assignor).groups["g"].final
    assert final == {"a": {"t": [0, 2]}, "b": {"t": [1, 3]}}


def test_the_seed_decides_the_run_and_leaves_the_callers_randomness_alone():
    state = random.getstate()
    first, again, other = (simulator.run("unkeyed", seed=seed).trace for seed in (1, 1, 2))
    assert first == again != other
    assert random.getstate() == state


def test_the_hash_seed_changes_nothing():
    program = (
        "import json, logging, simulator\n"
        "from simulator.report.text import render\n"
        "from tests.engine.generated import scenario\n"
        "for seed in range(24):\n"
        "    theirs = ['range', 'roundrobin', 'sticky', 'cooperative-sticky'][seed % 4]\n"
        "    assignor = f'kafka-python:{theirs}' if seed % 3 == 0 else None\n"
        "    result = simulator.run(scenario(seed, records=True, broker_faults=True), assignor)\n"
        "    print(json.dumps(result.to_json()), *render(result, full=True))\n"
    )
    outputs = {
        subprocess.run(
            [sys.executable, "-c", program],
            env={**os.environ, "PYTHONHASHSEED": hash_seed},
            capture_output=True,
            check=True,
        ).stdout
        for hash_seed in ("1", "2")
    }
    assert len(outputs) == 1


def test_guesses_stand_beside_the_answer():
    text = "topics: {t: 1}\ngroups: {a: {guessed: rate}, b: {guessed: [rate, client]}}"
    for options in [], ["--json"]:
        printed = CliRunner().invoke(groupsim, ["run", "-", *options], text).stdout
        assert "In a and b, the members' `rate` is a guess" in printed
        assert "In b, the `client` is a guess" in printed
