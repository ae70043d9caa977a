"""The service's own tests. They need no broker: run `pytest` in this folder."""

import json
from collections import defaultdict

import pytest
import service
from service import DEAD_LETTERS, NOTICES, SETTINGS, TOPIC

from simulator.testing import Cluster, Service, check_service

TOPICS = {TOPIC: 12, NOTICES: 3, DEAD_LETTERS: 1}


@pytest.fixture
def cluster():
    with Cluster(TOPICS) as cluster:
        yield cluster


def pod(cluster):
    with cluster.producer() as producer, cluster.consumer(TOPIC, **SETTINGS) as consumer:
        service.serve(consumer, producer)


def change(name):
    return json.dumps({"change": name}).encode()


def noticed(cluster):
    """Each organisation's changes, as seen by a reader that drops the versions it has had."""
    changes, versions = defaultdict(list), {}
    for record in cluster.records(NOTICES):
        notice = json.loads(record.value)
        if notice["version"] > versions.get(record.key, -1):
            versions[record.key] = notice["version"]
            changes[record.key].append(notice["change"])
    return dict(changes)


def test_a_bad_record_is_a_dead_letter_and_the_rest_go_on(cluster):
    for value in (change("add"), b"{not json", change("rename")):
        cluster.send(TOPIC, value, key=b"7")
    pod(cluster)
    assert noticed(cluster) == {b"7": ["add", "rename"]}
    assert [record.value for record in cluster.records(DEAD_LETTERS)] == [b"{not json"]


def test_an_outage_is_waited_out(cluster, monkeypatch):
    handle = service.handle

    def down_for_a_minute(record, out):
        if cluster.now < 60:
            raise ConnectionError
        handle(record, out)

    monkeypatch.setattr(service, "handle", down_for_a_minute)
    for organisation in range(100):
        cluster.send(TOPIC, change("add"), key=b"%d" % organisation)
    pod(cluster)
    assert len(noticed(cluster)) == 100
    assert cluster.records(DEAD_LETTERS) == []


def test_no_record_waits_while_four_pods_become_two(cluster):
    pods = [cluster.start(pod) for _ in range(4)]
    cluster.drain()
    for leaving in pods[2:]:
        leaving.stop()
    for second in range(1, 11):
        for partition in range(12):
            cluster.send(TOPIC, change("add"), key=b"%d" % partition, partition=partition)
        cluster.advance(1)
        assert len(cluster.records(NOTICES)) == 12 * second
    assert [each.running for each in pods] == [True, True, False, False]


def test_no_crash_or_deploy_loses_or_reorders_a_change():
    records = [(TOPIC, b"%d" % (n % 5), change(f"change {n}")) for n in range(30)]
    check_service(lambda: Service(pod, outcome=noticed), topics=TOPICS, records=records, cases=50)
