"""`groupsim check` as a process, with its workers."""

import json
import os
import signal
import subprocess
import sys
from operator import itemgetter
from pathlib import Path

import pytest
from click.testing import CliRunner

from simulator.cli import groupsim

ROOT = Path(__file__).parents[2]
GROUPSIM = [sys.executable, "-m", "simulator"]
ENVIRONMENT = os.environ | {"PYTHONPATH": str(ROOT)}


@pytest.fixture
def shell(tmp_path):
    def run(*arguments):
        return subprocess.run(
            [*GROUPSIM, *arguments], cwd=tmp_path, env=ENVIRONMENT, capture_output=True, text=True
        )

    return run


def test_a_saved_finding_replays_to_the_same_violation(shell, tmp_path):
    assignor = f"{ROOT}/tests/check/zoo.py:OldestOwnerWins"
    checked = shell("check", assignor, "--seed=3", "--first", "--jobs=1", "--save=found.yaml")
    assert checked.returncode == 1
    assert "seed 3" in checked.stdout and "FAIL: 1 violation of handover" in checked.stdout
    assert [path.name for path in tmp_path.iterdir()] == ["found.yaml"]
    replayed = shell("run", "found.yaml", "--assignor", assignor, "--json")
    message = json.loads(replayed.stdout)["violations"][0]["message"]
    assert message in " ".join(checked.stdout.split())


def test_the_json_has_the_shape_of_a_run(shell):
    assignor = "tests.check.zoo:CachesPartitions"
    options = "--seed=1", "--cases=200", "--first", "--jobs=1", "--save=found.yaml", "--json"
    checked = json.loads(shell("check", assignor, *options).stdout)
    replayed = json.loads(shell("run", "found.yaml", "--assignor", assignor, "--json").stdout)
    fields = itemgetter("rule", "at_ms", "group")
    assert fields(checked["violations"][0]) in map(fields, replayed["violations"])
    assert {"ok", "violations", "hazards", "groups"} <= checked.keys()


def test_a_seed_gives_the_same_findings_on_any_number_of_jobs(shell):
    common = ["check", "tests.check.zoo:CachesPartitions", "--seed=1", "--cases=200", "--json"]
    one, two = (json.loads(shell(*common, f"--jobs={jobs}").stdout) for jobs in (1, 2))
    assert one["violations"] == two["violations"] != []
    assert one["cases"] == two["cases"]


def test_a_pass_saves_nothing_and_prints_only_the_report(shell, tmp_path):
    options = "--seed=0", "--budget=0.2", "--jobs=1", "--save=no.yaml", "--json"
    done = shell("check", "tests.check.naive:Chatty", *options)
    report = json.loads(done.stdout)
    assert (done.returncode, done.stderr, report["ok"]) == (0, "", True)
    assert report["cases"] > 0 and not report["grades"]["balance"]["good"]
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("name", "limit", "message", "where"),
    [
        ("LoopsBeyondInterruption", 0.5, "did not return within 0.5s", "in readers"),
        ("EndsItsProcess", 30, "ended its process with status 7", ""),
    ],
)
def test_what_python_cannot_catch_is_still_a_finding(shell, name, limit, message, where):
    done = shell(
        "check",
        f"tests.check.zoo:{name}",
        "--seed=0",
        "--jobs=1",
        f"--time-limit={limit}",
        "--json",
    )
    [found] = json.loads(done.stdout)["violations"]
    assert done.returncode == 1
    assert found["rule"] == "assignor-error" and message in found["message"]
    assert where in (found["where"] or "")


def test_a_partitioner_gets_the_records_in_a_file(shell, tmp_path):
    file, options = tmp_path / "records.jsonl", ("--records=records.jsonl", "--cases=5", "--jobs=1")
    file.write_text('\ufeffSample\r\n{"key": 7, "value": {"order": 7}}\r\n')
    done = shell("check", "id-mod(field='order')", "--partitioner", *options)
    assert (done.returncode, "of 1 keys" in " ".join(done.stdout.split())) == (0, True)
    assert "is an assignor" in shell("check", "range", *options).stderr
    file.write_text('{"order": 7}')
    assert "records.jsonl:1: write each record as" in shell("check", "key", *options).stderr


def test_a_partitioner_is_recognised(shell):
    done = shell("check", "key", "--seed=0", "--cases=20", "--jobs=1")
    assert done.returncode == 0 and "skew" in done.stdout


def test_ctrl_c_ends_the_search_and_its_workers():
    with subprocess.Popen(
        [*GROUPSIM, "check", "range", "--budget=10m", "--jobs=2"],
        env=ENVIRONMENT,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        assert process.stdout.readline().startswith("checking range, seed ")
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(0.3)
        os.killpg(process.pid, signal.SIGINT)
        # The pipes close only when every process that has them is gone.
        assert process.communicate(timeout=120) == ("", "interrupted\n")
    assert process.returncode == 130


def test_a_constructor_that_never_returns_is_bad_input(tmp_path, monkeypatch):
    monkeypatch.setattr("simulator.hosts.plugins.LOADING_S", 0.5)
    (tmp_path / "stuck.py").write_text("class Stuck:\n  def __init__(self):\n    while True: pass")
    result = CliRunner().invoke(groupsim, ["check", f"{tmp_path}/stuck.py:Stuck"])
    assert result.exit_code == 2
    assert "did not return within 0.5s" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing.py:Mine"], "there is no such file"),
        (["stiky"], "did you mean 'sticky'"),
        (["id-mod(slots=0)"], "slots must be from 1"),
        (["tests.check.zoo:ZOO"], "is no assignor"),
        (["range", "--budget=soon"], "--budget"),
        (["range", "--require=fair"], "--require"),
        (["id-mod", "--partitioner", "--save=x.yaml"], "is a partitioner"),
    ],
)
def test_bad_input_exits_2_with_the_cause(arguments, cause):
    result = CliRunner().invoke(groupsim, ["check", *arguments])
    assert result.exit_code == 2
    assert cause in result.stderr
