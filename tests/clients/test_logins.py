"""kafka-python's logins, on a real broker."""

import threading
from collections import Counter

import pytest
from kafka.net.sasl.oauth import AbstractTokenProvider

from tests.consumer.support import Handler, Rig
from tests.support.secured import secured_broker, unsecured_token


class UnreliableProvider(AbstractTokenProvider):
    """Fails every other time on each thread, with an error that is not Kafka's."""

    def __init__(self):
        self.calls = Counter()

    def token(self):
        self.calls[threading.current_thread()] += 1
        if self.calls[threading.current_thread()] % 2:
            raise RuntimeError("the identity provider is busy")
        return unsecured_token()[0]


@pytest.mark.java
def test_a_token_provider_that_fails_now_and_then_does_not_end_the_consumer():
    with secured_broker() as broker, Rig(broker, 2) as rig:
        consumer = rig.consumer(
            bootstrap_servers=broker.addresses["SASL_SSL"],
            security_protocol="SASL_SSL",
            ssl_cafile=str(broker.stores / "ca.pem"),
            sasl_mechanism="OAUTHBEARER",
            sasl_oauth_token_provider=UnreliableProvider(),
        )
        sent = rig.send(2)
        rig.start(handler := Handler(), consumer)
        rig.wait_until_committed()
        assert sorted(handler.seen) == sorted(sent)
