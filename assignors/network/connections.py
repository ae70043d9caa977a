"""Carries a member's requests over kafka-python's network client."""

import math
import time
from collections import Counter
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any, NamedTuple

from kafka import errors
from kafka.cluster import ClusterMetadata
from kafka.future import Future
from kafka.net import KafkaNetClient

from assignors.network.messages import Address, Join, Request, Sync
from assignors.network.settings import MemberSettings
from assignors.network.wire import Wire

# Timeouts and back-off are the member's own business, so the client's must not come sooner.
_OVERRIDES = {
    "request_timeout_ms": 2**31 - 1,
    "default_api_timeout_ms": 2**31 - 1,
    "reconnect_backoff_ms": 10,
    "reconnect_backoff_max_ms": 50,
    "max_in_flight_requests_per_connection": 100,
    "metrics": None,
}
_NAMES = 64
_REFUSED_LOGIN = (errors.SaslAuthenticationFailedError, errors.AuthorizationError)


class _Sent(NamedTuple):
    line: str
    node: str
    future: Future
    read: Callable[[Any], object]


def network_client(config: Mapping[str, Any]) -> Any:
    """`config` holds kafka-python's settings. Nothing connects yet."""
    given = {name: value for name, value in config.items() if value is not None}
    client = config.get("kafka_client", KafkaNetClient)(**given | _OVERRIDES)
    client.cluster.close()  # It would refresh metadata that nobody reads.
    return client


def bootstrap_addresses(config: Mapping[str, Any]) -> list[Address]:
    return [(each.host, each.port) for each in ClusterMetadata(**config).bootstrap_brokers()]


class Connections:
    """One to each broker, and another for joins: the broker answers a connection in order."""

    def __init__(self, config: Mapping[str, Any], settings: MemberSettings) -> None:
        self._config = config
        self._client = network_client(config)
        self._wire = Wire(settings)
        self._sent: dict[Request, _Sent] = {}
        self._hang_ups: Counter[str] = Counter()
        self._poisoned = False

    def send(self, request: Request) -> None:
        joining = isinstance(request, Join | Sync)
        if joining:
            for abandoned in [each for each in self._sent if isinstance(each, Join | Sync)]:
                self._hang_up(abandoned)
        host, port = request.to
        line = f"{'join' if joining else 'main'}-{host}:{port}"
        name = f"{line}-{self._hang_ups[line] % _NAMES}"
        # The one public way to give kafka-python an address to connect to.
        place = SimpleNamespace(error_code=0, node_id=name, host=host, port=port)
        node = self._client.cluster.add_coordinator(place, 0, name)
        message, read = self._wire.exchange(request)
        try:
            future = self._client.send(node, message)
        except _REFUSED_LOGIN as error:
            future, self._poisoned = Future().failure(error), True
        self._sent[request] = _Sent(line, node, future, read)

    def poll(self, seconds: float) -> list[tuple[Request, object]]:
        """The outcomes that have arrived, after waiting up to `seconds` for something to happen."""
        soonest = min((r.sent_at + r.timeout for r in self._sent), default=math.inf)
        if any(sent.future.is_done for sent in self._sent.values()):
            seconds = 0
        self._client.poll(timeout_ms=max(0, min(seconds, soonest - time.monotonic())) * 1000)
        if time.monotonic() >= soonest:
            for _ in range(5):  # This process may have been frozen, with the answer waiting.
                self._client.poll(timeout_ms=0)
        outcomes, now = [], time.monotonic()
        for request, sent in list(self._sent.items()):
            if sent.future.is_done:
                outcomes.append((request, _outcome(self._sent.pop(request))))
            elif now >= request.sent_at + request.timeout:
                self._hang_up(request)
                silence = f"{request.to[0]}:{request.to[1]} did not answer in {request.timeout:g} s"
                outcomes.append((request, errors.KafkaTimeoutError(silence)))
        if self._poisoned and not self._sent:
            # kafka-python never again connects to a broker that has refused its login.
            self._client.close()
            self._client, self._poisoned = network_client(self._config), False
        return outcomes

    def wake(self) -> None:
        """Make `poll` return. Safe from any thread."""
        self._client.wakeup()

    def close(self) -> None:
        self._client.close()

    def _hang_up(self, request: Request) -> None:
        """kafka-python raises on a send while it is closing, so the next gets another name."""
        sent = self._sent.pop(request)
        self._client.close(sent.node)
        self._hang_ups[sent.line] += 1


def _outcome(sent: _Sent) -> object:
    error = sent.future.exception
    if isinstance(error, OSError):
        return errors.KafkaConnectionError(error)
    if error is not None:
        return error
    try:
        return sent.read(sent.future.value)
    except errors.KafkaError as refusal:
        return refusal
