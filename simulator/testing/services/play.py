"""Plays one history, as an orchestrator that restarts whatever dies would."""

import random
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from kafka.errors import KafkaError

from simulator import trace
from simulator.testing.cluster import Cluster
from simulator.testing.process import SimulatedProcess
from simulator.testing.services.history import Event, History, Send, Wait
from simulator.testing.services.service import Input, Service, built, outcome_of
from simulator.testing.virtual.threads import Signal
from simulator.testing.world import Moment

_RESTART_MS = 1_000
_PAST_THE_SESSION = 15.0
_LONGEST_CALL_MS = 5_000
"""In the calm run, a record that no call has ended with by then is taken to be passed over."""
_AFTERWARDS = 2.0
"""Seconds for work that goes on behind the consumer's back."""
_MOST_RESTARTS = 20


class Setting(NamedTuple):
    build: Callable[[], Service]
    topics: Mapping[str, int]
    records: Sequence[Input]


class Happening(NamedTuple):
    at_ms: int
    position: int
    """How many calls had ended, which orders it among those of its millisecond."""
    text: str


class PlayedHistory(NamedTuple):
    outcome: object
    error: Exception | None
    """What ended a process, or kept the cluster from coming to rest."""
    trace: trace.Trace
    indexes: Mapping[int, int]
    """From a record's number in the trace to its place in the user's list."""
    happenings: Sequence[Happening]
    began_ms: int
    passed_over: set[int]
    """The places of the records that effectively-once kept from the handler."""


def play(setting: Setting, history: History) -> PlayedHistory:
    return _Play(setting, history.seed).played(lambda run: run.history(history))


def play_calmly(setting: Setting, records: Sequence[int]) -> PlayedHistory:
    """One process is sent each record when it has finished the one before."""
    return _Play(setting, 0).played(lambda run: run.one_by_one(records))


def handler_ms(seed: int, record: int) -> int:
    """A record takes as long whichever others are sent, so that a failure outlasts shrinking."""
    drawn = hash((seed, record)) % 1_000
    return 1 + drawn % 10 if drawn < 900 else drawn - 880


class _Play:
    def __init__(self, setting: Setting, seed: int) -> None:
        self._setting, self._seed = setting, seed
        self._cluster = Cluster(setting.topics, seed)
        self._world = world = self._cluster._world
        world.handler_ms, world.reach, world.on_error = (
            self._handler_ms,
            self._reach,
            self._on_error,
        )
        world.brokers.hold_heartbeats = True
        self._indexes: dict[int, int] = {}
        self._happenings: list[Happening] = []
        self._armed: list[Event] = []
        self._at_work: set[SimulatedProcess] = set()  # Those with a record since a fault was armed.
        self._call_ended = Signal(world.threads)
        self._restarts = self._began_ms = self._under_way = 0
        self._ending = False

    def played(self, steps: Callable[["_Play"], None]) -> PlayedHistory:
        usual = random.getstate()
        random.seed(self._seed)
        try:
            with self._cluster as cluster:
                self._service = built(self._setting.build)
                error = self._error_of(steps)
                outcome = None if error else outcome_of(self._service, cluster)
        finally:
            random.setstate(usual)
        recording, indexes = self._world.recording, self._indexes
        passed_over = {indexes[each] for each in recording.passed_over if each in indexes}
        return PlayedHistory(
            outcome, error, recording.trace, indexes, self._happenings, self._began_ms, passed_over
        )

    def history(self, history: History) -> None:
        self._begin(history.processes)
        for step in history.steps:
            if isinstance(step, Send):
                self._send(step.record)
            elif isinstance(step, Wait):
                self._drain() if step.ms is None else self._cluster.advance(step.ms / 1_000)
            elif step.moment:
                self._armed.append(step)
                self._at_work.clear()
            else:
                self._befall(step)

    def one_by_one(self, records: Sequence[int]) -> None:
        self._world.tells_messages_apart = True
        self._begin(1)
        for record in records:
            self._send(record)
            self._call_ended.wait(_LONGEST_CALL_MS)

    def _error_of(self, steps: Callable[["_Play"], None]) -> Exception | None:
        try:
            steps(self)
            self._drain()
            self._cluster.advance(_AFTERWARDS)
            self._armed.clear()
            self._ending = True
            for process in self._world.running():
                process.stop()
            while self._world.running():
                self._world.threads.sleep(50)
        except Exception as error:
            return error
        return None

    def _begin(self, processes: int) -> None:
        for _ in range(processes):
            self._cluster.start(self._service.main)
        self._drain()
        self._began_ms = self._world.clock.now

    def _drain(self) -> None:
        while True:
            while self._under_way:
                self._world.threads.sleep(250)
            if self._world.drain(unless=lambda: bool(self._under_way)):
                return

    def _send(self, index: int) -> None:
        topic, key, value, headers = self._setting.records[index]
        self._indexes[len(self._world.recording.trace.sent.key)] = index
        partition = index % self._setting.topics[topic] if key is None else None
        self._cluster.send(topic, value, key, headers, partition)

    def _handler_ms(self, record: object, number: int) -> int:
        return handler_ms(self._seed, self._indexes.get(number, number))

    # Events

    def _reach(self, moment: Moment, process: SimulatedProcess) -> None:
        if moment == "handled":
            self._call_ended.set()
        if not self._armed or process.threads.frozen:
            return
        if moment == "handling":
            self._at_work.add(process)
        for event in self._armed:
            if event.moment == moment and process in self._at_work:
                self._armed.remove(event)
                self._harm(event, process)
                return

    def _befall(self, event: Event) -> None:
        running = [each for each in self._world.running() if not each.stopping]
        if event.kind == "join":
            self._tell(f"{self._cluster.start(self._service.main).name} joins")
        elif event.kind == "deploy":
            self._tell("a deploy begins")
            self._in_background(lambda: self._deploy(running))
        elif len(running) > (event.kind == "leave"):
            self._harm(event, running[-1 - event.process % len(running)])

    def _harm(self, event: Event, process: SimulatedProcess) -> None:
        sessions = [each.settings.session_timeout for each in self._world.sessions]
        seconds = max(sessions, default=0) + _PAST_THE_SESSION
        when = _WHEN[event.moment]
        if event.kind == "leave":
            self._tell(f"{process.name} is told to stop")
            process.stop()
        elif event.kind == "crash":
            self._tell(f"{process.name} crashes{when}")
            process.crash()
            self._restart(process)
        elif event.kind == "stall":
            self._tell(f"{process.name} stalls for {seconds:g} s{when}")
            process.stall(seconds)
        else:
            self._tell(f"{process.name} is cut off for {seconds:g} s{when}")
            process.cut(seconds)

    def _deploy(self, processes: Sequence[SimulatedProcess]) -> None:
        for process in processes:
            if process.running and not process.stopping:
                self._tell(f"{process.name} is told to stop")
                process.stop()
                self._start_again(process)

    def _restart(self, process: SimulatedProcess) -> None:
        if not process.stopping:
            self._in_background(lambda: self._start_again(process))

    def _start_again(self, process: SimulatedProcess) -> None:
        self._world.threads.sleep(_RESTART_MS)
        while process.running:
            self._world.threads.sleep(_RESTART_MS)
        self._tell(f"{process.name} starts again")
        self._cluster.start(self._service.main, process.name)

    def _in_background(self, function: Callable[[], None]) -> None:
        def run() -> None:
            function()
            self._under_way -= 1

        self._under_way += 1
        self._world.threads.start(run, "orchestrator", self._world.own.threads)

    def _on_error(self, process: SimulatedProcess, error: BaseException) -> None:
        """Kafka may end a process that did nothing wrong, as when it fences a stalled one."""
        self._restarts += 1
        if self._happenings and _is_kafkas(error) and self._restarts <= _MOST_RESTARTS:
            self._tell(f"{process.name} ends with {type(error).__name__}")
            if not self._ending:
                self._restart(process)
        else:
            self._world.fail(process, error)

    def _tell(self, text: str) -> None:
        calls = sum(len(each.record) for each in self._world.recording.trace.handled.values())
        self._happenings.append(Happening(self._world.clock.now, calls, text))


_WHEN: dict[Moment | None, str] = {
    None: "",
    "handling": ", with a record in hand",
    "handled": ", before it can commit",
    "committed": ", just after a commit",
}


def _is_kafkas(error: BaseException) -> bool:
    confluent = sys.modules.get("confluent_kafka")
    return isinstance(error, (KafkaError, confluent.KafkaException) if confluent else KafkaError)
