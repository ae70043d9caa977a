"""Produces to two topics while the same faults strike one group for each mode."""

import multiprocessing
import os
import random
import signal
import time
from contextlib import ExitStack
from itertools import count, cycle, islice
from typing import NamedTuple

from kafka import KafkaProducer
from kafka.serializer import JsonSerializer

from assignors import IdModPartitioner
from tests.chaos.evidence import Database, Journal, judge
from tests.chaos.worker import Mode, work
from tests.support.broker import unique
from tests.support.waiting import wait_until

GRACEFUL = ("join", "leave", "resubscribe", "short polls")
HARSH = ("stall", "kill", *GRACEFUL)
IDS = 240
FEWEST, MOST = 2, 4
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["assignors.sql", "psycopg", "tests.chaos.worker"])


class Outcome(NamedTuple):
    lost: int
    duplicated: int
    reordered: int
    expulsions: int
    crashes: int
    caught_up: bool


def our_modes(folder, postgres):
    def sqlite(name):
        return Database(f"sqlite:///{folder}/{name}.db")

    once = "effectively-once"
    return [
        Mode("at-least-once", "at-least-once", Journal(folder / "at-least-once")),
        Mode("at-most-once", "at-most-once", Journal(folder / "at-most-once")),
        Mode(f"{once}, SQLite", once, sqlite("positions")),
        Mode(f"{once}, PostgreSQL", once, Database(postgres.new_database())),
        Mode(f"{once}, PostgreSQL, message ids", once, Database(postgres.new_database()), True),
    ]


def stock_modes(folder):
    return [
        Mode("stock: range, auto-commit", "stock", Journal(folder / "stock")),
        Mode(
            "stock: cooperative, commit each batch", "stock-cooperative", Journal(folder / "coop")
        ),
    ]


class Group:
    """One mode's processes, by a member number that every group shares."""

    def __init__(self, mode, settings, topics, folder):
        self.mode, self.topics = mode, topics
        self.name = unique("chaos")
        self.settings = settings | {"group_id": self.name}
        self.expulsions = Journal(folder / self.name)
        self.processes, self.pipes = {}, {}

    def start(self, number):
        orders, self.pipes[number] = PROCESSES.Pipe(duplex=False)
        arguments = (self.mode, self.settings, self.topics, self.expulsions, orders, number)
        self.processes[number] = PROCESSES.Process(target=work, args=arguments, daemon=True)
        with orders:
            self.processes[number].start()

    def order(self, number, order):
        if self.processes[number].is_alive():
            self.pipes[number].send(order)

    def signal(self, number, which):
        if self.processes[number].is_alive():
            os.kill(self.processes[number].pid, which)

    def crashes(self):
        return sum(each.exitcode not in (None, 0, -9) for each in self.processes.values())

    def kill_all(self):
        for number, process in self.processes.items():
            process.kill()
            process.join()
            self.pipes[number].close()


class Director:
    def __init__(self, groups, stall_seconds, chance):
        self.groups, self.stall_seconds, self.chance = groups, stall_seconds, chance
        self.numbers = count()
        self.running, self.stalled = [], {}

    def strike(self, fault):
        """Keeps the groups between FEWEST and MOST members by adding a join or a leave."""
        if fault == "join":
            self.running.append(number := next(self.numbers))
            self._everywhere(Group.start, number)
            if len(self.running) + len(self.stalled) > MOST:
                self.strike("leave")
            return
        victim = self.chance.choice(self.running)
        if fault in ("stall", "kill", "leave"):
            self.running.remove(victim)
        if fault == "stall":
            self.stalled[victim] = time.monotonic() + self.stall_seconds
            self._everywhere(Group.signal, victim, signal.SIGSTOP)
        elif fault == "kill":
            self._everywhere(Group.signal, victim, signal.SIGKILL)
        else:
            self._everywhere(Group.order, victim, fault)
        if not self.running or len(self.running) + len(self.stalled) < FEWEST:
            self.strike("join")

    def wake_those_due(self):
        for number, due in list(self.stalled.items()):
            if time.monotonic() >= due:
                self._everywhere(Group.signal, number, signal.SIGCONT)
                self.running.append(number)
                del self.stalled[number]
        return not self.stalled

    def finish(self):
        wait_until(self.wake_those_due)
        for number in self.running:
            self._everywhere(Group.order, number, "finish")

    def _everywhere(self, action, *arguments):
        for group in self.groups:
            action(group, *arguments)


def run_chaos(broker, modes, folder, *, kinds, faults, records, gap, seed=0, patience=120):
    """Each mode's `Outcome` by name, after `faults` of the `kinds`, about `gap` seconds apart."""
    chance = random.Random(seed)
    topics = [broker.create_topic(8), broker.create_topic(4)]
    # Where no fault calls for an expulsion, a busy machine must not cause one.
    session = 3 if "stall" in kinds else 45
    settings = {
        "bootstrap_servers": broker.bootstrap,
        "auto_offset_reset": "earliest",
        "session_timeout_ms": session * 1000,
        "heartbeat_interval_ms": 300,
    }
    groups = [Group(mode, settings, topics, folder) for mode in modes]
    director = Director(groups, session + 1.5, chance)
    schedule = list(islice(cycle(kinds), faults))
    # The first strikes a settled group, so that a short run surely has an expulsion.
    schedule[1:] = chance.sample(schedule[1:], faults - 1)

    with ExitStack() as stack:
        for group in groups:
            stack.callback(group.kill_all)
        admin = stack.enter_context(broker.admin())
        producer = KafkaProducer(
            bootstrap_servers=broker.bootstrap,
            partitioner=IdModPartitioner(),
            value_serializer=JsonSerializer(),
            linger_ms=50,
        )
        stack.callback(producer.close)
        refused = []

        def produce(numbers, seconds):
            started = time.monotonic()
            for done, number in enumerate(numbers):
                if done % 20 == 0:
                    time.sleep(max(0, started + seconds * done / len(numbers) - time.monotonic()))
                    director.wake_those_due()
                key = chance.randrange(IDS)
                sent = producer.send(topics[key % 3 == 0], {"id": key, "number": number})
                sent.add_errback(refused.append)

        def formed(group):
            described = admin.describe_groups([group.name])[group.name]
            return described["group_state"] == "Stable" and len(described["members"]) == 3

        def committed(group):
            offsets = admin.list_group_offsets(group.name)[group.name]
            return sum(entry.offset for entry in offsets.values())

        for _ in range(3):
            director.strike("join")
        wait_until(lambda: all(formed(g) for g in groups if not g.mode.kind.startswith("stock")))
        for step, fault in enumerate([*schedule, None]):
            first, end = (records * at // (faults + 1) for at in (step, step + 1))
            produce(range(first, end), gap * chance.uniform(0.2, 1.8))
            if fault:
                director.strike(fault)
        producer.flush()
        assert not refused
        director.finish()

        reached = _watch_catching_up(committed, groups, records, patience)
        # At-most-once has committed its last batch before it has handled it.
        for number in director.running:
            for group in groups:
                group.order(number, "leave")
        for group in groups:
            for process in group.processes.values():
                process.join(60)

    return {
        group.mode.name: Outcome(
            *judge(records, group.mode.evidence.entries()),
            expulsions=len(group.expulsions.entries()),
            crashes=group.crashes(),
            caught_up=reached[group] == records,
        )
        for group in groups
    }


def _watch_catching_up(committed, groups, records, patience):
    """What each group has committed once all are done, or none has moved for `patience` seconds."""
    best, moved_at = 0, time.monotonic()
    while True:
        reached = {group: committed(group) for group in groups}
        if (total := sum(reached.values())) > best:
            best, moved_at = total, time.monotonic()
        if total == records * len(groups) or time.monotonic() > moved_at + patience:
            return reached
        time.sleep(0.5)


def broken_promises(mode, outcome, kinds):
    """The fields of `outcome` that `mode` promises will be zero, and are not."""
    promised = {"lost", "duplicated", "reordered", "crashes"}
    if "kill" in kinds and mode.kind == "at-least-once":
        promised -= {"duplicated"}
    if "kill" in kinds and mode.kind == "at-most-once":
        promised -= {"lost", "reordered"}
    broken = {field: value for field in promised if (value := getattr(outcome, field))}
    return broken if outcome.caught_up else broken | {"caught_up": False}
