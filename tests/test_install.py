"""The distribution as users get it: built, and installed in a clean environment elsewhere."""

import os
import re
import shlex
import subprocess
import sys
import tomllib
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
UV = [sys.executable, "-m", "uv", "--quiet"]
EXTRAS = {
    "aiokafka": "assignors.aio",
    "confluent": "assignors.confluent",
    "otel": "assignors.otel",
    "sql": "assignors.sql",
}
SERVICE = """
import sys
from kafka import KafkaProducer
from assignors import GroupConsumer, IdModAssignor, IdModPartitioner

where, topic = {"bootstrap_servers": sys.argv[1]}, sys.argv[2]
with KafkaProducer(partitioner=IdModPartitioner(), **where) as producer:
    producer.send(topic, b'{"id": 7}').get(60)
settings = {"auto_offset_reset": "earliest", "partition_assignment_strategy": [IdModAssignor]}
with GroupConsumer(topic, group_id=topic, **where, **settings) as consumer:
    consumer.run(lambda record: print(record.partition) or consumer.stop())
"""
PLUG_INS = """
import assignors, simulator, sys
from importlib.resources import files
assert assignors.__file__.startswith(sys.prefix)
assert files("assignors").joinpath("py.typed").is_file()
assert files("simulator").joinpath("py.typed").is_file()
assert files("simulator.scenario").joinpath("scenario.schema.json").is_file()
for name in assignors.__all__:
    if name.endswith("Assignor") and name not in ("Assignor", "EagerAssignor"):
        assert simulator.run("rolling-restart", getattr(assignors, name)).ok, name
"""


def run(*command, cwd):
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONPATH"}
    return subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)


def succeed(*command, cwd):
    done = run(*command, cwd=cwd)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def oldest_kafka_python():
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    return re.search(r"kafka-python>=([\d.]+)", " ".join(dependencies))[1]


def clean_environment(folder):
    """Its Python, and the command that installs into it."""
    venv.create(folder / "env", symlinks=True)
    python = folder / "env" / "bin" / "python"
    return python, [*UV, "pip", "install", "--python", python]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    succeed(*UV, "build", "--wheel", "--out-dir", folder, ROOT, cwd=folder)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def git_url(tmp_path_factory):
    """A repository of the files as they are now, whether or not they have been committed."""
    folder = tmp_path_factory.mktemp("repository")
    git = ["git", "--git-dir", folder, "--work-tree", ROOT]
    succeed("git", "init", "--bare", cwd=folder)
    succeed(*git, "add", "--all", cwd=ROOT)
    succeed(*git, "-c", "user.name=test", "-c", "user.email=", "commit", "-m", "All", cwd=ROOT)
    return f"git+{folder.as_uri()}"


@pytest.mark.timeout(600)
def test_a_wheel_works_in_a_clean_environment_and_names_the_kafka_python_it_needs(wheel, tmp_path):
    python, install = clean_environment(tmp_path)
    groupsim = python.with_name("groupsim")
    oldest = oldest_kafka_python()
    succeed(*install, wheel, f"kafka-python=={oldest}", cwd=tmp_path)

    assert "single-owner" in succeed(groupsim, "demo", cwd=tmp_path)
    succeed(groupsim, "run", "scale-out", "--html", "page.html", cwd=tmp_path)
    assert "<canvas" in (tmp_path / "page.html").read_text()
    succeed(python, "-c", PLUG_INS, cwd=tmp_path)

    succeed(*install, "kafka-python<3", cwd=tmp_path)
    advice = f"pip install --upgrade 'kafka-python>={oldest},<3.1'"
    assert advice in run(python, "-c", "import assignors", cwd=tmp_path).stderr
    refused = run(groupsim, "demo", cwd=tmp_path)
    assert (refused.returncode, advice in refused.stderr) == (2, True), refused.stderr
    assert "Traceback" not in refused.stderr


@pytest.mark.timeout(600)
@pytest.mark.parametrize("source", ["wheel", "git_url"])
def test_each_extra_brings_what_its_module_needs(source, tmp_path, request):
    python, install = clean_environment(tmp_path)
    where = request.getfixturevalue(source)
    succeed(*install, f"kafka-assignors @ {where}", cwd=tmp_path)
    assert "watch" in succeed(python.with_name("groupsim"), "--help", cwd=tmp_path)
    for extra, module in EXTRAS.items():
        assert "pip install" in run(python, "-c", f"import {module}", cwd=tmp_path).stderr
        succeed(*install, f"kafka-assignors[{extra}] @ {where}", cwd=tmp_path)
        succeed(python, "-c", f"import {module}", cwd=tmp_path)


@pytest.mark.timeout(600)
def test_a_service_runs_on_the_lean_install_that_the_manual_gives(wheel, broker, tmp_path):
    manual = (ROOT / "docs" / "guides" / "installing.md").read_text()
    ours, theirs = re.search(r"pip install (--no-deps) \.\npip install (.+)", manual).groups()
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert set(shlex.split(theirs)) < set(declared)

    python, install = clean_environment(tmp_path)
    succeed(*install, ours, wheel, cwd=tmp_path)
    succeed(*install, *shlex.split(theirs), cwd=tmp_path)
    installed = succeed(sys.executable, "-m", "uv", "pip", "freeze", "-p", python, cwd=tmp_path)
    names = re.findall(r"^[\w-]+", installed, re.MULTILINE)
    assert names == ["crc32c", "kafka-assignors", "kafka-python"]
    topic = broker.create_topic(6)
    assert succeed(python, "-c", SERVICE, broker.bootstrap, topic, cwd=tmp_path) == "1\n"


def test_importing_the_library_loads_only_kafka_python_and_the_standard_library():
    program = (
        "import kafka, sys; before = set(sys.modules); import assignors;"
        "print(*{name.partition('.')[0] for name in set(sys.modules) - before})"
    )
    loaded = set(succeed(sys.executable, "-c", program, cwd=ROOT).split())
    assert loaded - sys.stdlib_module_names - {"kafka"} == {"assignors"}
