"""Each example, run as its docstring says, against the real broker."""

import subprocess
import sys
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"


def printed_by(name, broker):
    command = [sys.executable, EXAMPLES / name, broker.bootstrap]
    done = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def test_id_mod(broker):
    assert sorted(printed_by("id_mod.py", broker), key=lambda line: line.split(",")[0]) == [
        "consumer 0, partition 0: {'id': 2, 'operation': 'add', 'name': 'Bo'}",
        "consumer 0, partition 0: {'id': 2, 'operation': 'update', 'name': 'Bob'}",
        "consumer 1, partition 1: {'id': 1, 'operation': 'add', 'name': 'Ada'}",
    ]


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
