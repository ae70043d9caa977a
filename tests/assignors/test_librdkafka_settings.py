"""librdkafka's properties as kafka-python's settings. Real logins are in tests/real_groups."""

import pytest
from kafka import KafkaAdminClient
from kafka.errors import KafkaConnectionError

from assignors.network.librdkafka_oauth import Token, TokenProvider
from assignors.network.librdkafka_settings import connection_settings, security_settings

TLS = {"security.protocol": "ssl"}
OAUTH = {"security.protocol": "sasl_plaintext", "sasl.mechanisms": "OAUTHBEARER"}
OIDC = OAUTH | {
    "sasl.oauthbearer.method": "oidc",
    "sasl.oauthbearer.client.id": "ops",
    "sasl.oauthbearer.client.secret": "secret",
    "sasl.oauthbearer.token.endpoint.url": "https://secret.invalid",
}


def test_aliases_defaults_and_either_kind_of_value():
    settings = connection_settings(
        {
            "metadata.broker.list": "SSL://a:1, b:2 [::1]:3",
            "socket.timeout.ms": "5000",
            "reconnect.backoff.ms": 7,
            "topic.metadata.refresh.interval.ms": -1,
            "security.protocol": "sasl_ssl",
            "sasl.mechanisms": "PLAIN",
            "sasl.username": "ops",
            "sasl.password": "secret",
            "enable.ssl.certificate.verification": False,
            "ssl.ca.location": None,
        }
    )
    assert settings.keys() <= KafkaAdminClient.DEFAULT_CONFIG.keys()
    assert settings["bootstrap_servers"] == ["a:1", "b:2", "[::1]:3"]
    assert (settings["request_timeout_ms"], settings["reconnect_backoff_ms"]) == (5_000, 7)
    assert (settings["client_id"], settings["metadata_max_age_ms"]) == ("rdkafka", 86_400_000)
    assert settings["ssl_context"].verify_mode.name == "CERT_NONE"
    assert settings["sasl_plain_password"] == "secret"
    assert "secret" not in str(settings)


def test_there_is_no_default_broker():
    with pytest.raises(ValueError, match=r"bootstrap\.servers"):
        connection_settings({})


def test_ciphers_are_limited():
    only = "ECDHE-RSA-AES128-GCM-SHA256"
    ciphers = security_settings(TLS | {"ssl.cipher.suites": only})["ssl_context"].get_ciphers()
    assert [cipher["name"] for cipher in ciphers if cipher["protocol"] != "TLSv1.3"] == [only]


@pytest.mark.parametrize(
    ("base", "name"),
    [
        ({}, "security.protocol"),
        ({"security.protocol": "sasl_ssl"}, "sasl.mechanism"),
        (TLS, "enable.ssl.certificate.verification"),
        *((TLS, f"ssl.{name}.location") for name in ("ca", "key", "crl", "keystore", "engine")),
        *((TLS, f"ssl.{name}.pem") for name in ("ca", "key", "certificate")),
        *((TLS, f"ssl.{name}") for name in ("cipher.suites", "curves.list", "sigalgs.list")),
        *((TLS, f"ssl.{name}") for name in ("providers", "ca.certificate.stores", "not.yet.made")),
        (TLS, "ssl.endpoint.identification.algorithm"),
        (OAUTH, "oauth_cb"),
        (OAUTH | {"enable.sasl.oauthbearer.unsecure.jwt": True}, "sasl.oauthbearer.config"),
        (OIDC, "https.ca.pem"),
        *(
            (OIDC, f"sasl.oauthbearer.{name}")
            for name in ("grant.type", "assertion.file", "extensions", "token.endpoint.url")
        ),
        (OIDC, "sasl.oauthbearer.metadata.authentication.type"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name_and_not_by_value(base, name):
    with pytest.raises(ValueError, match=name) as refused:
        security_settings(base | {name: "secret"})
    assert "secret" not in str(refused.value)


def test_the_callback_gets_its_configuration_and_gives_extensions():
    def callback(config):
        return f"token for {config}", 2e10, "ops", {"cluster": "a"}

    config = OAUTH | {"oauth_cb": callback, "sasl.oauthbearer.config": "x"}
    provider = security_settings(config)["sasl_oauth_token_provider"]
    assert (provider.token(), provider.extensions()) == ("token for x", {"cluster": "a"})


def test_a_token_is_renewed_before_it_expires_and_outlives_a_failed_renewal():
    now, tokens = 0, [Token("a", 100, {}), Token("b", 200, {})]
    provider = TokenProvider(lambda: tokens.pop(0), lambda: now)
    for now, expected in (0, "a"), (79, "a"), (80, "b"), (199, "b"):
        assert provider.token() == expected, now
    now = 200
    with pytest.raises(KafkaConnectionError, match="IndexError"):
        provider.token()
