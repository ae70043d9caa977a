"""Plays one history, as an orchestrator that restarts whatever dies would."""

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from kafka.errors import KafkaError

from simulator import trace
from simulator.testing.cluster import Cluster
from simulator.testing.cluster_state import Moment
from simulator.testing.isolation import seeded_random
from simulator.testing.process import SimulatedProcess
from simulator.testing.services.history import Event, History, Send, Wait
from simulator.testing.services.service import Input, Service, built, outcome_of
from simulator.testing.virtual.threads import Wakeup

_RESTART_MS = 1_000
_SECONDS_PAST_THE_SESSION = 15.0
_LONGEST_CALL_MS = 5_000
"""In the calm run, a record that no call has ended with by then is taken to be passed over."""
_SECONDS_AFTER_DRAINING = 2.0
"""For work that goes on behind the consumer's back."""
_MOST_RESTARTS = 20


class ServiceUnderTest(NamedTuple):
    build: Callable[[], Service]
    topics: Mapping[str, int]
    records: Sequence[Input]


class StoryLine(NamedTuple):
    at_ms: int
    position: int
    """How many calls had ended, which orders it among those of its millisecond."""
    text: str


class PlayedHistory(NamedTuple):
    outcome: object
    error: Exception | None
    """What ended a process, or kept the cluster from draining."""
    trace: trace.Trace
    indexes: Mapping[int, int]
    """From a record's number in the trace to its place in the user's list."""
    story: Sequence[StoryLine]
    began_ms: int
    passed_over: set[int]
    """The places of the records that effectively-once kept from the handler."""
    dead_letters: Mapping[int, BaseException]
    """Each one's error, by the record's place."""


def play(tested: ServiceUnderTest, history: History) -> PlayedHistory:
    return _Play(tested, history.seed).played(lambda run: run.history(history))


def play_calmly(tested: ServiceUnderTest, records: Sequence[int]) -> PlayedHistory:
    """One process is sent each record when it has finished the one before."""
    return _Play(tested, 0).played(lambda run: run.one_by_one(records))


def handler_ms(seed: int, record: int) -> int:
    """A record takes as long whichever others are sent, so that a failure outlasts shrinking."""
    drawn = hash((seed, record)) % 1_000
    if drawn < 900:
        return 1 + drawn % 10
    return 20 + drawn % 100  # One in ten is slow.


class _Play:
    def __init__(self, tested: ServiceUnderTest, seed: int) -> None:
        self._tested, self._seed = tested, seed
        self._cluster = Cluster(tested.topics, seed)
        self._state = state = self._cluster._state
        state.handler_ms = self._handler_ms
        state.on_moment = self._on_moment
        state.on_error = self._on_error
        state.brokers.hold_heartbeats = True
        self._indexes: dict[int, int] = {}
        self._story: list[StoryLine] = []
        self._armed: list[Event] = []
        self._at_work: set[SimulatedProcess] = set()  # Those with a record since a fault was armed.
        self._call_ended = Wakeup(state.threads)
        self._restarts = self._began_ms = self._background_jobs = 0
        self._ending = False

    def played(self, steps: Callable[["_Play"], None]) -> PlayedHistory:
        with seeded_random(self._seed), self._cluster as cluster:
            self._service = built(self._tested.build)
            error = self._error_of(steps)
            outcome = None if error else outcome_of(self._service, cluster)
        recording, indexes = self._state.recording, self._indexes
        passed_over = {indexes[each] for each in recording.passed_over if each in indexes}
        dead = {indexes[n]: cause for n, cause in recording.dead_letters.items() if n in indexes}
        return PlayedHistory(
            outcome, error, recording.trace, indexes, self._story, self._began_ms, passed_over, dead
        )

    def history(self, history: History) -> None:
        self._begin(history.processes)
        for step in history.steps:
            if isinstance(step, Send):
                self._send(step.record)
            elif isinstance(step, Wait):
                if step.ms is None:
                    self._drain()
                else:
                    self._state.advance(step.ms)
            elif step.moment:
                self._armed.append(step)
                self._at_work.clear()
            else:
                self._carry_out(step)

    def one_by_one(self, records: Sequence[int]) -> None:
        self._state.tells_messages_apart = True
        self._begin(1)
        for record in records:
            self._send(record)
            self._call_ended.wait(_LONGEST_CALL_MS)

    def _error_of(self, steps: Callable[["_Play"], None]) -> Exception | None:
        try:
            steps(self)
            self._drain()
            self._cluster.advance(_SECONDS_AFTER_DRAINING)
            self._armed.clear()
            self._ending = True
            for process in self._state.running():
                process.stop()
            while self._state.running():
                self._state.threads.sleep(50)
        except Exception as error:
            return error
        return None

    def _begin(self, processes: int) -> None:
        for _ in range(processes):
            self._cluster.start(self._service.main)
        self._drain()
        self._began_ms = self._state.clock.now

    def _drain(self) -> None:
        while True:
            while self._background_jobs:
                self._state.threads.sleep(250)
            if self._state.drain(unless=lambda: bool(self._background_jobs)):
                return

    def _send(self, index: int) -> None:
        topic, key, value, headers = self._tested.records[index]
        self._indexes[len(self._state.recording.trace.sent.key)] = index
        partition = index % self._tested.topics[topic] if key is None else None
        self._cluster.send(topic, value, key, headers, partition)

    def _handler_ms(self, record: object, number: int) -> int:
        return handler_ms(self._seed, self._indexes.get(number, number))

    # Events

    def _on_moment(self, moment: Moment, process: SimulatedProcess) -> None:
        if moment == "handled":
            self._call_ended.set()
        if not self._armed or process.threads.frozen:
            return
        if moment == "handling":
            self._at_work.add(process)
        for event in self._armed:
            if event.moment == moment and process in self._at_work:
                self._armed.remove(event)
                self._apply_to(event, process)
                return

    def _carry_out(self, event: Event) -> None:
        running = [each for each in self._state.running() if not each.stopping]
        if event.kind == "join":
            self._tell(f"{self._cluster.start(self._service.main).name} joins")
        elif event.kind == "deploy":
            self._tell("a deploy begins")
            self._in_background(lambda: self._deploy(running))
        else:
            needed = 2 if event.kind == "leave" else 1  # Nothing replaces one that leaves.
            if len(running) >= needed:
                newest_first = running[::-1]
                self._apply_to(event, newest_first[event.process % len(running)])

    def _apply_to(self, event: Event, process: SimulatedProcess) -> None:
        sessions = [each.settings.session_timeout for each in self._state.consumers]
        seconds = max(sessions, default=0) + _SECONDS_PAST_THE_SESSION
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
        self._state.threads.sleep(_RESTART_MS)
        while process.running:
            self._state.threads.sleep(_RESTART_MS)
        self._tell(f"{process.name} starts again")
        self._cluster.start(self._service.main, process.name)

    def _in_background(self, function: Callable[[], None]) -> None:
        def run() -> None:
            function()
            self._background_jobs -= 1

        self._background_jobs += 1
        self._state.threads.start(run, "orchestrator", self._state.test_process.threads)

    def _on_error(self, process: SimulatedProcess, error: BaseException) -> None:
        """Kafka may end a process that did nothing wrong, as when it fences a stalled one."""
        self._restarts += 1
        if self._story and _is_kafkas(error) and self._restarts <= _MOST_RESTARTS:
            self._tell(f"{process.name} ends with {type(error).__name__}")
            if not self._ending:
                self._restart(process)
        else:
            self._state.fail(process, error)

    def _tell(self, text: str) -> None:
        calls = sum(len(each.record) for each in self._state.recording.trace.handled.values())
        self._story.append(StoryLine(self._state.clock.now, calls, text))


_WHEN: dict[Moment | None, str] = {
    None: "",
    "handling": ", with a record in hand",
    "handled": ", before it can commit",
    "committed": ", just after a commit",
}


def _is_kafkas(error: BaseException) -> bool:
    confluent = sys.modules.get("confluent_kafka")  # It is optional.
    if confluent and isinstance(error, confluent.KafkaException):
        return True
    return isinstance(error, KafkaError)
