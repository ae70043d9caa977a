"""The `ssl.*` client properties as an SSL context. Stores may be PEM or PKCS12."""

import secrets
import ssl
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.serialization import Encoding, pkcs12

from simulator.errors import InputError

_JKS_MAGIC = b"\xfe\xed\xfe\xed"
_PEM = b"-----BEGIN"


def ssl_context(properties: Mapping[str, str]) -> ssl.SSLContext:
    try:
        trusted = _trusted(properties)
    except ValueError as error:
        raise _unreadable(error, "trust store", "ssl.truststore.password") from None
    context = ssl.create_default_context(cadata=_as_pem(trusted).decode() or None)
    # Java accepts the home-made certificates that this flag, on from Python 3.13, refuses.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if properties.get("ssl.endpoint.identification.algorithm", "https").lower() in ("", "none"):
        context.check_hostname = False
    try:
        if identity := _identity(properties):
            _present(context, *identity)
    except (ValueError, TypeError, ssl.SSLError) as error:
        raise _unreadable(error, "key store", "ssl.keystore.password or ssl.key.password") from None
    return context


def _unreadable(error: Exception, what: str, keys: str) -> InputError:
    if isinstance(error, InputError):
        return error
    return InputError(f"cannot open the {what}: check that it is PEM or PKCS12, and check {keys}")


def _material(properties: Mapping[str, str], *keys: str) -> bytes:
    """The bytes that the first of `keys` to be set holds, or points to."""
    key = next((key for key in keys if properties.get(key)), None)
    if key is None:
        return b""
    if not key.endswith(".location"):
        return properties[key].encode()
    try:
        data = Path(properties[key]).read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {key} {properties[key]}: {error.strerror}") from None
    if data.startswith(_JKS_MAGIC):
        raise InputError(
            f"{key} is a JKS store, which only Java reads: convert it with `keytool "
            f"-importkeystore -srckeystore {properties[key]} -destkeystore store.p12 "
            "-deststoretype PKCS12`"
        )
    return data


def _password(properties: Mapping[str, str], key: str) -> bytes | None:
    return properties.get(key, "").encode() or None


def _trusted(properties: Mapping[str, str]) -> list[x509.Certificate]:
    keys = "ssl.truststore.certificates", "ssl.truststore.location", "ssl.ca.pem", "ssl.ca.location"
    data = _material(properties, *keys)
    if not data or _PEM in data:
        return x509.load_pem_x509_certificates(data) if data else []
    _, own, others = pkcs12.load_key_and_certificates(
        data, _password(properties, "ssl.truststore.password")
    )
    if not (own or others):
        raise InputError("the trust store holds no certificate")
    return [own, *others] if own else others


def _identity(properties: Mapping[str, str]) -> tuple[Any, list[x509.Certificate]] | None:
    """The client's own key and certificate chain, if it has them."""
    data = _material(properties, "ssl.keystore.key", "ssl.keystore.location", "ssl.key.location")
    if not data:
        return None
    if _PEM in data:
        chain = _material(properties, "ssl.keystore.certificate.chain", "ssl.certificate.location")
        password = _password(properties, "ssl.key.password") if b"ENCRYPTED" in data else None
        key = serialization.load_pem_private_key(data, password)
        return key, x509.load_pem_x509_certificates(chain or data)
    stored_key, own, others = pkcs12.load_key_and_certificates(
        data, _password(properties, "ssl.keystore.password")
    )
    return (stored_key, [own, *others]) if stored_key and own else None


def _present(context: ssl.SSLContext, key: Any, chain: list[x509.Certificate]) -> None:
    # `ssl` takes keys only from files, so this one gets a password that is never kept.
    password = secrets.token_hex().encode()
    sealed = key.private_bytes(
        Encoding.PEM,
        serialization.PrivateFormat.PKCS8,
        serialization.BestAvailableEncryption(password),
    )
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "client.pem")
        file.write_bytes(sealed + _as_pem(chain))
        context.load_cert_chain(file, password=password)


def _as_pem(certificates: list[x509.Certificate]) -> bytes:
    return b"".join(certificate.public_bytes(Encoding.PEM) for certificate in certificates)
