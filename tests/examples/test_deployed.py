"""The two services on a real broker, with the commands, settings and probes of their manifests."""

import json
import os
import subprocess
from pathlib import Path

import yaml
from kafka import KafkaConsumer

from tests.examples.support import Program

EXAMPLES = Path(__file__).parents[2] / "examples"


class Pod(Program):
    def __init__(self, rig, folder, manifest, **variables):
        folder.mkdir(exist_ok=True)
        self.spec = next(yaml.safe_load_all(manifest.read_text()))["spec"]
        (self._container,) = self.spec["template"]["spec"]["containers"]
        given = {entry["name"]: entry.get("value") for entry in self._container["env"]}
        here = {"KAFKA": rig.broker.bootstrap, "TOPIC": rig.topic, "PROBES": str(folder)}
        self.variables = os.environ | given | here | variables
        _, *arguments = self._container["command"]
        super().__init__(
            rig, folder / "log", *arguments, folder=manifest.parent, environment=self.variables
        )

    def passes(self, probe):
        command = self._container[probe]["exec"]["command"]
        return subprocess.run(command, env=self.variables, capture_output=True).returncode == 0


def everything_in(topic, rig):
    settings = {"bootstrap_servers": rig.broker.bootstrap, "auto_offset_reset": "earliest"}
    with KafkaConsumer(topic, **settings) as consumer:
        records = [next(consumer)]
        (end,) = consumer.end_offsets([*consumer.assignment()]).values()
        return records + [next(consumer) for _ in range(end - 1)]


def test_a_pod_of_the_deployment_hands_over_on_sigterm(rig, tmp_path):
    rig.group = f"{rig.topic}-service"
    notices = rig.broker.create_topic(1, name=f"{rig.topic}.notices")
    dead = rig.broker.create_topic(1, name=f"{rig.topic}.dead")
    rig.send(partitions=rig.partitions[:1], value=b"{not json", key=b"0")

    def send_a_change_to_each():
        for each in rig.partitions:
            rig.send(partitions=[each], value=b'{"change": "add"}', key=b"%d" % each.partition)

    manifest = EXAMPLES / "service" / "deployment.yaml"
    old, new = (Pod(rig, tmp_path / name, manifest) for name in ("old", "new"))
    for pod in (old, new):
        pod.wait(lambda pod=pod: pod.passes("readinessProbe") and pod.passes("livenessProbe"))
    send_a_change_to_each()
    old.process.terminate()
    old.wait(lambda: send_a_change_to_each() or old.process.poll() is not None)
    assert old.status() == 143, old.output()
    assert "handing over" in old.output()
    assert len(rig.describe()["members"]) == 1
    send_a_change_to_each()
    rig.wait_until_committed()
    assert new.terminate() == 143, new.output()

    assert [record.value for record in everything_in(dead, rig)] == [b"{not json"]
    noticed = [(int(r.key), json.loads(r.value)["version"]) for r in everything_in(notices, rig)]
    in_order_per_key = sorted(noticed, key=lambda notice: notice[0])
    assert in_order_per_key == sorted((number, offset) for _, number, offset in rig.sent[1:])


def test_a_pod_of_the_statefulset_keeps_its_place_unless_it_is_surplus(rig, tmp_path):
    rig.group = f"{rig.topic}-pinned"
    manifest = EXAMPLES / "id_mod" / "statefulset.yaml"
    needed = Pod(rig, tmp_path / "needed", manifest, POD_NAME="changes-1")
    surplus = Pod(rig, tmp_path / "surplus", manifest, POD_NAME="changes-3", REPLICAS="2")
    assert int(needed.variables["REPLICAS"]) == needed.spec["replicas"]

    def both_read():
        rig.send()
        return all("b''" in pod.output() for pod in (needed, surplus))

    needed.wait(both_read)
    assert [needed.terminate(), surplus.terminate()] == [143, 143]
    assert [member["group_instance_id"] for member in rig.describe()["members"]] == ["changes-1"]
