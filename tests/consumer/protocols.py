"""Groups under either protocol, with heartbeats that come as often under both."""

import pytest
from kafka.admin import ConfigResource

from assignors import CooperativeStickyAssignor
from tests.consumer.support import CLIENTS, Rig
from tests.support.broker import unique

HEARTBEAT_MS = 1_000
either_protocol = pytest.mark.parametrize("protocol", ["classic", "consumer"])
either_client = pytest.mark.parametrize("client", CLIENTS)


def prepare_group(broker, group, protocol, heartbeat_ms=HEARTBEAT_MS, session_ms=45_000):
    if protocol == "classic":
        return
    if not broker.is_at_least("4.0"):
        pytest.skip("the consumer protocol came with Kafka 4.0")
    timers = {
        "consumer.heartbeat.interval.ms": str(heartbeat_ms),
        "consumer.session.timeout.ms": str(session_ms),
    }
    if broker.is_at_least("4.3"):
        timers["consumer.assignment.interval.ms"] = "0"
    with broker.admin() as admin:
        admin.alter_configs([ConfigResource("group", group, timers)])


class ProtocolRig(Rig):
    def __init__(
        self,
        broker,
        protocol,
        client="kafka-python",
        partitions=6,
        *,
        heartbeat_ms=HEARTBEAT_MS,
        session_ms=45_000,
    ):
        group = unique("group")
        prepare_group(broker, group, protocol, heartbeat_ms, session_ms)
        super().__init__(broker, partitions, client)
        self.group = group
        self._assignors = [CooperativeStickyAssignor]
        self._timers = {"heartbeat_interval_ms": heartbeat_ms, "session_timeout_ms": session_ms}
        if protocol == "consumer":
            self._assignors, self._timers = None, {"group_protocol": protocol}

    def consumer(self, topics=None, assignors=None, **settings):
        return super().consumer(topics, assignors or self._assignors, **self._timers | settings)
