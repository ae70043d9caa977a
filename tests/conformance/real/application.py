"""The program that a member's process runs: a real consumer, and a handler that takes its time."""

import logging
import os
import queue
import signal
import threading
import time
import traceback
from collections import deque
from contextlib import suppress
from typing import NamedTuple

from kafka import ConsumerRebalanceListener, KafkaConsumer, TopicPartition, errors

from assignors import GroupConsumer
from simulator.hosts.plugins import assignor_named
from simulator.scenario.resolved import Member
from tests.conformance.real import reports
from tests.conformance.real.effects import Effects
from tests.conformance.real.tap import REFUSALS, Tap, Wakeup

# kafka-python mishandles a rebalance that outlasts a poll.
LONG_POLL_MS = 600_000


class Role(NamedTuple):
    member: Member
    bootstrap: str
    group_id: str
    stretch: float
    effects: Effects


def main(role, pipe):
    logging.disable(logging.CRITICAL)
    client = Stock if role.member.settings.client == "kafka-python" else Incremental
    client(role, pipe).run()


class Application(ConsumerRebalanceListener):
    def __init__(self, role, pipe, consumer_class, **config):
        self._role = role
        self._settings = settings = role.member.settings
        self._pipe = pipe
        self._reporting = threading.Lock()
        self._chores = queue.SimpleQueue()
        self._awake = threading.Event()
        self._awake.set()
        self._busy = self._leaving = False
        offered = {"rack": settings.rack, "slot": settings.slot, "weight": settings.weight}
        self._consumer = consumer_class(
            bootstrap_servers=role.bootstrap,
            group_id=role.group_id,
            client_id=role.member.name,
            group_instance_id=role.member.instance_id,
            client_rack=settings.rack or "",
            partition_assignment_strategy=[
                assignor_named(entry).build(**offered) for entry in settings.assignor
            ],
            session_timeout_ms=self._stretched(settings.session_timeout_ms),
            heartbeat_interval_ms=settings.heartbeat_interval_ms,
            max_poll_interval_ms=self._stretched(settings.max_poll_interval_ms),
            metadata_max_age_ms=self._stretched(settings.metadata_max_age_ms),
            auto_commit_interval_ms=self._stretched(settings.commit_interval_ms),
            auto_offset_reset=settings.offset_reset,
            max_poll_records=settings.batch_size,
            fetch_max_wait_ms=250,
            reconnect_backoff_max_ms=500,
            metrics_enabled=False,
            **config,
        )
        self._tap = Tap(self._consumer, self._report, lambda: self._busy)

    def _stretched(self, ms):
        return round(ms * self._role.stretch)

    def _report(self, report):
        with self._reporting:
            self._pipe.send((time.monotonic(), report))

    def run(self):
        threading.Thread(target=self._take_orders, daemon=True).start()
        self._report(reports.Ready())
        try:
            self._chores.get()()
            while not self._leaving:
                self._awake.wait()
                if self._chores.empty():
                    self._poll()
                else:
                    self._chores.get()()
            self._consumer.close()
        except Exception as error:
            fatal = REFUSALS.get(getattr(error, "errno", None))
            self._report(reports.Died(fatal or traceback.format_exc()))

    def _take_orders(self):
        with suppress(EOFError, OSError):
            while True:
                order, *arguments = self._pipe.recv()
                getattr(self, order)(*arguments)
        os.kill(os.getpid(), signal.SIGKILL)  # The director is gone.

    def _handle(self, record, connection=None):
        self._busy = True
        self._report(reports.Handling())
        time.sleep(self._role.stretch / self._settings.rate)
        self._awake.wait()
        serial = int(dict(record.headers)["serial"])
        if connection is None:
            self._report(reports.Handled(serial))
        else:
            self._role.effects.write(connection, serial)

    # Orders

    def subscribe(self, topics):
        self._chores.put(lambda: self._consumer.subscribe(topics, listener=self))

    def leave(self):
        self._leaving = True

    def sleep(self):
        self._awake.clear()

    def wake(self):
        self._awake.set()

    def admit(self):
        self._tap.admit()

    def cut(self):
        self._tap.cut()

    def reconnect(self):
        self._tap.reconnect()

    # The rebalance listener

    def on_partitions_lost(self, lost):
        self._report(reports.Lost())

    def on_partitions_revoked(self, revoked):
        pass

    def on_partitions_assigned(self, assigned):
        pass


class Stock(Application):
    """`client: kafka-python`, with each delivery mode written the way that its users write it."""

    def __init__(self, role, pipe):
        settings = role.member.settings
        assert settings.delivery != "effectively-once", "that takes `client: incremental`"
        self._commits_first = settings.delivery == "at-most-once"
        self._commits_after = not (self._commits_first or settings.commit_interval_ms)
        automatic = not (self._commits_first or self._commits_after)
        super().__init__(role, pipe, KafkaConsumer, enable_auto_commit=automatic)
        self._tap.wake_up_when(
            lambda: self._leaving or not self._awake.is_set() or not self._chores.empty()
        )

    def _poll(self):
        try:
            polled = self._consumer.poll(LONG_POLL_MS)
        except Wakeup:
            return
        self._busy = True
        in_hand = deque(record for records in polled.values() for record in records)
        if not self._commits_first or self._commit():
            while in_hand and not self._leaving:
                self._handle(in_hand.popleft())
        for record in reversed(in_hand):
            self._consumer.seek(TopicPartition(record.topic, record.partition), record.offset)
        if self._commits_after or in_hand:
            self._commit()
        self._busy = False

    def _commit(self):
        try:
            self._consumer.commit()
        except (errors.CommitFailedError, errors.RebalanceInProgressError):
            return False
        return True


class Incremental(Application):
    """`GroupConsumer`, which also stands in for Java's client where the two behave alike."""

    def __init__(self, role, pipe):
        super().__init__(role, pipe, GroupConsumer)
        once = self._settings.delivery == "effectively-once"
        self._processed = role.effects.processed_records() if once else None

    def _poll(self):
        self._consumer.run_once(self._handle, self._settings.delivery, processed=self._processed)
        self._busy = False

    def leave(self):
        super().leave()
        self._consumer.stop()
