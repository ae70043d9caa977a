"""librdkafka's properties as the settings of a kafka-python connection.

A security property that applies to the chosen protocol and mechanism is either honoured or
refused with a `ValueError`. No message holds a property's value.
"""

import re
import socket
from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

from assignors.network.librdkafka_oauth import token_provider
from assignors.network.librdkafka_properties import Properties
from assignors.network.librdkafka_tls import ssl_context

PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
MECHANISMS = ("GSSAPI", "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER")

# kafka-python's name -> librdkafka's name and default.
_NUMBERS = {
    "request_timeout_ms": ("socket.timeout.ms", 60_000),
    "reconnect_backoff_ms": ("reconnect.backoff.ms", 100),
    "reconnect_backoff_max_ms": ("reconnect.backoff.max.ms", 10_000),
    "retry_backoff_ms": ("retry.backoff.ms", 100),
    "receive_message_max_bytes": ("receive.message.max.bytes", 100_000_000),
}
# librdkafka turns these off with 0 or -1; kafka-python cannot, so it gets a day.
_PERIODS = {
    "metadata_max_age_ms": ("topic.metadata.refresh.interval.ms", 300_000),
    "connections_max_idle_ms": ("connections.max.idle.ms", 0),
}
_DAY_MS = 86_400_000
_LOOKUPS = ("use_all_dns_ips", "resolve_canonical_bootstrap_servers_only")


class _Password(str):
    """kafka-python logs the `repr` of its settings."""

    def __repr__(self) -> str:
        return "<hidden>"


def connection_settings(config: Mapping[str, Any]) -> dict[str, Any]:
    """Keyword arguments for `KafkaNetClient` or `KafkaAdminClient`: where and how to connect."""
    properties = Properties(config)
    servers = re.findall(r"[^,\s]+", properties.text("bootstrap.servers"))
    if not servers:
        raise ValueError("set bootstrap.servers")
    no_delay = properties.flag("socket.nagle.disable", True)
    keep_alive = properties.flag("socket.keepalive.enable", False)
    return {
        "bootstrap_servers": [server.rpartition("://")[2] for server in servers],
        "client_id": properties.text("client.id", "rdkafka"),
        "client_dns_lookup": properties.choice("client.dns.lookup", _LOOKUPS),
        "socket_options": [
            (socket.IPPROTO_TCP, socket.TCP_NODELAY, no_delay),
            (socket.SOL_SOCKET, socket.SO_KEEPALIVE, keep_alive),
        ],
        **{ours: properties.number(*theirs) for ours, theirs in _NUMBERS.items()},
        **{ours: max(0, properties.number(*its)) or _DAY_MS for ours, its in _PERIODS.items()},
        **security_settings(config),
    }


def security_settings(config: Mapping[str, Any]) -> dict[str, Any]:
    """The part of `connection_settings` that concerns TLS and SASL."""
    properties = Properties(config)
    protocol = properties.choice("security.protocol", PROTOCOLS)
    settings: dict[str, Any] = {"security_protocol": protocol}
    if protocol.startswith("SASL"):
        settings |= _sasl(properties)
    if protocol.endswith("SSL"):
        settings["ssl_context"] = ssl_context(properties)
    return settings


def _sasl(properties: Properties) -> dict[str, Any]:
    mechanism = properties.choice("sasl.mechanism", MECHANISMS)
    settings: dict[str, Any] = {"sasl_mechanism": mechanism}
    if mechanism == "OAUTHBEARER":
        return settings | {"sasl_oauth_token_provider": token_provider(properties)}
    if mechanism == "GSSAPI":
        if find_spec("gssapi") is None:
            raise ValueError(
                "sasl.mechanism is GSSAPI, the default, which needs `pip install gssapi`"
            )
        # The other Kerberos properties tell librdkafka how to fill the ticket cache that we read.
        service = properties.text("sasl.kerberos.service.name", "kafka")
        return settings | {"sasl_kerberos_service_name": service}
    username, password = properties.text("sasl.username"), properties.text("sasl.password")
    if not username or not password:
        raise ValueError(f"{mechanism} needs sasl.username and sasl.password")
    return settings | {"sasl_plain_username": username, "sasl_plain_password": _Password(password)}
