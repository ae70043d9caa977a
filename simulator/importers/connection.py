"""An admin client under time limits, whose failures are told by their cause.

kafka-python retries every failure to connect until it times out, a wrong password too, and
gives the cause only to its log. So the work runs on a thread, while this one reads that log.
"""

import logging
import queue
import re
import secrets
import threading
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, ExitStack
from os import PathLike
from typing import Any, Self, TypeAlias, TypeVar

from kafka import KafkaAdminClient, errors
from kafka.net import KafkaNetClient

from simulator.errors import InputError, quote
from simulator.importers.cluster import LiveCluster
from simulator.importers.properties import client_settings

T = TypeVar("T")

_ADDRESS = re.compile(r"(?:[A-Z_]+://)?((?:\[[0-9a-fA-F:.]+\]|[\w.-]+):([0-9]{1,5}))")
_REFUSED_LOGIN = (errors.SaslAuthenticationFailedError, errors.UnsupportedSaslMechanismError)
# kafka-python asserts that a mechanism's library is installed.
_HOPELESS = (*_REFUSED_LOGIN, AssertionError)
_CLOSING_SECONDS = 1
_RETRYING = 0.8
"""The share of the time limit after which a request fails with its own error."""


_Outcomes: TypeAlias = "queue.SimpleQueue[tuple[Any, BaseException | None]]"


class UnreachableError(InputError):
    """The cluster did not answer, but may yet."""


class Connection(AbstractContextManager["Connection"]):
    """Connects on entry. That, and each `call`, ends within its time or raises `InputError`."""

    def __init__(self, servers: str, settings: Mapping[str, Any], seconds: float) -> None:
        self._servers, self._settings, self._seconds = servers, settings, seconds
        self._addresses = _addresses(servers)
        self._client_id = f"groupsim-{secrets.token_hex(4)}"
        self._outcomes: _Outcomes = queue.SimpleQueue()
        self._listener = _Listener(self._client_id, lambda error: self._outcomes.put((None, error)))
        self._loggers = [n for n in logging.root.manager.loggerDict if n.startswith("kafka.")]
        self._clients: list[Any] = []
        self._worker: threading.Thread | None = None

    def __enter__(self) -> Self:
        for name in self._loggers:
            logging.getLogger(name).addFilter(self._listener)
        with ExitStack() as on_failure:
            on_failure.push(self)
            self.cluster = LiveCluster(self.call(self._connect), _RETRYING * self._seconds)
            on_failure.pop_all()
        self._listener.connected = True
        return self

    def __exit__(self, *_: object) -> None:
        for client in self._clients:
            # Closing waits for the I/O thread, which may be stuck looking up a name.
            closing = threading.Thread(target=client.close, daemon=True)
            closing.start()
            closing.join(_CLOSING_SECONDS)
        for name in self._loggers:
            logging.getLogger(name).removeFilter(self._listener)

    def call(self, work: Callable[[], T], seconds: float | None = None) -> T:
        seconds = self._seconds if seconds is None else seconds
        outcomes: _Outcomes = queue.SimpleQueue()
        self._outcomes, overdue = outcomes, self._worker

        def run() -> None:
            try:
                outcomes.put((work(), None))
            except BaseException as error:
                outcomes.put((None, error))

        try:
            if overdue:
                overdue.join(seconds)
                if overdue.is_alive():
                    raise queue.Empty
            self._worker = threading.Thread(target=run, name=self._client_id, daemon=True)
            self._worker.start()
            result, error = outcomes.get(timeout=seconds)
        except queue.Empty:
            problem = _no_answer(self._servers, self._settings, self._seconds, self._listener)
            raise UnreachableError(problem) from None
        if isinstance(error, errors.KafkaError):
            kind = UnreachableError if error.retriable else InputError
            raise kind(_failure(self._servers, self._settings, error)) from None
        if error:
            raise error
        answer: T = result
        return answer

    def _connect(self) -> Any:
        def remembered_client(**config: Any) -> Any:
            # An admin client that fails to start cannot be closed, but its network client can.
            self._clients.append(KafkaNetClient(**config))
            return self._clients[0]

        return KafkaAdminClient(
            **self._settings,
            bootstrap_servers=self._addresses,
            client_id=self._client_id,
            bootstrap_timeout_ms=int(self._seconds * 1000) + 1000,
            request_timeout_ms=int(self._seconds * 1000) + 1000,
            reconnect_backoff_max_ms=1_000,
            kafka_client=remembered_client,
        )


def connect(servers: str, command_config: str | PathLike[str] | None, seconds: float) -> Connection:
    return Connection(servers, client_settings(command_config) if command_config else {}, seconds)


class _Listener(logging.Filter):
    """Keeps one client's last connection error, and passes on those that no retry will cure.

    It also drops that client's debug records, in which kafka-python prints the password.
    """

    def __init__(self, client_id: str, give_up: Callable[[Exception], None]) -> None:
        super().__init__()
        self._client_id = client_id
        self._give_up = give_up
        self.last: Exception | None = None
        self.connected = False

    def filter(self, record: logging.LogRecord) -> bool:
        if self._client_id not in (record.threadName or ""):
            return True
        if record.levelno >= logging.WARNING:
            for error in record.args or ():
                if isinstance(error, Exception):
                    self._heard(error, record)
        return record.levelno > logging.DEBUG

    def _heard(self, error: Exception, record: logging.LogRecord) -> None:
        self.last = error
        hung_up = isinstance(error, errors.KafkaConnectionError) and not self.connected
        if isinstance(error, _HOPELESS) or _is_about_certificate(error):
            self._give_up(errors.KafkaError(error))
        elif hung_up and any(map(_was_logging_in, record.args or ())):
            # A broker hangs up after it refuses a login, and kafka-python drops the refusal
            # if both arrive at once.
            self._give_up(errors.SaslAuthenticationFailedError())


def _was_logging_in(connection: Any) -> bool:
    """Whether a connection failed after the broker had told its version, and before the login."""
    return bool(
        getattr(connection, "sasl_enabled", False)
        and connection.broker_version_data
        and connection.init_future.failed()
    )


def _addresses(servers: str) -> list[str]:
    matches = [_ADDRESS.fullmatch(server.strip()) for server in servers.split(",")]
    if not all(match and 0 < int(match[2]) < 65_536 for match in matches):
        shown = quote(servers.rpartition("@")[2])
        raise InputError(f"{shown} is no broker address: write HOST:PORT, with commas between")
    return [match[1] for match in matches if match]


def _is_about_certificate(error: Exception) -> bool:
    return "CERTIFICATE_VERIFY_FAILED" in str(error)


def _no_answer(servers: str, settings: Mapping[str, Any], seconds: float, seen: _Listener) -> str:
    cause = f" ({seen.last})" if seen.last else ""
    if seen.connected:
        return (
            f"{servers} did not finish answering in {seconds:g}s{cause}: raise --timeout, and "
            "check that the addresses that the brokers advertise can be reached from here"
        )
    protocol = settings.get("security_protocol", "PLAINTEXT")
    return (
        f"cannot reach a broker at {servers} in {seconds:g}s{cause}: check the address, and "
        f"that the listener speaks {protocol} (--command-config sets TLS and SASL)"
    )


def _failure(servers: str, settings: Mapping[str, Any], failure: Exception) -> str:
    error = failure.args[0] if failure.args and isinstance(failure.args[0], Exception) else failure
    if isinstance(error, _REFUSED_LOGIN):
        secret = (
            "token" if settings["sasl_mechanism"] == "OAUTHBEARER" else "user name and password"
        )
        return (
            f"{servers} refused the login: check the {secret}, "
            f"and that it offers {settings['sasl_mechanism']}"
        )
    if _is_about_certificate(error):
        return f"the certificate of {servers} is not trusted ({error}): check the trust store"
    if isinstance(error, errors.AuthorizationError):
        return f"not authorized ({error}): this needs Describe on the group and its topics"
    return f"cannot read from {servers}: {error}"
