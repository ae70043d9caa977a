"""An admin client under one time limit, whose failures are told by their cause.

kafka-python retries every failure to connect until it times out, a wrong password too, and
gives the cause only to its log. So the work runs on a thread, while this one reads that log.
"""

import logging
import queue
import re
import secrets
import threading
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from kafka import KafkaAdminClient, errors

from simulator.errors import InputError, quote

T = TypeVar("T")

_ADDRESS = re.compile(r"(?:[A-Z_]+://)?((?:\[[0-9a-fA-F:.]+\]|[\w.-]+):([0-9]{1,5}))")
_REFUSED_LOGIN = (errors.SaslAuthenticationFailedError, errors.UnsupportedSaslMechanismError)
# kafka-python asserts that a mechanism's library is installed.
_HOPELESS = (*_REFUSED_LOGIN, AssertionError)
_CLOSING_SECONDS = 1


def with_admin(
    servers: str, settings: Mapping[str, Any], seconds: float, work: Callable[[Any], T]
) -> T:
    """Connect, and return `work(admin)`, or raise `InputError` within `seconds`."""
    addresses = _addresses(servers)
    client_id = f"groupsim-{secrets.token_hex(4)}"
    outcomes: queue.SimpleQueue[tuple[Any, BaseException | None]] = queue.SimpleQueue()
    listener = _Listener(client_id, lambda error: outcomes.put((None, error)))
    clients: list[Any] = []

    def remembered_client(**config: Any) -> Any:
        # An admin client that fails to start cannot be closed, but its network client can.
        clients.append(KafkaAdminClient.DEFAULT_CONFIG["kafka_client"](**config))  # type: ignore[operator]
        return clients[0]

    def connect_and_work() -> None:
        try:
            admin = KafkaAdminClient(
                **settings,
                bootstrap_servers=addresses,
                client_id=client_id,
                bootstrap_timeout_ms=int(seconds * 1000) + 1000,
                request_timeout_ms=int(seconds * 1000) + 1000,
                kafka_client=remembered_client,
            )
            listener.connected = True
            outcomes.put((work(admin), None))
        except BaseException as error:
            outcomes.put((None, error))

    names = [name for name in logging.root.manager.loggerDict if name.startswith("kafka.")]
    for name in names:
        logging.getLogger(name).addFilter(listener)
    threading.Thread(target=connect_and_work, name=client_id, daemon=True).start()
    try:
        result, error = outcomes.get(timeout=seconds)
    except queue.Empty:
        raise InputError(_no_answer(servers, settings, seconds, listener)) from None
    finally:
        for client in clients:
            # Closing waits for the I/O thread, which may be stuck looking up a name.
            closing = threading.Thread(target=client.close, daemon=True)
            closing.start()
            closing.join(_CLOSING_SECONDS)
        for name in names:
            logging.getLogger(name).removeFilter(listener)
    if isinstance(error, errors.KafkaError):
        raise InputError(_failure(servers, settings, error)) from None
    if error:
        raise error
    answer: T = result
    return answer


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
        return (
            f"{servers} refused the login: check the user name and password, "
            f"and that it offers {settings['sasl_mechanism']}"
        )
    if _is_about_certificate(error):
        return f"the certificate of {servers} is not trusted ({error}): check the trust store"
    if isinstance(error, errors.AuthorizationError):
        return f"not authorized ({error}): this needs Describe on the group and its topics"
    return f"cannot read from {servers}: {error}"
