"""Plays a history, lets the cluster heal, and has the ledger judge the end."""

import sys
from collections import Counter
from contextlib import ExitStack
from itertools import count
from typing import NamedTuple
from unittest.mock import patch

from kafka.structs import TopicPartition

import assignors
from assignors.delivery import fetch_buffer
from simulator import trace
from simulator.testing.isolation import logging_disabled
from tests.virtual.application import Application, Run
from tests.virtual.flavours import FLAVOURS, GROUP, TOPIC
from tests.virtual.hostile import PASSING, HostileCluster
from tests.virtual.ledger import DEAD, OUTPUT, Ledger

PARTITIONS, KEYS, SESSION = 3, 5, 10
PLAIN_RUN = Run()
STRATEGIES = {
    "cooperative-sticky": assignors.CooperativeStickyAssignor,
    "range": assignors.RangeAssignor,
    "id-mod": assignors.IdModAssignor,
    "KIP-848": None,
}


class Setup(NamedTuple):
    seed: int = 0
    protocol: str = "cooperative-sticky"
    static: bool = False
    delivery: str = "at-least-once"
    output: bool = False
    small_buffers: bool = False
    records_per_read: int = 500
    preemption: float = 0.0
    old_broker: bool = False
    """It takes commits by a topic's name, as before Kafka 4.2."""

    @property
    def strategy(self):
        return STRATEGIES[self.protocol]

    def settings(self, name):
        settings = {"group.id": GROUP, "auto.offset.reset": "earliest"}
        if self.protocol == "KIP-848":
            settings["group.protocol"] = "consumer"
        else:
            settings["session.timeout.ms"] = SESSION * 1_000
        return settings | ({"group.instance.id": name} if self.static else {})


def play(setup, steps):
    """Each step is the name of a method of `Play`, and its arguments."""
    with ExitStack() as stack:
        if setup.small_buffers:
            stack.enter_context(
                patch.multiple(fetch_buffer, RECORDS=12, PARTITION_RECORDS=8, STARVING=2)
            )
        stack.callback(sys.settrace, sys.gettrace())
        stack.enter_context(logging_disabled())
        topics = {TOPIC: PARTITIONS, OUTPUT: 2, DEAD: 1}
        run = Play(stack.enter_context(HostileCluster(topics, setup.seed, handler_time=0)), setup)
        for name, *arguments in steps:
            getattr(run, name)(*arguments)
        run.heal()
        run.judge()
    return run


class Play:
    def __init__(self, cluster, setup):
        self.cluster, self.state, self.setup = cluster, cluster.state, setup
        self.chance = self.state.chance
        self.ledger = Ledger(cluster, setup.delivery, setup.output)
        self.applications = []
        self.graceful = True
        """No process has gone without a word, and no request has been lost."""
        self.healed = self.has_sent_error_codes = False
        self.rewrites = 0
        self._failing, self._slow, self._failure_rate = set(), set(), 0.0
        self._changes, self._events_counted = Counter(), 0
        self.state.preemption = setup.preemption
        self.state.brokers.topics.commits_by_id = not setup.old_broker
        if setup.small_buffers:
            self.limit_metadata(24)

    # For the applications

    def duration(self, keys):
        return 2.5 if self._slow.intersection(keys) else self.chance.choice([0, 0.001, 0.01, 0.2])

    def fails(self, keys):
        return bool(self._failing.intersection(keys)) or self.chance.random() < self._failure_rate

    def changes(self, name):
        events = self.state.recording.trace.events
        held = (each for each in events[self._events_counted :] if isinstance(each, trace.Held))
        self._changes.update(each.member for each in held)
        self._events_counted = len(events)
        return self._changes[name]

    def explains(self, application, error):
        """Whether Kafka has given the application a reason to raise."""
        successors = [each for each in self.applications if each.name == application.name]
        return self.has_sent_error_codes or successors[-1] is not application

    # Steps: the applications

    def start(self, flavour="kafka-python", mode=PLAIN_RUN):
        taken = {each.name for each in self.applications if each.process.running}
        name = next(name for number in count() if (name := f"pod-{number}") not in taken)
        self.applications.append(Application(self, name, FLAVOURS[flavour], mode))

    def change(self, who, mode):
        for application in self._chosen(who):
            application.change_to(mode)

    def close(self, who):
        for application in self._chosen(who):
            application.close()

    def restart(self, who, mode):
        self.close(who)
        self.start(mode=mode)

    def hand_over(self, who):
        for application in self._chosen(who):
            application.hand_over()

    def cancel(self):
        self.graceful = False
        for application in self._running():
            application.cancel()

    def interrupt(self, who, lines):
        for application in self._chosen(who):
            self.graceful = False
            application.interrupt(lines)

    def commit(self, who, wait):
        for application in self._chosen(who):
            application.order(application.commit, wait)

    def seek(self, who, partition, share):
        """To that share of the log, as it is when the application gets to it."""
        for application in self._chosen(who):
            application.order(
                lambda a=application: a.seek(partition, self._offset(partition, share))
            )

    def pause(self, who, partition):
        for application in self._chosen(who):
            application.order(application.pause, partition)

    def resume(self, who, partition):
        for application in self._chosen(who):
            application.order(application.resume, partition)

    def crash(self, who):
        for application in self._chosen(who):
            self.graceful = False
            application.process.crash()

    def stall(self, who, seconds):
        for application in self._chosen(who):
            self.graceful, application.has_stalled = False, True
            application.process.stall(seconds)

    def cut(self, who, seconds):
        for application in self._chosen(who):
            self.graceful = False
            application.process.cut(seconds)

    def _chosen(self, who):
        running = self._running()
        return [running[who % len(running)]] if running else []

    def _running(self):
        return [each for each in self.applications if each.process.running and not each.closing]

    # Steps: handlers and the network

    def wait(self, seconds):
        self.cluster.advance(seconds)

    def fail_key(self, key):
        self._failing.add(b"%d" % key)

    def slow_key(self, key):
        self._slow.add(b"%d" % key)

    def fail_at_random(self, rate):
        self._failure_rate = rate

    def mend_handlers(self):
        self._failing, self._slow, self._failure_rate = set(), set(), 0.0

    def network(self, fault_rate, fates=PASSING):
        self.graceful &= not fault_rate
        self.has_sent_error_codes |= "error code" in fates
        self.state.fault_rate, self.state.fates = fault_rate, fates

    # Steps: the logs

    def send(self, records, partition=None, key=None):
        for _ in range(records):
            drawn = self.chance.randrange(PARTITIONS), self.chance.randrange(KEYS)
            self.ledger.send(
                drawn[0] if partition is None else partition, drawn[1] if key is None else key
            )

    def limit_metadata(self, characters):
        self.state.brokers.group(GROUP).metadata_max_bytes = characters

    def leave_a_hole(self, partition):
        """As a transaction's marker or compaction does."""
        log = self._log(partition)
        if log.records:
            log.records.append(None)
            log.numbers.append(log.numbers[-1])
            log.announce()

    def truncate(self, partition, share, refill):
        offset = self._offset(partition, share)
        self._lose(partition, range(offset, self._log(partition).end()))
        self.ledger.rewrite(partition)
        self.cluster.truncate(TOPIC, partition, offset)
        self.send(refill, partition)

    def truncate_while_away(self, who, *how):
        for application in self._chosen(who):
            application.close()
            self.cluster.advance(0.5)
            self.truncate(*how)
            self.start(mode=application.mode)

    def expire(self, partition, share):
        offset = self._offset(partition, share)
        self._lose(partition, range(offset))
        self.cluster.expire(TOPIC, partition, offset)

    def make_again(self, seconds):
        for partition in range(PARTITIONS):
            self._lose(partition, range(self._log(partition).end()))
            self.ledger.rewrite(partition)
        self.ledger.made_again = True
        self.cluster.delete_topic(TOPIC)
        self.cluster.advance(seconds)
        self.cluster.create_topic(TOPIC, PARTITIONS)

    def _lose(self, partition, offsets):
        self.rewrites += 1
        self.ledger.excuse(partition, offsets)

    def _log(self, partition):
        return self.state.brokers.topics.find(TopicPartition(TOPIC, partition))

    def _offset(self, partition, share):
        log = self._log(partition)
        return log.start + round(share * (log.end() - log.start)) if log else 0

    # The end

    def heal(self):
        """Whoever is left must finish the work. Then all must close."""
        self.cluster.advance(1)
        self.healed = True
        self.network(0.0)
        self.mend_handlers()
        for application in self._running():
            for partition in range(PARTITIONS):
                application.order(application.resume, partition)
        while not self.state.drain(unless=lambda: not self._running()):
            self.start()
            self.cluster.advance(0.01)
        for application in self._running():
            application.close()
        self.cluster.drain()

    def judge(self):
        self.ledger.judge(self.graceful)
        assert not self.state.threads.spinners, "a thread kept a core busy, waiting"
        broken = [f for f in self.cluster.result().violations if f.rule in _OF_OWNERSHIP]
        assert not broken, broken[0].message


_OF_OWNERSHIP = ("single-owner", "handover", "subscribed")
