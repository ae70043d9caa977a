"""A connection to a cluster, whose failures are told by their cause."""

import re
from collections.abc import Mapping
from contextlib import AbstractContextManager
from os import PathLike
from typing import Any

from kafka import errors

from assignors.network.admin import Admin, is_untrusted_certificate
from simulator.errors import InputError, quote
from simulator.importers.cluster import LiveCluster
from simulator.importers.properties import client_settings

_ADDRESS = re.compile(r"(?:[A-Z_]+://)?((?:\[[0-9a-fA-F:.]+\]|[\w.-]+):([0-9]{1,5}))")
_REFUSED_LOGIN = (errors.SaslAuthenticationFailedError, errors.UnsupportedSaslMechanismError)


class UnreachableError(InputError):
    """The cluster did not answer, but may yet."""


class ClusterConnection(AbstractContextManager["ClusterConnection"]):
    """The cluster has `seconds` for each answer. Kafka's errors leave it as `InputError`."""

    def __init__(self, servers: str, settings: Mapping[str, Any], seconds: float) -> None:
        self._servers, self._settings, self._seconds = servers, settings, seconds
        config = {**settings, "bootstrap_servers": _addresses(servers), "client_id": "groupsim"}
        self._admin = Admin(config, seconds)
        self.cluster = LiveCluster(self._admin)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._admin.close()
        if isinstance(error, errors.KafkaError):
            raise self.explained(error) from None

    def explained(self, error: Exception) -> InputError:
        servers, settings = self._servers, self._settings
        if isinstance(error, InputError):
            return error
        if isinstance(error, _REFUSED_LOGIN):
            mechanism = settings["sasl_mechanism"]
            secret = "token" if mechanism == "OAUTHBEARER" else "user name and password"
            return InputError(
                f"{servers} refused the login: check the {secret}, and that it offers {mechanism}"
            )
        if is_untrusted_certificate(error):
            return InputError(
                f"the certificate of {servers} is not trusted ({error}): check the trust store"
            )
        if isinstance(error, errors.AuthorizationError):
            return InputError(
                f"not authorized ({error}): this needs Describe on the group and its topics"
            )
        no_kafka = isinstance(error, errors.RetriableError | errors.KafkaProtocolError)
        if no_kafka and not self._admin.connected:
            return UnreachableError(
                f"cannot reach a broker at {servers} in {self._seconds:g}s ({error}): check the "
                f"address, and that the listener speaks "
                f"{settings.get('security_protocol', 'PLAINTEXT')} (--command-config sets TLS "
                "and SASL)"
            )
        if isinstance(error, errors.RetriableError):
            return UnreachableError(
                f"{servers} did not finish answering in {self._seconds:g}s ({error}): raise "
                "--timeout, and check that the addresses that the brokers advertise can be "
                "reached from here"
            )
        return InputError(f"cannot read from {servers}: {error}")


def connect(
    servers: str, command_config: str | PathLike[str] | None, seconds: float
) -> ClusterConnection:
    return ClusterConnection(
        servers, client_settings(command_config) if command_config else {}, seconds
    )


def _addresses(servers: str) -> list[str]:
    matches = [_ADDRESS.fullmatch(server.strip()) for server in servers.split(",")]
    if not all(match and 0 < int(match[2]) < 65_536 for match in matches):
        shown = quote(servers.rpartition("@")[2])
        raise InputError(f"{shown} is no broker address: write HOST:PORT, with commas between")
    return [match[1] for match in matches if match]
