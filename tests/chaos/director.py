"""Produces to two topics while the same faults strike one group for each mode."""

import math
import multiprocessing
import os
import random
import signal
import time
from contextlib import ExitStack, suppress
from functools import partial
from itertools import count, cycle, islice
from typing import NamedTuple

from kafka.errors import KafkaError

from tests.chaos.evidence import Database, Journal, Topic, judge
from tests.chaos.surroundings import CLIENT_ID, Brokers, Traffic
from tests.chaos.worker import (
    FENCED,
    OUTPUT_PARTITIONS,
    REMOVED,
    WAIT_FOR_A_TRANSACTION,
    Load,
    Mode,
    work,
)
from tests.support.broker import start_replicated_cluster, unique
from tests.support.proxy import Proxy
from tests.support.waiting import wait_until

GRACEFUL = ("join", "leave", "hand over", "two hand over", "resubscribe", "slow", "burst", "grow")
HARSH = (
    "stall",
    "kill",
    "kill in a hand-over",
    *GRACEFUL,
    "freeze coordinator",
    "kill coordinator",
)
OF_THE_CLUSTER = (
    "grow",
    "freeze coordinator",
    "kill coordinator",
    "kill transaction coordinator",
    "quota",
    "unclean election",
)
FEWEST, MOST = 2, 4
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["assignors.sql", "psycopg", "tests.chaos.worker"])


class Storm(NamedTuple):
    """Faults of these `kinds`, about `gap` seconds apart, under `rate` records a second."""

    kinds: tuple[str, ...]
    rate: int = 50
    gap: float = 2.0
    load: Load = Load()
    far: bool = False
    """Members are 40 ms from the brokers, behind a firewall that forgets idle connections."""

    @property
    def session(self):
        """Where no fault calls for a removal from the group, a busy machine must not cause one."""
        return 6 if "stall" in self.kinds else 45

    def cluster(self):
        # Under KIP-848 the broker sets the session timeout.
        settings = {
            "group.consumer.session.timeout.ms": self.session * 1000,
            "group.consumer.heartbeat.interval.ms": min(self.session * 1000 // 3, 5000),
        }
        return start_replicated_cluster(lambda defaults: settings)


FAST_AND_FAR = Storm(
    tuple(kind for kind in (*HARSH, "quota", "unclean election") if kind != "slow"),
    rate=5000,
    load=Load(seconds=0, failing_keys=True),
    far=True,
)
TRANSACTIONS = Storm((*HARSH, "stall in a transaction", "kill transaction coordinator"))


class Outcome(NamedTuple):
    lost: int
    duplicated: int
    reordered: int
    removals: int
    fenced_producers: int
    crashes: int
    caught_up: bool


def our_modes(folder, postgres):
    modes = [
        Mode(
            "effectively-once, SQLite", "effectively-once", Database(f"sqlite:///{folder}/marks.db")
        )
    ]
    for workers in (None, "threads", "tasks"):
        suffix = f", {workers} by key" if workers else ""
        for kind in ("at-least-once", "at-most-once"):
            modes.append(Mode(kind + suffix, kind, Journal(folder / f"{kind}-{workers}"), workers))
        database = Database(postgres.new_database())
        modes.append(
            Mode(f"effectively-once, PostgreSQL{suffix}", "effectively-once", database, workers)
        )
    return modes


def fast_modes(folder, postgres):
    """Marks by position would stop the run at a cut log, as documented, so these have ids."""
    database = Database(postgres.new_database())
    return [
        Mode("at-least-once", "at-least-once", Journal(folder / "plain")),
        Mode("at-least-once, threads by key", "at-least-once", Journal(folder / "keys"), "threads"),
        Mode("at-most-once", "at-most-once", Journal(folder / "most")),
        Mode("effectively-once, batches", "effectively-once", database, batch=500),
    ]


def exactly_once_modes(broker):
    return [
        Mode(
            "exactly-once" + (f", {workers} by key" if workers else ""),
            "exactly-once",
            Topic(broker.bootstrap, broker.create_topic(OUTPUT_PARTITIONS, replicas=3)),
            workers,
        )
        for workers in (None, "threads", "tasks")
    ]


def under_each_protocol(modes):
    """The modes take turns: a classic group, one under KIP-848, and one with both kinds."""
    return [
        mode._replace(name=f"{mode.name} ({protocol})", protocol=protocol)
        for mode, protocol in zip(modes, cycle(("classic", "consumer", "mixed")))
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

    def __init__(self, mode, settings, topics, load, folder):
        self.mode, self.topics, self.load = mode, topics, load
        self.name = unique("chaos")
        self.settings = settings | {"group_id": self.name}
        self.removals = Journal(folder / self.name)
        self.processes, self.pipes = {}, {}

    def start(self, number):
        orders, self.pipes[number] = PROCESSES.Pipe(duplex=False)
        arguments = (
            self.mode,
            self.settings,
            self.topics,
            self.load,
            self.removals,
            number,
            orders,
        )
        self.processes[number] = PROCESSES.Process(target=work, args=arguments, daemon=True)
        with orders:
            self.processes[number].start()

    def order(self, number, order):
        with suppress(BrokenPipeError):
            self.pipes[number].send((order, time.monotonic()))

    def signal(self, number, which):
        if self.processes[number].is_alive():
            os.kill(self.processes[number].pid, which)

    def wait_for_exits(self):
        """A member that hangs prints its stacks, and counts as a crash."""
        for number, process in self.processes.items():
            process.join(90)
            self.signal(number, signal.SIGABRT)
            self.signal(number, signal.SIGCONT)
            process.join()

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
        self.running, self.stalled, self.struck = [], {}, False

    def strike(self, fault):
        """Keeps the groups between FEWEST and MOST members by adding a join or a leave."""
        if fault == "join":
            self.running.append(number := next(self.numbers))
            self._everywhere(Group.start, number)
            if len(self.running) + len(self.stalled) > MOST:
                self.strike("leave")
            return
        if fault == "two hand over":
            self.strike("hand over")
            self.strike("hand over")
            return
        if fault == "kill in a hand-over":
            self._kill_in_a_hand_over()
            return
        # The first to stall has a listener, which counts its removal from the group.
        victim = self.chance.choice(self.running) if self.struck else self.running[0]
        self.struck = True
        if fault in ("stall", "stall in a transaction", "kill", "leave", "hand over"):
            self.running.remove(victim)
        if fault.startswith("stall"):
            self.stalled[victim] = time.monotonic() + self.stall_seconds
        if fault == "stall":
            self._everywhere(Group.signal, victim, signal.SIGSTOP)
        elif fault == "kill":
            self._everywhere(Group.signal, victim, signal.SIGKILL)
        else:
            if fault == "stall in a transaction":
                self.stalled[victim] += WAIT_FOR_A_TRANSACTION
            self._everywhere(Group.order, victim, fault)
        if not self.running or len(self.running) + len(self.stalled) < FEWEST:
            self.strike("join")

    def _kill_in_a_hand_over(self):
        """The member that is going, or one that was to take over."""
        before = self.running.copy()
        self.strike("hand over")
        time.sleep(self.chance.uniform(0, 1))
        if self.chance.random() < 0.5:
            (going,) = set(before) - set(self.running)
            self._everywhere(Group.signal, going, signal.SIGKILL)
        else:
            self.strike("kill")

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


def run_chaos(broker, modes, folder, storm, *, faults=None, seed=0, patience=120):
    """The records sent, how many of them the brokers lost, and each mode's `Outcome` by name.

    By default there is one fault of each kind.
    """
    chance, faults = random.Random(seed), faults or len(storm.kinds)
    kinds, rate, gap, session = storm.kinds, storm.rate, storm.gap, storm.session
    settings = {
        "bootstrap_servers": broker.bootstrap,
        "client_id": CLIENT_ID,
        "session_timeout_ms": session * 1000,
        "metadata_max_age_ms": 5000,
    }
    # A round of every kind; then members fail and change five times as often as the cluster does.
    frequent = [kind for kind in kinds if kind not in OF_THE_CLUSTER]
    schedule = list(islice(cycle([*kinds, *frequent * 4]), faults))
    # The first strikes a settled group, so that a short run surely has a removal.
    schedule[1:] = chance.sample(schedule[1:], faults - 1)

    with ExitStack() as stack:
        traffic = Traffic(broker, chance, unclean="unclean election" in kinds)
        brokers = stack.enter_context(Brokers(broker))
        if storm.far:
            proxy = stack.enter_context(Proxy(broker, delay=0.04))
            proxy.forget_idle(10)
            settings["bootstrap_servers"] = proxy.bootstrap
        groups = [Group(mode, settings, traffic.topics, storm.load, folder) for mode in modes]
        director = Director(groups, session + 2, chance)
        for group in groups:
            stack.callback(group.kill_all)

        def committed():
            with suppress(KafkaError), broker.admin() as admin:
                return admin.list_group_offsets([group.name for group in groups])

        def formed():
            """Under the default of `latest`, a group misses what is sent before it starts."""
            offsets = committed()
            ours = [group for group in groups if not group.mode.kind.startswith("stock")]
            return offsets and all(len(offsets[group.name]) == traffic.partitions for group in ours)

        def tend():
            director.wake_those_due()
            brokers.mend_if_due()

        for _ in range(3):
            director.strike("join")
        wait_until(formed, timeout=240)
        for index, fault in enumerate([*schedule, None]):
            traffic.flow(rate, gap * chance.uniform(0.2, 1.8), tend)
            # A rebalance or a new coordinator renews sessions, so the opening stall runs alone.
            while index == 1 and director.stalled:
                traffic.flow(rate, 1, tend)
            if fault == "burst":
                traffic.send(int(rate * gap * 2))
            elif fault in OF_THE_CLUSTER:
                while not brokers.healthy():  # One broker at a time is all that three can spare.
                    traffic.flow(rate, 1, tend)
                if fault == "grow":
                    traffic.grow()
                elif fault == "unclean election":
                    brokers.elect_uncleanly(traffic, partial(traffic.flow, rate, meanwhile=tend))
                else:
                    brokers.strike(fault, session + 2)
            elif fault:
                director.strike(fault)
        wait_until(lambda: tend() or brokers.healthy(), timeout=240)
        traffic.flush()
        director.finish()
        log = traffic.log()

        def totals():
            offsets = wait_until(committed)
            return {g: sum(entry.offset for entry in offsets[g.name].values()) for g in groups}

        reached = _watch_catching_up(totals, len(log), patience)
        # At-most-once has committed its last records before it has handled them.
        journals = [group.mode.evidence for group in groups if group.mode.kind == "at-most-once"]
        _watch_catching_up(lambda: {each: len(each.entries()) for each in journals}, math.inf, 3)
        for number in director.running:
            for group in groups:
                group.order(number, "leave")
        for group in groups:
            group.wait_for_exits()

    outcomes = {
        group.mode.name: Outcome(
            *judge(log, group.mode.evidence.entries()),
            removals=group.removals.entries().count((REMOVED, 0)),
            fenced_producers=group.removals.entries().count((FENCED, 0)),
            crashes=group.crashes(),
            caught_up=reached[group] == len(log),
        )
        for group in groups
    }
    return traffic.sent, traffic.sent - len(log), outcomes


def _watch_catching_up(totals, records, patience):
    """What each group has committed once all are done, or none has moved for `patience` seconds."""
    best, moved_at = 0, time.monotonic()
    while True:
        reached = totals()
        if (total := sum(reached.values())) != best:
            best, moved_at = total, time.monotonic()
        if (
            all(each == records for each in reached.values())
            or time.monotonic() > moved_at + patience
        ):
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
