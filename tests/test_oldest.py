"""The oldest clients that we declare. `make oldest` runs all the consumer tests on them."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
UV = [sys.executable, "-m", "uv", "pip"]
CLIENTS = "kafka-python", "aiokafka", "confluent-kafka"
SLICE = [
    "tests/aio",
    "tests/confluent/test_producer.py",
    "tests/consumer/test_guarantees.py::test_run_handles_everything_in_order_and_commits",
    "tests/consumer/test_backlog.py::test_a_full_partition_does_not_keep_another_waiting",
    "tests/consumer/test_polling.py::test_positions_seeks_and_explicit_commits",
]


def run_on_oldest(folder, arguments, environment=()):
    declared = (ROOT / "pyproject.toml").read_text()
    floors = [re.search(rf"{name}>=[0-9.]+", declared)[0] for name in CLIENTS]
    floors.append("confluent-kafka[avro]")
    # On a Python that is newer than a floor, the oldest confluent-kafka with a wheel for it.
    oldest = ["--resolution", "lowest-direct", "--only-binary", "confluent-kafka"]
    subprocess.run([*UV, "install", "--quiet", "--target", folder, *oldest, *floors], check=True)
    environment = os.environ | {"PYTHONPATH": str(folder)} | dict(environment)
    return subprocess.run([sys.executable, "-m", "pytest", *arguments], cwd=ROOT, env=environment)


@pytest.mark.timeout(600)
def test_a_slice_of_the_suite(broker, tmp_path):
    shared = {"KAFKA_TEST_BOOTSTRAP": broker.bootstrap}
    assert run_on_oldest(tmp_path, ["-q", *SLICE], shared).returncode == 0


def test_the_aiokafka_extra_installs_beside_the_current_faststream(tmp_path):
    def resolved(*requirements):
        pins = subprocess.check_output(
            [*UV, "compile", "-"], input="\n".join(requirements), text=True, cwd=tmp_path
        )
        return re.search(r"^faststream==.*", pins, re.MULTILINE)[0]

    beside_ours = resolved("faststream[kafka]", f"kafka-assignors[aiokafka] @ {ROOT.as_uri()}")
    assert beside_ours == resolved("faststream[kafka]")


if __name__ == "__main__":
    sys.exit(run_on_oldest(ROOT / ".venv" / "oldest", sys.argv[1:]).returncode)
