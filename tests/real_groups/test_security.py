"""Client properties, and a real login with SASL over TLS."""

import logging
import re
import time
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat, pkcs12
from kafka import KafkaAdminClient, KafkaConsumer, TopicPartition
from kafka.admin import ScramMechanism, UserScramCredentialUpsertion
from kafka.net.transport import KafkaSSLTransport
from kafka.structs import OffsetAndMetadata

from simulator.errors import InputError
from simulator.importers import read_live
from simulator.importers.properties import client_settings
from simulator.scenario import parse_scenario
from tests.real_groups.support import invoke
from tests.support.broker import free_port, start_cluster

PASSWORD = "not-a-real=secret"
MODULE = "org.apache.kafka.common.security.plain.PlainLoginModule required"
SCRAM_MODULE = "org.apache.kafka.common.security.scram.ScramLoginModule required"


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    """One self-signed identity for 127.0.0.1, in each form that users have."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=test")
    now, day = datetime.now(UTC), timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(
            x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), False
        )
        .sign(key, hashes.SHA256())
    )
    locked = serialization.BestAvailableEncryption(b"store-secret")
    trusted = [pkcs12.PKCS12Certificate(certificate, b"ca")]
    folder = tmp_path_factory.mktemp("stores")
    for file, data in {
        "ca.pem": certificate.public_bytes(Encoding.PEM),
        "key.pem": key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, locked),
        "key.p12": pkcs12.serialize_key_and_certificates(b"k", key, certificate, None, locked),
        "trust.p12": pkcs12.serialize_java_truststore(trusted, locked),
        "trust.jks": b"\xfe\xed\xfe\xed\0\0\0\2",
    }.items():
        (folder / file).write_bytes(data)
    return folder


@pytest.fixture(scope="module")
def secured(stores):
    """A broker that would create any topic it were asked about, with a group `g` on it."""
    ports = {"SASL_SSL": free_port(), "SSL": free_port()}

    def settings(defaults):
        extra = "".join(f",{name}://127.0.0.1:{port}" for name, port in ports.items())
        return {
            "listeners": defaults["listeners"] + extra,
            "listener.security.protocol.map": "CONTROLLER:PLAINTEXT,"
            + ",".join(f"{name}:{name}" for name in ("PLAINTEXT", *ports)),
            "auto.create.topics.enable": "true",
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256",
            "listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config": f"{SCRAM_MODULE};",
            "listener.name.sasl_ssl.plain.sasl.jaas.config": f'{MODULE} user_ops="{PASSWORD}";',
            "listener.name.ssl.ssl.client.auth": "required",
            "ssl.keystore.type": "PKCS12",
            "ssl.keystore.location": stores / "key.p12",
            "ssl.keystore.password": "store-secret",
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": stores / "ca.pem",
        }

    with start_cluster(settings=settings) as cluster:
        with cluster.admin() as admin:
            user = UserScramCredentialUpsertion("ops", ScramMechanism.SCRAM_SHA_256, PASSWORD)
            admin.alter_user_scram_credentials([user])
        cluster.create_topic(2, name="orders")  # Once the broker has this, it has the user too.
        consumer = KafkaConsumer(bootstrap_servers=cluster.bootstrap, group_id="g")
        consumer.commit({TopicPartition("orders", 0): OffsetAndMetadata(0, "", -1)})
        consumer.close()
        cluster.ports = ports
        yield cluster


def java_login(password=PASSWORD, mechanism="PLAIN"):
    return (
        f"# client\r\nsecurity.protocol = SASL_SSL \r\nsasl.mechanism={mechanism}\r\n"
        f'sasl.jaas.config={MODULE} \\\r\n    username="ops" \\\r\n    password="{password}";\r\n'
    )


TRUST = "ssl.truststore.location={0}/trust.p12\nssl.truststore.password=store-secret\n"
LOGINS = {
    "java sasl": ("SASL_SSL", "\ufeff" + java_login() + TRUST),
    "java scram": ("SASL_SSL", java_login(mechanism="SCRAM-SHA-256") + TRUST),
    "librdkafka sasl": (
        "SASL_SSL",
        "security.protocol=sasl_ssl\nsasl.mechanisms=PLAIN\nsasl.username=ops\n"
        f"sasl.password={PASSWORD}\nssl.ca.location={{0}}/ca.pem",
    ),
    "java client certificate": (
        "SSL",
        "security.protocol=SSL\nssl.keystore.location={0}/key.p12\n"
        "ssl.keystore.password=store-secret\n" + TRUST,
    ),
    "librdkafka client certificate": (
        "SSL",
        "security.protocol=ssl\nssl.ca.location={0}/ca.pem\nssl.key.location={0}/key.pem\n"
        "ssl.certificate.location={0}/ca.pem\nssl.key.password=store-secret",
    ),
}


def import_with(secured, stores, listener, properties):
    file = stores / "client.properties"
    file.write_bytes(properties.format(stores).encode())
    address = f"127.0.0.1:{secured.ports[listener]}"
    options = "--group", "g", "--command-config", file, "--timeout", "2m"
    return invoke("import", "--bootstrap-server", address, *options)


@pytest.mark.java
def test_logins_succeed_or_say_why_and_create_no_topic(secured, stores, caplog, monkeypatch):
    """One test, so that parallel workers start one secured broker between them."""
    caplog.set_level(logging.DEBUG, "kafka")
    for listener, properties in LOGINS.values():
        done = import_with(secured, stores, listener, properties)
        assert done.exit_code == 0, done.output
        assert parse_scenario(done.stdout).topics["orders"].partitions == 2
        assert PASSWORD not in done.output
    assert PASSWORD not in caplog.text

    for properties, cause in {
        java_login("wrong-secret") + TRUST: "refused the login: check the user name and password",
        java_login("wrong-secret", "SCRAM-SHA-256") + TRUST: "refused the login",
        java_login(mechanism="SCRAM-SHA-512") + TRUST: "and that it offers SCRAM-SHA-512",
        java_login(): "is not trusted",
    }.items():
        done = import_with(secured, stores, "SASL_SSL", properties)
        assert (done.exit_code, cause in done.stderr) == (2, True), done.stderr
        assert "secret" not in done.output

    with monkeypatch.context() as patched:  # The refusal and the hang-up arrive in one read.
        receive = KafkaSSLTransport._sock_recv
        patched.setattr(KafkaSSLTransport, "_sock_recv", lambda it: time.sleep(0.5) or receive(it))
        done = import_with(secured, stores, "SASL_SSL", java_login("wrong-secret") + TRUST)
        assert "refused the login" in done.stderr

    # A real consumer would itself create the topic that it subscribes to.
    commits = {"g": {TopicPartition("absent", 0): OffsetAndMetadata(0, "", -1)}}
    monkeypatch.setattr(KafkaAdminClient, "list_group_offsets", lambda *_: commits)
    notes = read_live(secured.bootstrap, "g", timeout=120).notes
    assert notes == ["left out topics that do not exist: absent"]
    secured.create_topic(1)  # The controller handles creations in order.
    with secured.admin() as admin:
        assert "absent" not in admin.list_topics()


@pytest.mark.parametrize(
    ("properties", "cause"),
    [
        ("security.protocol=SASL-SSL", "did you mean 'SASL_SSL'"),
        ("sasl.password=secret", "no security.protocol"),
        ("security.protocol=SASL_SSL\nsasl.mechanism=PLAIN", "needs username"),
        ("security.protocol=SASL_SSL\nsasl.mechanism=OAUTHBEARER", "pipe in"),
        ("security.protocol=SSL\nssl.truststore.location={0}/trust.jks", "keytool -importkeystore"),
        ("security.protocol=SSL\nssl.truststore.location={0}/gone", "cannot read"),
        ("security.protocol=SSL\n" + TRUST.replace("store-", "wrong-"), "ssl.truststore.password"),
        ("security.protocol=SSL\nssl.keystore.location={0}/key.p12", "cannot open the key store"),
        ("security.protocol=SSL\nssl.key.location={0}/key.pem", "cannot open the key store"),
        ("sasl.password=secret\\usecret", "backslash"),
    ],
)
def test_bad_properties_name_the_cause_and_no_secret(properties, cause, stores, tmp_path):
    file = tmp_path / "client.properties"
    file.write_text(properties.format(stores))
    with pytest.raises(InputError, match=re.escape(cause)) as refused:
        client_settings(file)
    assert "secret" not in refused.value.message


def test_certificates_and_host_names_are_checked_unless_that_is_turned_off(tmp_path):
    file = tmp_path / "client.properties"
    file.write_text("security.protocol=SSL")
    assert client_settings(file)["ssl_context"].check_hostname
    file.write_text("security.protocol=SSL\nssl.endpoint.identification.algorithm=")
    context = client_settings(file)["ssl_context"]
    assert (context.check_hostname, context.verify_mode.name) == (False, "CERT_REQUIRED")
