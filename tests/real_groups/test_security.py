"""Client properties, and real logins over TLS."""

import base64
import json
import logging
import re
import threading
import time
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from kafka import KafkaAdminClient, KafkaConsumer, TopicPartition
from kafka.net.transport import KafkaSSLTransport
from kafka.structs import OffsetAndMetadata

from assignors.network.admin import Admin
from assignors.network.librdkafka_settings import connection_settings
from simulator.errors import InputError
from simulator.importers import read_live
from simulator.importers.properties import client_settings
from simulator.scenario import parse_scenario
from tests.real_groups.support import invoke
from tests.support.secured import PASSWORD, secured_broker, unsecured_token, write_stores
from tests.support.secured import PLAIN_MODULE as MODULE


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    return write_stores(tmp_path_factory.mktemp("stores"))


@pytest.fixture
def secured():
    """With a group `g` on it."""
    with secured_broker() as cluster:
        cluster.create_topic(2, name="orders")
        consumer = KafkaConsumer(bootstrap_servers=cluster.bootstrap, group_id="g")
        consumer.commit({TopicPartition("orders", 0): OffsetAndMetadata(0, "", -1)})
        consumer.close()
        yield cluster


@contextmanager
def identity_provider():
    """The address of a token endpoint that knows the client `ops`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            form = self.rfile.read(int(self.headers["Content-Length"]))
            login = base64.b64decode(self.headers["Authorization"].removeprefix("Basic "))
            known = (login.decode(), form) == (f"ops:{PASSWORD}", b"grant_type=client_credentials")
            self.send_response(200 if known else 401)
            self.end_headers()
            self.wfile.write(json.dumps({"access_token": unsecured_token()[0]}).encode())

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/token"
        server.shutdown()


def java_login(password=PASSWORD, mechanism="PLAIN"):
    return (
        f"# client\r\nsecurity.protocol = SASL_SSL \r\nsasl.mechanism={mechanism}\r\n"
        f'sasl.jaas.config={MODULE} \\\r\n    username="ops" \\\r\n    password="{password}";\r\n'
    )


def provided(name, kind, variable):
    return java_login(variable) + (
        f"config.providers=other, {name}\nconfig.providers.{name}.class="
        f"org.apache.kafka.common.config.provider.{kind}ConfigProvider\n"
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
    "a folder of authorities, and a key store in PEM": (
        "SSL",
        "security.protocol=SSL\nssl.ca.location={0}/authorities\nssl.keystore.type=PEM\n"
        "ssl.keystore.location={0}/both.pem\nssl.key.password=store-secret",
    ),
    "java, with versions and ciphers": (
        "SASL_SSL",
        java_login() + TRUST + "ssl.enabled.protocols=TLSv1.2\n"
        "ssl.cipher.suites=TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384, TLS_AES_128_GCM_SHA256",
    ),
    "an unsecured token": (
        "SASL_SSL",
        "security.protocol=SASL_SSL\nsasl.mechanism=OAUTHBEARER\n"
        "enable.sasl.oauthbearer.unsecure.jwt=true\n"
        "sasl.oauthbearer.config=principal=ops scope=a,b extension_tier=gold\n" + TRUST,
    ),
}


def more_logins(stores, token_url):
    def inline(file):
        return (stores / file).read_text().replace("\n", "\\n")

    yield (
        "SSL",
        f"security.protocol=ssl\nssl.ca.pem={inline('ca.pem')}\nssl.key.pem={inline('key.pem')}\n"
        f"ssl.certificate.pem={inline('ca.pem')}\nssl.key.password=store-secret",
    )
    (stores / "password").write_text(PASSWORD)
    yield "SASL_SSL", provided("d", "Directory", "${{d:{0}:password}}") + TRUST
    yield "SASL_SSL", java_login() + "enable.ssl.certificate.verification=false"
    yield (
        "SASL_SSL",
        "security.protocol=SASL_SSL\nsasl.mechanism=OAUTHBEARER\n"
        f"sasl.oauthbearer.token.endpoint.url={token_url}\n"
        f'sasl.jaas.config=Module required clientId="ops" clientSecret="{PASSWORD}";\n' + TRUST,
    )


def import_with(secured, listener, properties):
    file = secured.stores / "client.properties"
    file.write_bytes(properties.format(secured.stores).encode())
    address = secured.addresses[listener]
    options = "--group", "g", "--command-config", file, "--timeout", "2m", "--sample", "0s"
    return invoke("import", "--bootstrap-server", address, *options)


@pytest.mark.java
def test_logins_succeed_or_say_why_and_create_no_topic(secured, caplog, monkeypatch):
    """One test, so that parallel workers start one secured broker between them."""
    caplog.set_level(logging.DEBUG, "kafka")
    with identity_provider() as url:
        for listener, properties in [*LOGINS.values(), *more_logins(secured.stores, url)]:
            done = import_with(secured, listener, properties)
            assert done.exit_code == 0, done.output
            assert parse_scenario(done.stdout).topics["orders"].partitions == 2
            assert PASSWORD not in done.output
    assert PASSWORD not in caplog.text
    for config in secured.logins().values():
        with closing(KafkaAdminClient(**connection_settings(config))) as admin:
            assert "orders" in admin.list_topics()
    with monkeypatch.context() as patched:
        patched.setenv("SSL_CERT_FILE", str(secured.stores / "ca.pem"))
        done = import_with(secured, "SASL_SSL", java_login() + "ssl.ca.location=probe")
        assert done.exit_code == 0, done.output

    for properties, cause in {
        java_login("wrong-secret") + TRUST: "refused the login: check the user name and password",
        java_login("wrong-secret", "SCRAM-SHA-256") + TRUST: "refused the login",
        java_login(mechanism="SCRAM-SHA-512") + TRUST: "and that it offers SCRAM-SHA-512",
        java_login(): "is not trusted",
        java_login() + TRUST + "ssl.crl.location={0}/revoked.pem": "is not trusted",
    }.items():
        done = import_with(secured, "SASL_SSL", properties)
        assert (done.exit_code, cause in done.stderr) == (2, True), done.stderr
        assert "secret" not in done.output

    with monkeypatch.context() as patched:  # The refusal and the hang-up arrive in one read.
        receive = KafkaSSLTransport._sock_recv
        patched.setattr(KafkaSSLTransport, "_sock_recv", lambda it: time.sleep(0.5) or receive(it))
        done = import_with(secured, "SASL_SSL", java_login("wrong-secret") + TRUST)
        assert "refused the login" in done.stderr

    # A real consumer would itself create the topic that it subscribes to.
    monkeypatch.setattr(Admin, "commits", lambda *_: {"g": {"absent": {0: 0}}})
    notes = read_live(secured.bootstrap, "g", timeout=120).notes
    assert notes == ["left out topics that do not exist: absent"]
    secured.create_topic(1)  # The controller handles creations in order.
    with secured.admin() as admin:
        assert "absent" not in admin.list_topics()


@pytest.mark.parametrize(
    ("properties", "cause"),
    [
        ("security.protocol=SASL-SSL", "did you mean 'SASL_SSL'"),
        ("security.protocol=SSL # or SASL_SSL", "a comment after security.protocol"),
        ("sasl.password=secret", "no security.protocol"),
        ("security.protocol=SASL_SSL\nsasl.mechanism=PLAIN", "needs username"),
        ("security.protocol=SASL_SSL\nsasl.mechanism=OAUTHBEARER", "pipe in"),
        ("security.protocol=SSL\nssl.truststore.location={0}/trust.jks", "keytool -importkeystore"),
        ("security.protocol=SSL\nssl.truststore.location={0}/gone", "cannot read"),
        ("security.protocol=SSL\n" + TRUST.replace("store-", "wrong-"), "ssl.truststore.password"),
        ("security.protocol=SSL\nssl.keystore.location={0}/key.p12", "ssl.keystore.password opens"),
        ("security.protocol=SSL\nssl.key.location={0}/key.pem", "ssl.key.password opens"),
        ("security.protocol=SSL\nssl.engine.location=secret", "cannot honour ssl.engine.location"),
        ("sasl.jaas.config=secret\\usecret", "backslash"),
        ("security.protocol=ssl\nssl.ca.location=probe\nsecret", "line 3 is not name=value"),
        (provided("env", "EnvVar", "${{env:NOT_SET}}"), "needs the environment variable NOT_SET"),
        (provided("f", "File", "${{f:{0}/gone:word}}"), "gone: cannot read it"),
        (provided("f", "File", "${{f:{0}/ca.pem:word}}"), "has no 'word'"),
        (provided("v", "Vault", "${{v:a:b}}"), "cannot fill in ${v:a:b}"),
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


@pytest.mark.parametrize("password", [r"a\b\tc", r"a\\b", "ends\\", r"\user", "#a b!", "${env:X}"])
def test_a_librdkafka_file_has_no_escapes_and_no_variables(password, tmp_path):
    file = tmp_path / "kcat.conf"
    file.write_text(
        f"sasl.password={password}\nsasl.username=ops\n"
        "security.protocol=sasl_plaintext\nsasl.mechanism=PLAIN\n"
    )
    assert client_settings(file)["sasl_plain_password"] == password


def test_kafkas_config_providers_fill_in_a_java_file(tmp_path, monkeypatch):
    monkeypatch.setenv("KAFKA_PASSWORD", PASSWORD)
    (tmp_path / "secrets").write_text(f"word = {PASSWORD}\n")
    (tmp_path / "word").write_text(PASSWORD)
    file = tmp_path / "client.properties"
    for text, password in {
        provided("env", "EnvVar", "${env:KAFKA_PASSWORD}"): PASSWORD,
        provided("f", "File", f"${{f:{tmp_path}/secrets:word}}"): PASSWORD,
        provided("d", "Directory", f"<${{d:{tmp_path}:word}}>"): f"<{PASSWORD}>",
        java_login("${env:KAFKA_PASSWORD}"): "${env:KAFKA_PASSWORD}",
    }.items():
        file.write_text(text + "client.rack=${env:NOT_SET}")
        assert client_settings(file)["sasl_plain_password"] == password
