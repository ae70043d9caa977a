"""examples/id_mod in virtual time, scaled as its docstring says."""

import pytest

from examples.id_mod import pinned
from simulator.testing import Cluster

PARTITIONS = range(12)


class StatefulSet:
    def __init__(self, cluster):
        self.cluster, self.pods, self.readers = cluster, [], {}

    def handle(self, record):
        self.readers[record.partition] = self.cluster.process.name

    def start(self, number, setting):
        name = f"changes-{number}"
        return self.cluster.start(lambda at: pinned.serve(at.consumer, name, setting), name)

    def scale(self, replicas, setting=None):
        while len(self.pods) > replicas:
            self.pods.pop().stop()
        self.pods += [self.start(number, setting) for number in range(len(self.pods), replicas)]

    def roll_out(self, setting):
        for number in reversed(range(len(self.pods))):
            self.pods[number].stop()
            self.cluster.advance(2)
            self.pods[number] = self.start(number, setting)
            self.cluster.advance(10)

    def readers_within_a_second(self):
        self.readers.clear()
        for partition in PARTITIONS:
            self.cluster.send(pinned.TOPIC, b"", partition=partition)
        self.cluster.advance(1)
        return self.readers


@pytest.fixture
def four_pods(monkeypatch):
    with Cluster({pinned.TOPIC: len(PARTITIONS)}) as cluster:
        pods = StatefulSet(cluster)
        monkeypatch.setattr(pinned, "handle", pods.handle)
        pods.scale(4, setting=4)
        cluster.drain()
        yield pods


def modulo(replicas):
    return {partition: f"changes-{partition % replicas}" for partition in PARTITIONS}


def test_scaling_down_in_two_steps_leaves_no_partition_waiting(four_pods):
    four_pods.roll_out(setting=2)
    four_pods.scale(2)
    for _ in range(60):
        assert four_pods.readers_within_a_second() == modulo(2)


def test_scaling_down_in_one_step_leaves_half_waiting(four_pods):
    four_pods.scale(2)
    four_pods.cluster.advance(30)
    assert len(four_pods.readers_within_a_second()) == 6


def test_scaling_up(four_pods):
    four_pods.scale(6, setting=6)
    four_pods.cluster.advance(10)
    assert four_pods.readers_within_a_second() == modulo(6)
