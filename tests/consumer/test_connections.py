"""Connections and threads: one that is given up breaks nothing, and none is left behind."""

import threading
import time
from contextlib import closing

import pytest
from kafka import errors

from assignors import GroupConsumer
from assignors.network import messages
from assignors.network.connections import Connections, bootstrap_addresses
from assignors.network.settings import MemberSettings
from assignors.network.wire import Wire
from tests.support.broker import unique


@pytest.mark.parametrize("given_up", ["replaced", "timed out"])
def test_the_next_request_is_answered(broker, given_up):
    config = {"bootstrap_servers": broker.bootstrap}
    addresses = bootstrap_addresses(config)
    settings = MemberSettings(group_id=unique("group"), bootstrap_servers=addresses)

    def send(timeout=60):
        request = messages.Sync(1, "nobody", "range", {})
        request.to, request.sent_at, request.timeout = addresses[0], time.monotonic(), timeout
        connections.send(request)
        return request

    def outcome(request):
        while request not in (outcomes := dict(connections.poll(1))):
            pass
        return type(outcomes[request])

    with closing(Connections(config, Wire(settings))) as connections:
        refusal = outcome(send())
        if given_up == "replaced":
            send()
        else:
            assert outcome(send(timeout=0)) in (errors.KafkaTimeoutError, refusal)
        assert outcome(send()) is refusal is errors.UnknownMemberIdError


@pytest.mark.parametrize("topic", ["no spaces", "", 7])
def test_a_constructor_that_refuses_its_topic_leaves_no_thread_behind(broker, topic):
    before = set(threading.enumerate())
    with pytest.raises((TypeError, ValueError), match=r"(?i)topic"):
        GroupConsumer(topic, bootstrap_servers=broker.bootstrap, group_id=unique("group"))
    assert set(threading.enumerate()) <= before
