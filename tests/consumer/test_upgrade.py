"""Release 0.2.0 and this one take turns in a group, each reading what the other has stored."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from kafka import KafkaProducer

from tests.support.broker import unique
from tests.support.released import RELEASE_0_2, released_source

# It uses only what the manual of 0.2.0 shows. It stops at `last`, and prints what it has handled.
SERVICE = """
import json, sys
from assignors import GroupConsumer, Retry

servers, group, topic, last, stuck_key, database = json.loads(sys.argv[1])
handled = []

def handle(record, connection=None):
    if record.key.decode() == stuck_key:
        raise ConnectionError
    handled.append(record.offset)
    if record.offset == last:
        consumer.stop()

settings = {"bootstrap_servers": servers, "group_id": group, "auto_offset_reset": "earliest"}
with GroupConsumer(topic, **settings) as consumer:
    if database:
        import sqlalchemy
        from assignors.sql import ProcessedRecords

        processed = ProcessedRecords(sqlalchemy.create_engine(f"sqlite:///{database}"))
        consumer.run(handle, "effectively-once", processed=processed)
    else:
        consumer.run(handle, order_by="key", retry=Retry())
print(json.dumps(handled))
"""


@pytest.fixture(params=["upgrade", "rollback"])
def releases(request):
    """The source folders of the one that runs first, and of the one that runs next."""
    old, new = released_source(RELEASE_0_2), Path(__file__).parents[2]
    return (old, new) if request.param == "upgrade" else (new, old)


class Service:
    def __init__(self, broker):
        self.broker, self.group, self.topic = broker, unique("upgrade"), broker.create_topic(1)

    def send(self, keys):
        with closing(KafkaProducer(bootstrap_servers=self.broker.bootstrap)) as producer:
            for sent in [producer.send(self.topic, b"", key.encode()) for key in keys]:
                sent.get()

    def run(self, source, last, stuck_key=None, database=None):
        job = self.broker.bootstrap, self.group, self.topic, last, stuck_key, database
        command = [sys.executable, "-c", SERVICE, json.dumps(job, default=str)]
        return subprocess.run(command, cwd=source, capture_output=True, text=True)

    def handled(self, *arguments, **options):
        done = self.run(*arguments, **options)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def forget_commits(self):
        with self.broker.admin() as admin:
            admin.delete_groups([self.group])
            assert not admin.list_group_offsets(self.group)[self.group]


def test_a_commit_tells_the_other_release_which_records_are_unfinished(broker, releases):
    first, then = releases
    service = Service(broker)
    service.send("axaaxaaaxa")
    assert service.handled(first, last=9, stuck_key="x") == [0, 2, 3, 5, 6, 7, 9]
    service.send("x")
    assert service.handled(then, last=10) == [1, 4, 8, 10]


def test_the_tables_tell_the_other_release_what_is_applied(broker, releases, tmp_path):
    first, then = releases
    service, database = Service(broker), tmp_path / "shop.db"
    service.send("abc")
    assert service.handled(first, last=2, database=database) == [0, 1, 2]
    service.forget_commits()
    service.send("de")
    assert service.handled(then, last=4, database=database) == [3, 4]


def test_the_topics_table_tells_the_other_release_of_a_topic_made_again(broker, releases, tmp_path):
    first, then = releases
    service, database = Service(broker), tmp_path / "shop.db"
    service.send("a")
    service.handled(first, last=0, database=database)
    with closing(sqlite3.connect(database)) as connection:
        [(topic_id,)] = connection.execute("select topic_id from kafka_processed_topics_v1")
    broker.delete_topic(service.topic)
    broker.create_topic(1, name=service.topic)
    service.send("bc")
    refused = service.run(then, last=1, database=database).stderr
    assert "ProcessedRecordsError" in refused and f"made for topic id {topic_id}" in refused
