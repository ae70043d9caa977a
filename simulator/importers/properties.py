"""A Kafka client properties file, Java's or librdkafka's, as kafka-python's settings.

No message here may hold a value from the file that could be a secret.
"""

import re
from collections.abc import Mapping
from os import PathLike
from typing import Any

import javaproperties

from simulator import limits
from simulator.common.files import display_name, read_text
from simulator.errors import InputError, Place, unknown

_PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
_PASSWORD_MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")
_JAAS_OPTION = re.compile(r"""(\w{1,99})\s*=\s*(?:"((?:\\.|[^"\\])*)"|'([^']*)'|([^\s;]+))""")


def client_settings(path: str | PathLike[str]) -> dict[str, Any]:
    """The security settings in a properties file, as `KafkaAdminClient` takes them."""
    text = read_text(path, limits.CONFIG_BYTES)
    try:
        return _settings({key: value.strip() for key, value in javaproperties.loads(text).items()})
    except javaproperties.InvalidUEscapeError:
        problem = r"a backslash before u must start an escape: write \\ for a backslash"
    except InputError as error:
        problem = error.message
    raise InputError(problem, Place(display_name(path)))


def _settings(properties: Mapping[str, str]) -> dict[str, Any]:
    protocol = properties.get("security.protocol", "").upper()
    if not protocol and any(key.startswith(("sasl.", "ssl.")) for key in properties):
        raise InputError("there are sasl or ssl settings but no security.protocol: add it")
    if protocol and protocol not in _PROTOCOLS:
        raise InputError(unknown("security.protocol", protocol.partition(" ")[0], _PROTOCOLS))
    settings: dict[str, Any] = {"security_protocol": protocol or "PLAINTEXT"}
    if protocol.startswith("SASL"):
        settings |= _sasl(properties)
    if protocol.endswith("SSL"):
        from simulator.importers.tls import ssl_context  # cryptography is slow to load.

        settings["ssl_context"] = ssl_context(properties)
    return settings


def _sasl(properties: Mapping[str, str]) -> dict[str, Any]:
    written = properties.get("sasl.mechanism") or properties.get("sasl.mechanisms") or ""
    mechanism = written.upper().partition(" ")[0]
    jaas = {
        match[1]: re.sub(r"\\(.)", r"\1", match[2] or "") or match[3] or match[4] or ""
        for match in _JAAS_OPTION.finditer(properties.get("sasl.jaas.config", ""))
    }
    username = properties.get("sasl.username") or jaas.get("username")
    password = properties.get("sasl.password") or jaas.get("password")
    if mechanism == "GSSAPI" or not (mechanism or password):
        service = properties.get("sasl.kerberos.service.name") or jaas.get("serviceName", "kafka")
        return {"sasl_mechanism": "GSSAPI", "sasl_kerberos_service_name": service}
    if mechanism not in _PASSWORD_MECHANISMS:
        raise InputError(
            f"set sasl.mechanism to {', '.join(_PASSWORD_MECHANISMS)} or GSSAPI; with any other, "
            "pipe in the output of `kafka-consumer-groups.sh --describe` instead"
        )
    if not username or not password:
        raise InputError(f'{mechanism} needs username="..." password="..." in sasl.jaas.config')
    return {
        "sasl_mechanism": mechanism,
        "sasl_plain_username": username,
        "sasl_plain_password": password,
    }
