"""A real broker that wants TLS with a password or a token, or else a client certificate."""

import base64
import json
import subprocess
import tempfile
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat, pkcs12
from kafka.admin import ScramMechanism, UserScramCredentialUpsertion

from tests.support.broker import Broker, free_port, start_cluster

USER, PASSWORD, STORE_PASSWORD = "ops", "not-a-real=secret", "store-secret"
_MODULES = "org.apache.kafka.common.security"
PLAIN_MODULE = f"{_MODULES}.plain.PlainLoginModule required"


def write_stores(folder):
    """An authority, which is also the client, in each form that users have; and a broker of its.

    Newer OpenSSL looks for no revocation of a self-signed certificate, so the broker's is not.
    """
    key, broker_key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    name, broker_name = map(x509.Name.from_rfc4514_string, ("CN=test", "CN=broker"))
    now, day = datetime.now(UTC), timedelta(days=1)
    address = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.BasicConstraints(ca=True, path_length=None), True)
        .add_extension(address, False)
        .sign(key, hashes.SHA256())
    )
    of_broker = (
        x509.CertificateBuilder(name, broker_name, broker_key.public_key(), 2, now - day, now + day)
        .add_extension(address, False)
        .sign(key, hashes.SHA256())
    )
    revoked = x509.CertificateRevocationListBuilder(
        name, now - day, now + day, [], [x509.RevokedCertificateBuilder(2, now - day).build()]
    ).sign(key, hashes.SHA256())
    locked = serialization.BestAvailableEncryption(STORE_PASSWORD.encode())
    trusted = [pkcs12.PKCS12Certificate(certificate, b"ca")]
    pem = certificate.public_bytes(Encoding.PEM)
    key_pem = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, locked)
    (folder / "authorities").mkdir()
    for file, data in {
        "ca.pem": pem,
        "authorities/ca.pem": pem,
        "key.pem": key_pem,
        "both.pem": key_pem + pem,
        "revoked.pem": revoked.public_bytes(Encoding.PEM),
        "key.p12": pkcs12.serialize_key_and_certificates(b"k", key, certificate, None, locked),
        "broker.p12": pkcs12.serialize_key_and_certificates(
            b"k", broker_key, of_broker, None, locked
        ),
        "trust.p12": pkcs12.serialize_java_truststore(trusted, locked),
        "trust.jks": b"\xfe\xed\xfe\xed\0\0\0\2",
    }.items():
        (folder / file).write_bytes(data)
    subprocess.run(["openssl", "rehash", folder / "authorities"], check=True)
    return folder


def unsecured_token(subject=USER, life=3_600):
    """A token that the broker accepts, and when it expires: what `oauth_cb` returns."""
    now = time.time()
    parts = [{"alg": "none"}, {"sub": subject, "iat": now - 1, "exp": now + life}]
    encoded = [base64.urlsafe_b64encode(json.dumps(part).encode()).rstrip(b"=") for part in parts]
    return b".".join([*encoded, b""]).decode(), now + life


class SecuredBroker(Broker):
    """`bootstrap` is its plaintext listener, for setting tests up."""

    def __init__(self, cluster, stores, ports):
        super().__init__(cluster.bootstrap, cluster.nodes)
        self.stores = stores
        self.addresses = {listener: f"127.0.0.1:{port}" for listener, port in ports.items()}

    def logins(self):
        """Name -> librdkafka's properties, for "plain", "scram", "certificate" and "oauth"."""

        def on(listener):
            return {
                "bootstrap.servers": self.addresses[listener],
                "security.protocol": listener,
                "ssl.ca.location": str(self.stores / "ca.pem"),
            }

        password = on("SASL_SSL") | {"sasl.username": USER, "sasl.password": PASSWORD}
        certificate = {
            "ssl.certificate.location": str(self.stores / "ca.pem"),
            "ssl.key.location": str(self.stores / "key.pem"),
            "ssl.key.password": STORE_PASSWORD,
        }
        token = {"sasl.mechanism": "OAUTHBEARER", "oauth_cb": lambda config: unsecured_token()}
        return {
            "plain": password | {"sasl.mechanism": "PLAIN"},
            "scram": password | {"sasl.mechanism": "SCRAM-SHA-256"},
            "certificate": on("SSL") | certificate,
            "oauth": on("SASL_SSL") | token,
        }


@contextmanager
def secured_broker():
    ports = {"SASL_SSL": free_port(), "SSL": free_port()}
    logins = {
        "plain": f'{PLAIN_MODULE} user_{USER}="{PASSWORD}";',
        "scram-sha-256": f"{_MODULES}.scram.ScramLoginModule required;",
        "oauthbearer": f"{_MODULES}.oauthbearer.OAuthBearerLoginModule required "
        'unsecuredLoginStringClaim_sub="broker";',
    }

    def settings(defaults):
        extra = "".join(f",{name}://127.0.0.1:{port}" for name, port in ports.items())
        return {
            "listeners": defaults["listeners"] + extra,
            "listener.security.protocol.map": "CONTROLLER:PLAINTEXT,"
            + ",".join(f"{name}:{name}" for name in ("PLAINTEXT", *ports)),
            "sasl.enabled.mechanisms": ",".join(logins).upper(),
            **{f"listener.name.sasl_ssl.{n}.sasl.jaas.config": jaas for n, jaas in logins.items()},
            "listener.name.ssl.ssl.client.auth": "required",
            "ssl.keystore.type": "PKCS12",
            "ssl.keystore.location": stores / "broker.p12",
            "ssl.keystore.password": STORE_PASSWORD,
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": stores / "ca.pem",
        }

    with tempfile.TemporaryDirectory(prefix="stores-") as folder:
        stores = write_stores(Path(folder))
        with start_cluster(settings=settings) as cluster:
            with cluster.admin() as admin:
                user = UserScramCredentialUpsertion(USER, ScramMechanism.SCRAM_SHA_256, PASSWORD)
                admin.alter_user_scram_credentials([user])
            cluster.create_topic(1)  # Once the broker has this, it has the user too.
            yield SecuredBroker(cluster, stores, ports)
