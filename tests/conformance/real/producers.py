"""Real producers, and the fate of each record that they sent."""

import json
import time

from kafka import KafkaProducer

from simulator.hosts.plugins import partitioner_named
from simulator.scenario.settings import Record


def planned_records(producer):
    """Each record and its time. Generated ones go through the keys in turn."""
    settings = producer.settings
    if producer.records is not None:
        return producer.records
    records, at_ms = [], settings.start_ms
    while at_ms < producer.stop_ms:
        key = len(records) % settings.keys.count
        records.append((at_ms, Record(key=str(key) if settings.keyed else None, value={"id": key})))
        at_ms = settings.start_ms + int(len(records) * 1000 / settings.rate)
    return records


class Producers:
    def __init__(self, scenario, stage):
        self._stage = stage
        self._sends = []
        self._settings = {name: each.settings for name, each in scenario.producers.items()}
        self._clients = {
            name: self._connect(
                partitioner=partitioner_named(settings.partitioner).build(),
                acks=settings.acks,
                retries=settings.retries,
                enable_idempotence=settings.idempotent,
                max_in_flight_requests_per_connection=settings.max_in_flight,
            )
            for name, settings in self._settings.items()
        }
        for name, client in self._clients.items():
            client.partitions_for(stage.prefix + self._settings[name].topic)

    def _connect(self, **config):
        client = KafkaProducer(
            bootstrap_servers=self._stage.cluster.bootstrap,
            reconnect_backoff_max_ms=500,
            metrics_enabled=False,
            **config,
        )
        self._stage.callback(client.close, timeout=1)
        return client

    def write_backlog(self, lag):
        client = self._connect()
        for topic, counts in lag.items():
            for partition, count in enumerate(counts):
                for _ in range(count):
                    self._send(client, topic, Record(), partition)
        client.flush()

    def send(self, name, record):
        self._send(self._clients[name], self._settings[name].topic, record)

    def _send(self, client, topic, record, partition=None):
        self._stage.fed.add(name := self._stage.prefix + topic)
        headers = record.headers | {"serial": str(len(self._sends))}
        sent = client.send(
            name,
            key=record.key and record.key.encode(),
            value=json.dumps(record.value).encode(),
            headers=[(header, text.encode()) for header, text in headers.items()],
            partition=partition,
        )
        self._sends.append((topic, time.time(), sent))

    def is_at_rest(self):
        return all(sent.is_done for *_, sent in self._sends)

    def accepted(self):
        """(serial number, topic, time sent) of each record that its producer believes delivered."""
        sends = enumerate(self._sends)
        return [(n, topic, at) for n, (topic, at, sent) in sends if sent.succeeded()]
