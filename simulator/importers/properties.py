"""A Kafka client properties file, Java's or librdkafka's, as kafka-python's security settings.

Java's properties are first put in librdkafka's terms. No message here may hold a value from the
file that could be a secret.
"""

import re
import ssl
from os import PathLike
from pathlib import Path
from typing import Any

from assignors.network.librdkafka_settings import MECHANISMS, PROTOCOLS, security_settings
from simulator import limits
from simulator.common.files import display_name, read_text
from simulator.errors import InputError, Place, unknown
from simulator.importers.properties_file import security_properties

_JAAS_OPTION = re.compile(r"""(\w{1,99})\s*=\s*(?:"((?:\\.|[^"\\])*)"|'([^']*)'|([^\s;]+))""")
_FROM_JAAS = {
    "username": "sasl.username",
    "password": "sasl.password",
    "serviceName": "sasl.kerberos.service.name",
    "clientId": "sasl.oauthbearer.client.id",
    "clientSecret": "sasl.oauthbearer.client.secret",
    "scope": "sasl.oauthbearer.scope",
}
_RENAMED = {
    "ssl.truststore.certificates": "ssl.ca.pem",
    "ssl.keystore.key": "ssl.key.pem",
    "ssl.keystore.certificate.chain": "ssl.certificate.pem",
}
# These choose among the JVM's own implementations and file formats.
_JVM_ONLY = re.compile(
    r"ssl\.(\w+store\.type|\w+manager\.algorithm|provider|protocol|secure\.random\.implementation"
    r"|client\.auth)"
)
_JKS_MAGIC = b"\xfe\xed\xfe\xed"
_PEM = b"-----BEGIN"
_USE_THE_TOOL = "pipe in the output of `kafka-consumer-groups.sh --describe` instead"


def client_settings(path: str | PathLike[str]) -> dict[str, Any]:
    """The security settings in a properties file, as kafka-python takes them."""
    text = read_text(path, limits.CONFIG_BYTES)
    try:
        return _settings(security_properties(text))
    except ValueError as error:
        raise InputError(str(error), Place(display_name(path))) from None


def _settings(written: dict[str, str]) -> dict[str, Any]:
    properties = {_RENAMED.get(k, k): v for k, v in written.items() if not _JVM_ONLY.fullmatch(k)}
    for name in "security.protocol", "sasl.mechanism", "sasl.mechanisms":
        if "#" in properties.get(name, ""):
            raise InputError(f"a comment after {name} is part of its value: give it its own line")
    protocol = properties.get("security.protocol", "").upper()
    if not protocol and any(key.startswith(("sasl.", "ssl.")) for key in written):
        raise InputError("there are sasl or ssl settings but no security.protocol: add it")
    if protocol and protocol not in PROTOCOLS:
        raise InputError(unknown("security.protocol", protocol.partition(" ")[0], PROTOCOLS))
    versions = properties.pop("ssl.enabled.protocols", "")
    if protocol.startswith("SASL"):
        _translate_login(properties)
    if protocol.endswith("SSL"):
        _translate_tls(properties)
    settings = security_settings(properties)
    if "ssl_context" in settings and versions:
        if "1.2" not in versions:
            settings["ssl_context"].minimum_version = ssl.TLSVersion.TLSv1_3
        elif "1.3" not in versions:
            settings["ssl_context"].maximum_version = ssl.TLSVersion.TLSv1_2
    return settings


def _translate_login(properties: dict[str, str]) -> None:
    jaas = {
        match[1]: re.sub(r"\\(.)", r"\1", match[2] or "") or match[3] or match[4] or ""
        for match in _JAAS_OPTION.finditer(properties.get("sasl.jaas.config", ""))
    }
    for option, name in _FROM_JAAS.items():
        properties[name] = jaas.get(option) or properties.get(name, "")
    written = properties.pop("sasl.mechanisms", "")
    mechanism = (properties.get("sasl.mechanism") or written).upper().partition(" ")[0]
    properties["sasl.mechanism"] = mechanism
    if mechanism not in MECHANISMS and (mechanism or properties["sasl.password"]):
        raise InputError(
            f"set sasl.mechanism to one of {', '.join(MECHANISMS)}; with any other, {_USE_THE_TOOL}"
        )
    if mechanism.startswith(("PLAIN", "SCRAM")):
        if not (properties["sasl.username"] and properties["sasl.password"]):
            raise InputError(
                f'{mechanism} needs username="..." password="..." in sasl.jaas.config, '
                "or sasl.username and sasl.password"
            )
    elif mechanism == "OAUTHBEARER":
        if properties.get("sasl.oauthbearer.token.endpoint.url"):
            properties.setdefault("sasl.oauthbearer.method", "oidc")
            pairs = [
                f"{name.removeprefix('extension_')}={value}"
                for name, value in jaas.items()
                if name.startswith("extension_")
            ]
            properties.setdefault("sasl.oauthbearer.extensions", ",".join(pairs))
        elif "enable.sasl.oauthbearer.unsecure.jwt" not in properties:
            raise InputError(
                "OAUTHBEARER needs sasl.oauthbearer.token.endpoint.url; if a class of yours "
                f"gets the token, {_USE_THE_TOOL}"
            )


def _translate_tls(properties: dict[str, str]) -> None:
    if properties.get("ssl.endpoint.identification.algorithm") == "":
        properties["ssl.endpoint.identification.algorithm"] = "none"
    if (suites := properties.get("ssl.cipher.suites", "")).startswith("TLS_"):
        names = [_openssl_name(suite.strip()) for suite in suites.split(",") if "_WITH_" in suite]
        properties["ssl.cipher.suites"] = ":".join(names)
    password = properties.pop("ssl.truststore.password", "")
    if trusted := _store(properties, "ssl.truststore.location"):
        pem = trusted if _PEM in trusted else _certificates(trusted, password)
        properties.setdefault("ssl.ca.pem", pem.decode(errors="ignore"))
        del properties["ssl.truststore.location"]
    if _PEM in _store(properties, "ssl.keystore.location"):
        location = properties.pop("ssl.keystore.location")
        properties |= {"ssl.key.location": location, "ssl.certificate.location": location}
    elif properties.get("ssl.key.location") and not properties.get("ssl.certificate.location"):
        properties["ssl.certificate.location"] = properties["ssl.key.location"]  # One file of both.


def _openssl_name(suite: str) -> str:
    """TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384 is OpenSSL's ECDHE-RSA-AES256-GCM-SHA384."""
    name = re.sub(r"^TLS_(RSA_WITH_)?|WITH_|CBC_|(?<=AES)_|(?<=POLY1305)_SHA256", "", suite)
    return name.replace("_", "-")


def _store(properties: dict[str, str], key: str) -> bytes:
    if not (path := properties.get(key)):
        return b""
    try:
        data = Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {key} {path}: {error.strerror}") from None
    if data.startswith(_JKS_MAGIC):
        raise InputError(
            f"{key} is a JKS store, which only Java reads: convert it with `keytool "
            f"-importkeystore -srckeystore {path} -destkeystore store.p12 -deststoretype PKCS12`"
        )
    return data


def _certificates(store: bytes, password: str) -> bytes:
    from cryptography.hazmat.primitives.serialization import Encoding, pkcs12  # Slow to load.

    try:
        _, own, others = pkcs12.load_key_and_certificates(store, password.encode() or None)
    except ValueError:
        raise InputError(
            "cannot open the trust store: check that it is PEM or PKCS12, and check "
            "ssl.truststore.password"
        ) from None
    if not (own or others):
        raise InputError("the trust store holds no certificate")
    return b"".join(each.public_bytes(Encoding.PEM) for each in [own, *others] if each)
