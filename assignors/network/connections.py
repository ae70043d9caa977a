"""Carries a member's requests over kafka-python's network client."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

from kafka import errors
from kafka.cluster import ClusterMetadata
from kafka.future import Future
from kafka.net import KafkaNetClient

from assignors.network.messages import Address, Join, Request, Sync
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
# Firewalls forget idle connections and tell nobody, so one that has been idle is not used again.
# A join that vanished would hold up the whole group, where another request only times out.
_LONGEST_IDLE = {"join": 2.0, "main": 30.0}
# librdkafka's mock cluster garbles its refusal of any later version of ApiVersions.
_MOCK_CLUSTER_VERSION = (2, 3)
_NETWORK_LOGGERS = (
    "kafka.cluster",
    "kafka.protocol.parser",
    *(f"kafka.net.{part}" for part in ("connection", "inet", "manager", "transport")),
)
_this_thread = threading.local()


@dataclass
class _Pending:
    message: Any
    read: Callable[[Any], object]
    deadline: float
    future: Future | None = None
    """None while it waits to be sent."""


@dataclass
class _Channel:
    """The requests for one connection, which outlive it if they have not been sent."""

    kind: str
    address: Address
    node: str = ""
    """kafka-python's name for the connection."""
    connections_made: int = 0
    answered_at: float = -math.inf
    pending: dict[Request, _Pending] = field(default_factory=dict)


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

    def __init__(self, config: Mapping[str, Any], wire: Wire) -> None:
        self._config, self._wire = config, wire
        self._client = network_client(config)
        self._channels: dict[tuple[str, Address], _Channel] = {}
        self._needs_new_client = self._has_heard = False
        for name in _NETWORK_LOGGERS:
            logging.getLogger(name).addFilter(_is_not_ours)

    def send(self, request: Request) -> None:
        kind = "join" if isinstance(request, Join | Sync) else "main"
        channel = self._channels.setdefault((kind, request.to), _Channel(kind, request.to))
        with _logs_muted():
            if kind == "join":
                for abandoned in self._channels.values():
                    if abandoned.kind == "join" and abandoned.pending:
                        abandoned.pending.clear()
                        self._hang_up(abandoned)
            if not channel.pending and time.monotonic() > channel.answered_at + _LONGEST_IDLE[kind]:
                self._hang_up(channel)
            throttle = self._client.throttle_delay(channel.node) / 1000
            deadline = request.sent_at + throttle + request.timeout
            channel.pending[request] = _Pending(*self._wire.exchange(request), deadline)
            self._flush(channel)

    def poll(self, seconds: float) -> list[tuple[Request, object]]:
        """The outcomes that have arrived, after waiting up to `seconds` for something to happen."""
        with _logs_muted():
            self._wait(seconds)
            outcomes = [
                each for channel in self._channels.values() for each in self._outcomes(channel)
            ]
            if self._needs_new_client and not any(
                channel.pending for channel in self._channels.values()
            ):
                self._client.close()
                self._client, self._needs_new_client = network_client(self._config), False
                self._channels.clear()
        return outcomes

    def wake(self) -> None:
        """Make `poll` return. Safe from any thread."""
        self._client.wakeup()

    def close(self) -> None:
        with _logs_muted():
            self._client.close()

    def _flush(self, channel: _Channel) -> None:
        """Send what waits, unless the broker has asked for a pause or has just refused us."""
        client = self._client
        for pending in channel.pending.values():
            if pending.future is not None:
                continue
            node = channel.node = channel.node or self._new_node(channel)
            paused = client.connected(node) and not client.is_ready(node)
            if paused or client.connection_delay(node):
                return
            try:
                pending.future = client.send(node, pending.message)
            except _REFUSED_LOGIN as error:
                # kafka-python never again connects to a broker that has refused its login.
                pending.future, self._needs_new_client = Future().failure(error), True

    def _new_node(self, channel: _Channel) -> str:
        """kafka-python raises on a send while it is closing, so each connection has a new name."""
        host, port = channel.address
        name = f"{channel.kind}-{host}:{port}-{channel.connections_made % _NAMES}"
        channel.connections_made += 1
        # The one public way to give kafka-python an address to connect to.
        place = SimpleNamespace(error_code=0, node_id=name, host=host, port=port)
        return str(self._client.cluster.add_coordinator(place, 0, name))

    def _wait(self, seconds: float) -> None:
        soonest = math.inf
        for channel in self._channels.values():
            self._flush(channel)
            for pending in channel.pending.values():
                soonest = min(soonest, pending.deadline)
                if pending.future is None:  # The end of a throttle wakes the client by itself.
                    seconds = min(seconds, self._client.connection_delay(channel.node) or seconds)
                elif pending.future.is_done:
                    seconds = 0
        self._client.poll(timeout_ms=max(0, min(seconds, soonest - time.monotonic())) * 1000)
        if time.monotonic() >= soonest:
            for _ in range(5):  # This process may have been frozen, with the answer waiting.
                self._client.poll(timeout_ms=0)

    def _outcomes(self, channel: _Channel) -> Iterator[tuple[Request, object]]:
        now = time.monotonic()
        for request, pending in list(channel.pending.items()):
            if pending.future is not None and pending.future.is_done:
                del channel.pending[request]
                channel.answered_at = now
                throttle_ms = getattr(pending.future.value, "throttle_time_ms", None)
                request.throttle = (throttle_ms or 0) / 1000
                for later in channel.pending.values():  # The broker reads nothing until then.
                    later.deadline += request.throttle
                yield request, self._outcome(pending.future, pending.read)
            elif now >= pending.deadline:
                del channel.pending[request]
                self._hang_up(channel)
                silence = f"{request.to[0]}:{request.to[1]} did not answer in {request.timeout:g} s"
                yield request, errors.KafkaTimeoutError(silence)

    def _hang_up(self, channel: _Channel) -> None:
        if channel.node:
            self._client.close(channel.node)
            channel.node = ""

    def _outcome(self, future: Future, read: Callable[[Any], object]) -> object:
        error = future.exception
        if error is not None and not isinstance(error, errors.KafkaError):
            return errors.KafkaConnectionError(error)  # The socket's, or a token provider's.
        if "Unable to decode" in str(error) and not self._has_heard:
            if not self._config.get("api_version"):
                self._config = {**self._config, "api_version": _MOCK_CLUSTER_VERSION}
                self._needs_new_client = True
            if self._needs_new_client:
                return errors.KafkaConnectionError(error)
        if error is not None:
            return error
        self._has_heard = True
        try:
            return read(future.value)
        except errors.KafkaError as refusal:
            return refusal


@contextmanager
def _logs_muted() -> Iterator[None]:
    """kafka-python logs every failed attempt to connect and, at DEBUG, a login's password."""
    _this_thread.muted = True
    try:
        yield
    finally:
        _this_thread.muted = False


def _is_not_ours(record: logging.LogRecord) -> bool:
    return bool(record.exc_info) or not getattr(_this_thread, "muted", False)
