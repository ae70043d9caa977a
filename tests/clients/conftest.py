from contextlib import ExitStack

import confluent_kafka
import pytest
from kafka import KafkaConsumer

from assignors.clients.confluent import config as confluent_config
from assignors.clients.confluent.reader import ConfluentReader
from assignors.clients.kafka_python import config as kafka_python_config
from tests.consumer.support import CLIENTS
from tests.support.proxy import Proxy


@pytest.fixture(params=CLIENTS)
def client(request):
    return request.param


@pytest.fixture
def proxy(broker):
    with Proxy(broker) as made:
        yield made


@pytest.fixture
def producer(broker):
    with confluent_kafka.Producer({"bootstrap.servers": broker.bootstrap}) as made:
        yield made


@pytest.fixture
def open_reader(client):
    """Takes an address, and settings in kafka-python's spelling."""

    def make(address, **settings):
        if client == "confluent":
            given = {name.replace("_", "."): value for name, value in settings.items()}
            given |= {"bootstrap.servers": address, "group.id": "unused", "log_level": 0}
            consumer = confluent_kafka.Consumer(confluent_config.split(given, None).reader)
            stack.callback(consumer.close)
            return ConfluentReader(consumer)
        consumer = KafkaConsumer.__new__(KafkaConsumer)
        config = kafka_python_config.split({"bootstrap_servers": address, **settings})
        reader, _ = kafka_python_config.connect(consumer, config)
        stack.callback(consumer.close)
        return reader

    with ExitStack() as stack:
        yield make
