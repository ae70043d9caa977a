"""Each test fails when the private part of kafka-python behind it changes."""

from kafka import KafkaConsumer
from kafka.consumer.fetcher import FetchManagerMetrics

from assignors import IdModAssignor, RangeAssignor
from assignors.internals.assignor import calling_client, partition_metadata
from assignors.internals.consumer import fetch_sensors
from tests.support.groups import cluster_of
from tests.support.live import LiveGroup, PythonMember


def test_partition_metadata_names_leaders_and_replicas():
    cluster = cluster_of({"t": [[1, 0], [0]]}, racks=["x", "y"])
    found = [(p.leader_id, p.replica_nodes) for p in partition_metadata(cluster, "t")]
    assert found == [(1, [1, 0]), (0, [0])]


def test_a_consumer_has_its_fetch_sensors(broker):
    with KafkaConsumer(bootstrap_servers=broker.bootstrap) as consumer:
        assert isinstance(fetch_sensors(consumer), FetchManagerMetrics)


def test_no_consumer_is_found_outside_one():
    assert calling_client() is None


class Spy(IdModAssignor):
    def __init__(self):
        super().__init__()
        self.holdings, self.generations = [], []

    def metadata(self, topics):
        self.holdings.append(calling_client().owned_partitions())
        return super().metadata(topics)

    def on_assignment(self, assignment, generation):
        self.generations.append(generation)
        if len(self.generations) == 1:
            calling_client().request_rejoin()


def second_join(broker, *others):
    spy = Spy()
    with LiveGroup(broker, 2) as group:
        group.add("a", PythonMember, spy, *others)
        group.settle(lambda held: len(spy.generations) > 1 and held == {"a": [0, 1]})
    return group.topic, spy.holdings[-1], spy.generations[-2]


def test_an_assignor_sees_what_its_consumer_owns_and_can_make_it_rejoin(broker):
    topic, holding, generation = second_join(broker)
    assert holding == ({topic: [0, 1]}, generation)


def test_an_eager_consumer_owns_nothing_while_it_joins(broker):
    _, holding, _ = second_join(broker, RangeAssignor)
    assert holding.partitions == {}
