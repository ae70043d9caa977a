"""Real producers, and the fate of each record that they sent."""

import json
import logging
import time
from random import Random

from confluent_kafka import Producer

from simulator.scenario.settings import Record


def planned_records(producer, seed):
    """Each record and its time. Generated ones draw their keys evenly."""
    settings = producer.settings
    if producer.records is not None:
        return producer.records
    records, at_ms, random = [], settings.start_ms, Random(seed)
    while at_ms < producer.stop_ms:
        key = random.randrange(settings.keys.count)
        records.append((at_ms, Record(key=str(key) if settings.keyed else None, value={"id": key})))
        at_ms = settings.start_ms + int(len(records) * 1000 / settings.rate)
    return records


class Producers:
    """They are librdkafka's, which leaves the interpreter to the proxy, with Java's partitioner."""

    def __init__(self, scenario, run):
        self._run = run
        self._sent = 0
        self._accepted = []
        self._topics = {name: each.settings.topic for name, each in scenario.producers.items()}
        self._clients = {}
        for name, producer in scenario.producers.items():
            settings = producer.settings
            self._clients[name] = client = self._connect(
                {
                    "acks": settings.acks,
                    "retries": settings.retries,
                    "enable.idempotence": settings.idempotent,
                    "max.in.flight": settings.max_in_flight,
                }
            )
            client.list_topics(run.prefix + settings.topic)

    def _connect(self, config):
        client = Producer(
            config,
            logger=logging.getLogger(__name__),
            **{
                "bootstrap.servers": self._run.cluster.bootstrap,
                "partitioner": "murmur2_random",
                "reconnect.backoff.max.ms": 500,
                "log_level": 2,
            },
        )
        self._run.callback(client.purge)
        return client

    def write_backlog(self, lag):
        client = self._connect({})
        for topic, counts in lag.items():
            for partition, count in enumerate(counts):
                for _ in range(count):
                    self._send(client, topic, Record(), partition)
        client.flush()

    def send(self, name, record):
        self._send(self._clients[name], self._topics[name], record)

    def _send(self, client, topic, record, partition=-1):
        self._run.fed.add(name := self._run.prefix + topic)
        sent = self._sent, topic, time.time()
        client.produce(
            name,
            key=record.key,
            value=json.dumps(record.value),
            headers=record.headers | {"serial": str(self._sent)},
            partition=partition,
            on_delivery=lambda error, _: error or self._accepted.append(sent),
        )
        self._sent += 1

    def is_at_rest(self):
        return not any(client.flush(0) for client in self._clients.values())

    def accepted(self):
        """(serial number, topic, time sent) of each record that its producer believes delivered."""
        return sorted(self._accepted)
