"""The short examples, each run as its docstring says against the real broker."""

import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def broker(default_broker):
    return default_broker


def printed_by(name, broker):
    command = [sys.executable, EXAMPLES / name, broker.bootstrap]
    done = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def test_audit(broker):
    *sent, first, second = printed_by("audit.py", broker)
    assert [line.endswith("partition 3") for line in sent] == ["audit" in line for line in sent]
    assert len(sent) == 6
    assert sent[0] == sent[5]
    assert [first, second] == ["the auditor read audit-login", "the auditor read refund-audit"]


def test_organisations(broker):
    assert printed_by("organisations.py", broker) == [
        "acme: Acme",
        "acme/sales: Sales and Marketing",
        "acme/sales/north: North",
        "globex: Globex",
    ]
