"""Whatever a plug-in does, `run`, `compare` and `check` answer, and 1 means a broken rule."""

import json

import pytest

import simulator
from simulator.check import search
from simulator.hosts import sandbox
from tests.hosts import fatal
from tests.real_groups.support import invoke

COMMANDS = {
    "run": ["run", "second-member", "--assignor"],
    "compare": ["compare", "second-member", "--only", "--seeds=1", "--assignor"],
    "check": ["check", "--seed=0", "--jobs=1", "--cases=20"],
}
each_command = pytest.mark.parametrize("command", COMMANDS.values(), ids=COMMANDS)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def named(name):
    return f"{fatal.__file__}:{name}"


@each_command
@pytest.mark.parametrize(("name", "how"), [("Exits", "status 0"), ("Crashes", "signal 11")])
def test_an_assignor_that_ends_its_process_is_a_finding(command, name, how):
    result = invoke(*command, named(name), "--json")
    [found] = json.loads(result.stdout)["violations"]
    assert (result.exit_code, found["rule"]) == (1, "assignor-error")
    assert f"ended its process with {how}" in found["message"]
    assert found["at_ms"] > 0 and found["group"]
    assert "in misbehave" in str(found)


@pytest.mark.parametrize("command", ["run", "compare"])
def test_a_loop_that_python_cannot_interrupt_is_a_finding_with_a_page(command, tmp_path):
    result = invoke(*COMMANDS[command], named("LoopsInC"), "--time-limit=0.5", "--html=page.html")
    printed = " ".join(result.stdout.split())
    assert result.exit_code == 1
    assert "did not return within 0.5s" in printed and "in misbehave" in printed
    assert "assignor-error" in (tmp_path / "page.html").read_text()


def test_the_line_is_the_users_whichever_thread_is_told_to_end():
    looping = named("LoopsWhileAnotherThreadGetsTheSignal")
    result = invoke(*COMMANDS["run"], looping, "--time-limit=0.1", "--json")
    assert "in misbehave" in json.loads(result.stdout)["violations"][0]["message"]


def test_a_comparison_from_python_survives_and_replays_without_dying():
    comparison = simulator.compare("second-member", [fatal.Exits], only=True)
    replayed = comparison.replay(comparison.rows[-1])
    assert not comparison.ok and "ended its process" in replayed.violations[0].message


@each_command
def test_an_exit_before_the_first_rebalance_is_bad_input(command, tmp_path):
    (tmp_path / "leaves.py").write_text("import os\nos._exit(0)")
    for plugin, where in ("leaves.py:Mine", "leaves.py:2"), (named("ExitsWhenBuilt"), "__init__"):
        result = invoke(*command, plugin)
        assert result.exit_code == 2
        assert "ended its process with status 0" in result.stderr and where in result.stderr


@each_command
@pytest.mark.parametrize("name", ["IsKilled", "RunsOutOfMemory"])
def test_lack_of_memory_is_not_a_broken_rule(command, name):
    result = invoke(*command, named(name))
    assert result.exit_code == 2 and "memory" in result.stderr


@each_command
def test_a_fault_of_ours_is_not_a_broken_rule(command, monkeypatch):
    monkeypatch.setattr("simulator.api.simulate", lambda *_, **__: 1 / 0)
    result = invoke(*command, "range")
    assert result.exit_code == 2 and "internal failure" in result.stderr


def test_nor_is_one_outside_the_sandbox(monkeypatch):
    monkeypatch.setattr("simulator.cli.run.print_lines", lambda _: 1 / 0)
    assert invoke("run", "second-member").exit_code == 2


def test_a_death_that_does_not_repeat_is_not_forgotten():
    result = invoke(*COMMANDS["run"], named("ExitsOnce"))
    assert result.exit_code == 2 and "ended its process" in result.stderr


def test_a_partitioner_that_ends_its_process():
    checked = invoke(*COMMANDS["check"], named("exits_in_partition"))
    assert checked.exit_code == 1 and "partitioner-error" in checked.stdout
    played = invoke("run", "hot-key", "--partitioner", named("exits_in_partition"))
    assert played.exit_code == 2 and "ended its process" in played.stderr


@each_command
def test_nothing_that_it_writes_reaches_the_report(command, capfd):
    assert json.loads(invoke(*command, named("WritesToTheDescriptor"), "--json").stdout)["ok"]
    assert capfd.readouterr().out == ""


@pytest.mark.parametrize("command", ["run", "compare"])
def test_where_there_is_no_fork_processes_are_spawned(command, monkeypatch):
    monkeypatch.setattr(sandbox, "CAN_FORK", False)
    result = invoke(*COMMANDS[command], named("Exits"), "--html=page.html")
    assert result.exit_code == 1 and "ended its process" in " ".join(result.stdout.split())


@pytest.mark.parametrize(
    ("name", "cut_short"), [("Slow", "grading"), ("SlowAndWrong", "shrinking")]
)
def test_a_slow_assignor_cannot_draw_out_the_budget(name, cut_short, monkeypatch):
    """Unchecked, grading or shrinking these takes minutes."""
    monkeypatch.setattr(search, "_LEAST_OVERTIME_S", 0.1)
    monkeypatch.setattr("simulator.report.check_progress._FIRST_NEWS_S", 0)
    result = invoke("check", named(name), "--seed=5", "--jobs=1", "--budget=1.5s", "--json")
    assert f"Time ran out while {cut_short}" in str(json.loads(result.stdout)["notes"])
    assert "exploring: 1 tried" in result.stderr


def test_no_history_played_is_no_pass(monkeypatch):
    monkeypatch.setattr(search, "_LEAST_OVERTIME_S", 0)
    result = invoke("check", named("Slow"), "--seed=0", "--jobs=1", "--budget=1ms")
    assert result.exit_code == 2 and "too slow to finish one case" in result.stderr
