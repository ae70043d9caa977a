"""kafka-python's network client, made to back off and to find a cluster whose brokers moved."""

import logging
import random
from collections.abc import Callable, Coroutine
from types import SimpleNamespace
from typing import Any
from weakref import WeakSet

from kafka import errors
from kafka.future import Future
from kafka.net.manager import KafkaConnectionManager
from kafka.net.selector import NetworkSelector
from kafka.protocol.sasl import SaslAuthenticateRequest

from assignors.network.messages import Address

# Azure's load balancers forget a connection after 240 s, and tell neither side.
_LONGEST_IDLE_MS = 60_000


class ReaderNetwork(KafkaConnectionManager):
    """Takes the arguments of `kafka_client`. All but `start` is for kafka-python's I/O thread."""

    def __init__(self, **config: Any) -> None:
        for name in ("kafka.net.connection", "kafka.protocol.parser"):
            logging.getLogger(name).addFilter(_has_no_login)
        idle = max(_LONGEST_IDLE_MS, config["request_timeout_ms"])
        config["connections_max_idle_ms"] = min(config["connections_max_idle_ms"], idle)
        self.loop = NetworkSelector(**config)
        super().__init__(self.loop, **config)
        # The setting does not reach this object. Creating topics is the member's business.
        self.cluster.config["allow_auto_create_topics"] = False
        self._failed: set[object] = set()
        self._seen: WeakSet[object] = WeakSet()

    def start(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Run a coroutine on the I/O thread."""
        if not self.closed:
            self.loop.call_soon_threadsafe(work)

    def name(self, node_id: str, address: Address) -> None:
        """Let `send` reach an address under a name, and so on a connection of its own."""
        known = self.cluster.broker_metadata(node_id)
        if known is None or (known.host, known.port) != address:
            self.close(node_id)
            place = SimpleNamespace(error_code=0, node_id=node_id, host=address[0], port=address[1])
            self.cluster.add_coordinator(place, 0, node_id, synthesize_node_id=False)
        self.reset_backoff(node_id)

    def get_connection(self, node_id: Any, *arguments: Any, **options: Any) -> Any:
        """kafka-python counts a connection as good once it is accepted, even if nothing answers."""
        # `bootstrap` passes this option itself, and does its own backing off.
        bootstrapping = "reset_backoff_on_connect" in options
        options["reset_backoff_on_connect"] = False
        connection = super().get_connection(node_id, *arguments, **options)
        if not (bootstrapping or connection in self._seen):
            connection.init_future.add_callback(lambda _: self.reset_backoff(node_id))
            connection.init_future.add_errback(lambda _: self.update_backoff(node_id))
        self._seen.add(connection)
        return connection

    def send(self, *arguments: Any, **options: Any) -> Any:
        try:
            return super().send(*arguments, **options)
        except RuntimeError as error:  # The connection has just been closed.
            return Future().failure(errors.KafkaConnectionError(error))

    async def exchange(self, request: Any, node_id: str | None = None, **options: Any) -> Any:
        """The reply, or a `KafkaError`."""
        reply = self.send(request, node_id, **options)
        try:
            return await reply
        except errors.KafkaError:
            raise
        except Exception as error:  # The socket's, or a token provider's. kafka-python logs it.
            raise errors.KafkaConnectionError(error) from error

    def update_backoff(self, node_id: Any) -> Any:
        self._failed.add(node_id)
        return self.connection_delay(node_id) * 1000 or super().update_backoff(node_id)

    def reset_backoff(self, node_id: Any) -> None:
        self._failed.discard(node_id)
        super().reset_backoff(node_id)

    def least_loaded_node(self) -> Any:
        """Before a broker that has failed, try a bootstrap server: all may have new addresses."""
        node_id = super().least_loaded_node()
        if node_id is None or node_id in self._failed:
            servers = [each.node_id for each in self.cluster.bootstrap_brokers()]
            if ready := [each for each in servers if not self.connection_delay(each)]:
                return random.choice(ready)
        return node_id


def _has_no_login(record: logging.LogRecord) -> bool:
    """At DEBUG, kafka-python logs each request and its bytes, and so a password or a token."""
    secret = (SaslAuthenticateRequest, bytes, bytearray)
    return not any(isinstance(each, secret) for each in record.args or ())
