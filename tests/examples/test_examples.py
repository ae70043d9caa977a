"""Each example, run as its docstring says, against the real broker."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from kafka import KafkaConsumer, KafkaProducer

from assignors import IdModPartitioner
from tests.support.waiting import wait_until

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def broker(default_broker):
    return default_broker


def printed_by(name, broker):
    command = [sys.executable, EXAMPLES / name, broker.bootstrap]
    done = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def test_the_service_with_the_settings_and_probes_of_its_statefulset(broker, tmp_path):
    manifest = yaml.safe_load((EXAMPLES / "service" / "statefulset.yaml").read_text())
    (container,) = manifest["spec"]["template"]["spec"]["containers"]
    topic = broker.create_topic(6)
    dead = broker.create_topic(1, name=f"{topic}.dead")
    given = {entry["name"]: entry.get("value", "changes-1") for entry in container["env"]}
    assert int(given["REPLICAS"]) == manifest["spec"]["replicas"]
    here = {"KAFKA": broker.bootstrap, "TOPIC": topic, "PROBES": str(tmp_path)}
    environment = os.environ | given | here

    def passes(probe):
        command = container[probe]["exec"]["command"]
        return subprocess.run(command, env=environment, capture_output=True).returncode == 0

    partitioner = IdModPartitioner("organisation")
    with KafkaProducer(bootstrap_servers=broker.bootstrap, partitioner=partitioner) as producer:
        producer.send(topic, bad := b'{"organisation": 7}')
        producer.send(topic, b"{not json", partition=1)
        for change in ("add", "rename"):
            producer.send(topic, json.dumps({"organisation": 7, "change": change}).encode())
        producer.flush()

    assert not passes("readinessProbe")
    log, command = tmp_path / "log", [sys.executable, *container["command"][1:]]
    with log.open("w") as output:
        service = subprocess.Popen(
            command, cwd=EXAMPLES / "service", env=environment, stderr=output
        )
    try:
        wait_until(lambda: "7: rename" in log.read_text(), explain=log.read_text)
        wait_until(lambda: passes("readinessProbe") and passes("livenessProbe"))
        service.terminate()
        assert service.wait(60) == 0, log.read_text()
    finally:
        service.kill()
    assert re.findall("organisation 7: (.+)", log.read_text()) == ["add", "rename"]
    with KafkaConsumer(
        dead, bootstrap_servers=broker.bootstrap, auto_offset_reset="earliest"
    ) as letters:
        assert {next(letters).value, next(letters).value} == {bad, b"{not json"}
    with broker.admin() as admin:
        (offsets,) = admin.list_group_offsets(f"{topic}-service").values()
    assert offsets[topic, 1].offset == 4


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
