"""One consumer process of a scenario: its client's settings, its proxy and its faults."""

import math
import time
from contextlib import ExitStack

from simulator.hosts.plugins import assignor_named
from simulator.scenario import resolved
from tests.conformance.real.observer import Observer
from tests.conformance.real.proxy import Proxy
from tests.support.members import start_member, strategy


def is_classic(settings):
    return settings.protocol == "classic"


class RealMember(ExitStack):
    """It connects ahead of its join, so that it can start on time."""

    def __init__(self, planned, group, run, jvm):
        super().__init__()
        self.planned = planned
        self.name = planned.name
        self.topics = set()
        self.faults = set()
        self.stopped_at = math.inf
        """When the scenario ended it."""
        self.thawed_at = self.slept_at = -math.inf
        self.wire = Observer(planned.name, group)
        self.proxy = Proxy(run.cluster.ports, self.wire)
        self.callback(self.proxy.close)
        settings = planned.settings
        config = {"bootstrap.servers": self.proxy.bootstrap, "group.id": group.id}
        self.process = self.enter_context(
            start_member(
                settings.client,
                config | _properties(planned, run.slowed, group.ordered),
                handler_ms=1000 * run.slowdown / settings.rate,
                delivery=settings.delivery,
                database=group.database,
                jvm=jvm,
            )
        )

    @property
    def well(self):
        return not (self.process.ended or self.faults)

    def subscribe(self, topics):
        if set(topics) != self.topics:  # librdkafka would rejoin even so.
            self.topics = set(topics)
            self.process.subscribe(topics)

    def leave(self):
        self.stopped_at = time.time()
        # As on SIGTERM, at which a static member only stops.
        if self.planned.settings.hand_over and self.planned.instance_id is None:
            self.process.hand_over()
        else:
            self.process.leave()

    def crash(self):
        self.stopped_at = time.time()
        self.proxy.close()
        self.process.kill()

    def suffer(self, fault):
        self.faults.add(fault)
        match fault:
            case resolved.Stall():
                self.thawed_at = math.inf
                self.process.freeze()
            case resolved.SlowPoll():
                self.slept_at = time.time() - 0.001
                self.process.sleep()
            case resolved.Cut():
                self.proxy.cut = True

    def recover(self, fault):
        self.faults.discard(fault)
        match fault:
            case resolved.Stall():
                self.process.thaw()
                self.thawed_at = time.time()
            case resolved.SlowPoll():
                self.process.wake()
            case resolved.Cut():
                self.proxy.cut = False


def _properties(member, slowed, ordered):
    settings, client = member.settings, member.settings.client
    max_age = "topic.metadata.refresh.interval.ms"
    properties = {
        "client.id": member.name,
        "group.instance.id": member.instance_id,
        "client.rack": settings.rack,
        "allow.auto.create.topics": False,  # Only a scenario's events create topics.
        "max.poll.interval.ms": slowed(settings.max_poll_interval_ms),
        "max.poll.records": settings.batch_size,
        "enable.auto.commit": settings.commit_interval_ms > 0,
        "auto.commit.interval.ms": slowed(settings.commit_interval_ms) or None,
        "auto.offset.reset": settings.offset_reset,
        max_age if client == "librdkafka" else "metadata.max.age.ms": slowed(
            settings.metadata_max_age_ms
        ),
    }
    if client == "group-consumer" and "commit_interval_ms" not in settings.overrides():
        del properties["auto.commit.interval.ms"]  # It has a default of its own.
    if ordered:
        wait = "fetch.wait.max.ms" if client == "librdkafka" else "fetch.max.wait.ms"
        properties |= {wait: 250, "reconnect.backoff.max.ms": 500}
    if is_classic(settings):
        properties |= _assignors(client, settings) | {
            "session.timeout.ms": slowed(settings.session_timeout_ms),
            "heartbeat.interval.ms": settings.heartbeat_interval_ms,
        }
    else:
        properties["group.protocol"] = "consumer"
        properties["group.remote.assignor"] = settings.remote_assignor
    return {name: value for name, value in properties.items() if value is not None}


def _assignors(client, settings):
    if client in ("java", "librdkafka"):
        return strategy(client, *(entry.name for entry in settings.assignor))
    offered = {"rack": settings.rack, "slot": settings.slot, "weight": settings.weight}
    built = [assignor_named(entry).build(**offered) for entry in settings.assignor]
    return {"partition.assignment.strategy": built, "metrics.enabled": False}
