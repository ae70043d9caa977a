"""The distribution as users get it: built, and installed in a clean environment elsewhere."""

import os
import re
import subprocess
import sys
import tomllib
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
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


@pytest.mark.timeout(600)
def test_a_wheel_works_in_a_clean_environment_and_names_the_kafka_python_it_needs(tmp_path):
    uv = [sys.executable, "-m", "uv", "--quiet"]
    succeed(*uv, "build", "--wheel", "--out-dir", tmp_path, ROOT, cwd=tmp_path)
    venv.create(tmp_path / "env")
    python, groupsim = (tmp_path / "env" / "bin" / name for name in ("python", "groupsim"))
    install = [*uv, "pip", "install", "--python", python]
    oldest = oldest_kafka_python()
    succeed(*install, *tmp_path.glob("*.whl"), f"kafka-python=={oldest}", cwd=tmp_path)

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


def test_importing_the_library_loads_only_kafka_python_and_the_standard_library():
    program = (
        "import kafka, sys; before = set(sys.modules); import assignors;"
        "print(*{name.partition('.')[0] for name in set(sys.modules) - before})"
    )
    loaded = set(succeed(sys.executable, "-c", program, cwd=ROOT).split())
    assert loaded - sys.stdlib_module_names - {"kafka"} == {"assignors"}
