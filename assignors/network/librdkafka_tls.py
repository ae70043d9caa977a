"""librdkafka's `ssl.*` properties as an SSL context."""

import secrets
import ssl
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from assignors.network.librdkafka_properties import Properties

_BUILT_IN_PROVIDERS = {"default", "legacy"}


def ssl_context(properties: Properties) -> ssl.SSLContext:
    context = trusting(properties, "ssl")
    verified = properties.flag("enable.ssl.certificate.verification", True)
    algorithm = properties.choice("ssl.endpoint.identification.algorithm", ("https", "none"))
    context.check_hostname = verified and algorithm == "https"
    context.verify_mode = ssl.CERT_REQUIRED if verified else ssl.CERT_NONE
    if revoked := properties.text("ssl.crl.location"):
        with _blaming("ssl.crl.location", "a PEM revocation list"):
            context.load_verify_locations(revoked)
        context.verify_flags |= ssl.VERIFY_CRL_CHECK_LEAF
    if ciphers := properties.text("ssl.cipher.suites"):
        with _blaming("ssl.cipher.suites", "a list of ciphers that OpenSSL has"):
            context.set_ciphers(ciphers)
    if curve := properties.text("ssl.curves.list"):
        with _blaming("ssl.curves.list", "one curve, as Python takes no more"):
            context.set_ecdh_curve(curve)
    if {*properties.text("ssl.providers", "default").split(",")} - _BUILT_IN_PROVIDERS:
        raise ValueError("cannot honour ssl.providers: Python loads only default and legacy")
    properties.choice("ssl.ca.certificate.stores", ("Root",))
    _present_identity(context, properties)
    properties.refuse_unread("ssl.", "ssl_")
    return context


def trusting(properties: Properties, prefix: str) -> ssl.SSLContext:
    """A context that trusts `<prefix>.ca.location` and `<prefix>.ca.pem`, or else the system."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    location = properties.text(f"{prefix}.ca.location", "probe")
    if location != "probe":
        with _blaming(f"{prefix}.ca.location", "PEM certificates, or a folder of them"):
            if Path(location).is_dir():
                context.load_verify_locations(capath=location)
            else:
                context.load_verify_locations(cafile=location)
    if pem := properties.text(f"{prefix}.ca.pem"):
        with _blaming(f"{prefix}.ca.pem", "PEM certificates"):
            context.load_verify_locations(cadata=pem.encode("ascii", "ignore").decode())
    elif location == "probe":
        context.load_default_certs()
    return context


@contextmanager
def _blaming(name: str, expected: str) -> Iterator[None]:
    """The libraries' own messages may quote what they were given."""
    try:
        yield
    except (ssl.SSLError, ValueError, TypeError):
        raise ValueError(f"cannot use {name}: it must be {expected}") from None
    except OSError as error:
        raise ValueError(f"cannot read {name}: {error.strerror}") from None


def _pem(properties: Properties, what: str) -> tuple[str, bytes]:
    """The property that gives the key or the certificate, and its bytes."""
    inline, location = f"ssl.{what}.pem", f"ssl.{what}.location"
    text, path = properties.text(inline), properties.text(location)
    if text or not path:
        return inline, text.encode()
    with _blaming(location, "a path"):
        return location, Path(path).read_bytes()


def _present_identity(context: ssl.SSLContext, properties: Properties) -> None:
    key_name, key_pem = _pem(properties, "key")
    chain_name, chain_pem = _pem(properties, "certificate")
    key_password = properties.text("ssl.key.password").encode()
    store = properties.text("ssl.keystore.location")
    store_password = properties.text("ssl.keystore.password").encode()
    if not (store or key_pem or chain_pem):
        return
    # Slow to load, and only client certificates need it.
    from cryptography import x509
    from cryptography.hazmat.primitives.serialization import load_pem_private_key, pkcs12

    if store:
        with _blaming("ssl.keystore.location", "a PKCS12 key that ssl.keystore.password opens"):
            data = Path(store).read_bytes()
            key, own, others = pkcs12.load_key_and_certificates(data, store_password or None)
            if key is None or own is None:
                raise ValueError
            _load(context, key, [own, *others])
        return
    if not (key_pem and chain_pem):
        given, lacking = (key_name, "certificate") if key_pem else (chain_name, "key")
        raise ValueError(f"{given} needs ssl.{lacking}.location or ssl.{lacking}.pem")
    with _blaming(key_name, "a PEM key that ssl.key.password opens"):
        key = load_pem_private_key(key_pem, key_password if b"ENCRYPTED" in key_pem else None)
    with _blaming(chain_name, f"the PEM certificate of {key_name}"):
        _load(context, key, x509.load_pem_x509_certificates(chain_pem))


def _load(context: ssl.SSLContext, key: Any, chain: list[Any]) -> None:
    from cryptography.hazmat.primitives import serialization

    # `ssl` takes keys only from files, so this one gets a password that is never kept.
    password, pem = secrets.token_hex().encode(), serialization.Encoding.PEM
    sealed = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.BestAvailableEncryption(password)
    )
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "client.pem")
        file.write_bytes(sealed + b"".join(certificate.public_bytes(pem) for certificate in chain))
        context.load_cert_chain(file, password=password)
