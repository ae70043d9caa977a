"""Lets the tests that were written for a real broker run on a `Cluster`, unchanged.

Their threads, sleeps and events become virtual ones, and their clients the cluster's.
"""

import concurrent.futures
import socket
import threading
import time
from contextlib import ExitStack, nullcontext
from types import SimpleNamespace
from unittest.mock import patch

import confluent_kafka

from assignors.network import messages
from simulator.engine.messages import Connection
from simulator.testing import Cluster
from simulator.testing.clients.consumer import SimulatedConsumer
from simulator.testing.virtual.clock import START_OF_TIME_MS
from simulator.testing.virtual.loop import VirtualLoopPolicy
from tests.consumer import support, traffic
from tests.support import waiting
from tests.support.broker import unique

_STATES = {
    "EMPTY": "Empty",
    "PREPARING": "PreparingRebalance",
    "COMPLETING": "CompletingRebalance",
    "STABLE": "Stable",
}


class SimulatedBroker:
    """Stands in for `tests.support.broker.Broker`, and for its admin client."""

    bootstrap = "simulated:9092"

    def __init__(self, cluster):
        self._cluster, self._brokers = cluster, cluster._state.brokers
        self.grow_topic = cluster.grow_topic

    def is_at_least(self, version):
        return True

    def create_topic(self, partitions, *, name=None, replicas=1, configs=None):
        self._cluster.create_topic(name := name or unique("topic"), partitions)
        return name

    def delete_topic(self, name):
        """It stays away for long enough to be missed, as it does on a real broker."""
        self._cluster.delete_topic(name)
        self._cluster.advance(3)

    def admin(self):
        return nullcontext(self)

    def alter_configs(self, resources):
        """Tests only shorten a group's timers with it, and virtual time can afford the defaults."""

    def describe_groups(self, groups):
        classic = self._brokers.group(groups[0])._coordinator._classic
        state = {"group_state": _STATES[classic.state.name], "protocol_data": classic.protocol}
        return {groups[0]: state | {"members": [*classic.members.by_id]}}

    def list_group_offsets(self, group):
        return {group: dict(self._brokers.group(group).offsets)}

    def delete_records(self, offsets):
        for partition, offset in offsets.items():
            self._cluster.expire(*partition, offset)

    def remove_group_members(self, group, members):
        for member in members:
            self._brokers.group(group).receive(Connection(""), messages.Leave(member.member_id), id)


class Virtually(ExitStack):
    def __init__(self, module):
        super().__init__()
        self.cluster = cluster = self.enter_context(Cluster({}, handler_time=0))
        self.broker = SimulatedBroker(cluster)
        self.enter_context(VirtualLoopPolicy(cluster._state.new_loop))
        self.enter_context(patch.object(SimulatedConsumer, "_stopping_when_drained", nullcontext))
        refusal = AssertionError("this test has a real client, so it cannot run on a Cluster")
        self.enter_context(patch.object(socket.socket, "__init__", side_effect=refusal))
        stand_ins = _stand_ins(cluster)
        for each in (module, support, waiting):
            for name in stand_ins.keys() & vars(each).keys():
                self.enter_context(patch.object(each, name, stand_ins[name]))
        self.enter_context(patch.object(traffic, "confluent_kafka", stand_ins["confluent_kafka"]))
        member = support.Rig.member
        self.enter_context(patch.object(member, "__defaults__", (stand_ins["GroupConsumer"],)))


def _stand_ins(cluster):
    def wait(condition, timeout):
        deadline = cluster.now + (600 if timeout is None else timeout)
        while not condition() and cluster.now < deadline:
            cluster.advance(0.005)
        return condition()

    class Event(threading.Event):
        def wait(self, timeout=None):
            return wait(self.is_set, timeout)

    class Future(concurrent.futures.Future):
        def result(self, timeout=None):
            wait(self.done, timeout)
            return super().result(0)

        def exception(self, timeout=None):
            wait(self.done, timeout)
            return super().exception(0)

    class Barrier:
        def __init__(self, parties, timeout=None):
            self._parties, self._arrived = parties, 0

        def wait(self, timeout=None):
            self._arrived += 1
            needed = -(-self._arrived // self._parties) * self._parties
            assert wait(lambda: self._arrived >= needed, timeout)

    def in_background(function, *arguments):
        def run():
            try:
                outcome.set_result(function(*arguments))
            except Exception as error:
                outcome.set_exception(error)

        outcome = Future()
        cluster.start_thread(run)
        return outcome

    def thread(target, daemon=None):
        started = []
        return SimpleNamespace(
            start=lambda: started.append(in_background(target)), join=lambda: started[0].result()
        )

    def timer(seconds, function):
        return thread(lambda: (cluster.advance(seconds), function()))

    def executor(workers=None):
        def map_(function, items):
            return [each.result() for each in [in_background(function, item) for item in items]]

        return nullcontext(SimpleNamespace(map=map_, submit=in_background))

    threads = {"Event": Event, "Barrier": Barrier, "Thread": thread, "Timer": timer}
    threads["get_ident"] = lambda: id(cluster._state.threads.current)
    producer = {"Producer": cluster.confluent_producer}
    times = {"sleep": cluster.advance, "monotonic": lambda: cluster.now}
    times["time"] = lambda: START_OF_TIME_MS / 1_000 + cluster.now
    return {
        "time": SimpleNamespace(**vars(time) | times),
        "threading": SimpleNamespace(**vars(threading) | threads),
        "Future": Future,
        "ThreadPoolExecutor": executor,
        "GroupConsumer": cluster.consumer,
        "KafkaProducer": cluster.producer,
        "confluent_kafka": SimpleNamespace(**vars(confluent_kafka) | producer),
        "confluent": SimpleNamespace(GroupConsumer=cluster.confluent_consumer),
    }
