"""Plays a scenario on a real cluster, and knows when the machine has spoilt its timing."""

import math
import tempfile
import time
from functools import partial
from multiprocessing.connection import wait
from pathlib import Path
from typing import NamedTuple

from kafka.errors import KafkaConnectionError

from simulator.scenario import resolved
from tests.conformance.real import reports, script
from tests.conformance.real.application import Role
from tests.conformance.real.effects import Effects
from tests.conformance.real.group import RealGroup
from tests.conformance.real.producers import Producers
from tests.conformance.real.stage import Stage

MARGIN = 1.5
"""Seconds by which anything may be late. A scenario keeps its races wider apart than this."""
STRETCHES = (1, 1.5, 2, 3, 4)
"""Each repeat runs slower, timeouts and margin included."""
PATIENCE = 90
START_UP = 300
TICK = 0.05


class Slipped(Exception):
    """The run no longer follows the scenario's times, so it says nothing about the simulator."""


class Stuck(Exception):
    """The real side never reached a state that the scenario relies on."""


class Recording(NamedTuple):
    logs: dict[str, list]
    """By group: (member name, report)."""
    accepted: dict[int, str]
    prefix: str
    seconds: float
    """From the first cue until all was at rest."""
    slips: tuple[str, ...] = ()
    """Why earlier attempts were abandoned."""


def play(scenario, cluster):
    """Record a real run. Whether to repeat it is settled here, before anything is compared."""
    slips = []
    for stretch in STRETCHES:
        cluster.restore()
        with Stage(cluster) as stage:
            try:
                return Director(scenario, stage, stretch).play()._replace(slips=tuple(slips))
            except Slipped as slip:
                slips.append(str(slip))
    raise Slipped(f"{scenario.name}: this machine is too busy: {'; '.join(slips)}")


class Director:
    def __init__(self, scenario, stage, stretch):
        self._acts = script.acts(scenario)
        self._scenario = scenario
        self._stage = stage
        # The broker's own timers cannot be stretched.
        fixed = scenario.cluster.initial_rebalance_delay_ms or stage.cluster.size > 1
        self._stretch = 1 if fixed else stretch
        folder = Path(stage.enter_context(tempfile.TemporaryDirectory()))
        self._groups = {
            name: RealGroup(stage.prefix + name, stage, Effects(folder / f"{name}.sqlite"))
            for name in scenario.groups
        }
        stage.callback(lambda: [process.close() for _, process in self._processes()])
        for topic in scenario.topics.values():
            stage.create(topic)
        self._producers = Producers(scenario, stage)
        for group in scenario.groups.values():
            if group.lag:
                self._producers.write_backlog(group.lag)

    def play(self):
        seconds = 0
        for act in self._acts:
            self._prepare(act)
            began = time.monotonic()
            self._play_act(act)
            self._wait_for_rest()
            seconds += time.monotonic() - began
        logs = {
            name: group.log + [(None, reports.Handled(n)) for n in group.effects.serials()]
            for name, group in self._groups.items()
        }
        return Recording(logs, self._producers.accepted(), self._stage.prefix, seconds)

    def _prepare(self, act):
        bootstrap = self._stage.cluster.bootstrap
        for cue in (cue for instant in act for cue in instant if isinstance(cue, resolved.Join)):
            group = self._groups[cue.group]
            group.prepare(Role(cue.member, bootstrap, group.id, self._stretch, group.effects))
        self._wait("members to connect", lambda: all(p.ready for _, p in self._processes()))

    def _play_act(self, act):
        began, began_ms = time.monotonic(), act[0][0].at_ms
        for cues in act:
            due = began + (cues[0].at_ms - began_ms) * self._stretch / 1000
            self._wait("a cue's time", lambda due=due: time.monotonic() >= due)
            if due > began and not all(isinstance(cue, script.Send) for cue in cues):
                self._wait("the last cue's effects", self._has_caught_up)
            self._play_instant(cues)
            if len(act) > 1:
                self._allow(f"the cue at {cues[0].at_ms} ms", time.monotonic() - due)

    def _has_caught_up(self):
        """No round is advancing, and work on a backlog has begun."""
        planned = self._scenario.groups
        return all(
            group.is_still() and (group.is_working() or not planned[name].lag)
            for name, group in self._groups.items()
        )

    def _allow(self, what, seconds):
        if seconds > MARGIN * self._stretch:
            raise Slipped(f"{what} was {seconds:.1f} s late")

    def _play_instant(self, cues):
        """Cues take effect in order, and no member reacts to one before all have."""
        for group in self._groups.values():
            group.holding_joins = len(cues) > 1
        newcomers = []
        for cue in cues:
            if not isinstance(cue, resolved.Join):
                self._play(cue)
                continue
            group = self._groups[cue.group]
            process = group.start_next()
            self._wait(
                "a first join", lambda p=process: p.knocking or p.in_round or p.member_id or p.ended
            )
            # A dynamic member needs a second request, so it gets in after the static ones.
            if cue.member.instance_id:
                self._seat(group, process)
            else:
                newcomers.append((group, process))
        for newcomer in newcomers:
            self._seat(*newcomer)
        for group in self._groups.values():
            group.holding_joins = False

    def _seat(self, group, process):
        def seated():
            process.admit()
            return process.ended or group.lists(process)

        self._wait(f"the broker to list {process.member.name}", seated)

    def _play(self, cue):
        stage = self._stage
        match cue:
            case resolved.MemberEvent():
                self._play_on_member(cue, self._groups[cue.group].process_for(cue))
            case script.Recover(fault=fault):
                _recover(self._groups[fault.group].process_for(fault), fault)
            case script.Send():
                self._producers.send(cue.producer, cue.record)
            case resolved.CreateTopic():
                stage.create(cue.topic)
            case resolved.GrowTopic():
                stage.grow(cue.topic, cue.partitions)
            case resolved.DeleteTopic():
                stage.delete(cue.topic)
            case script.HoldBackFollowers():
                stage.cluster.hold_back_all_but(cue.broker)
            case resolved.CrashBroker():
                stage.cluster.crash(cue.broker)
            case resolved.StartBroker():
                stage.cluster.start(cue.broker)

    def _play_on_member(self, cue, process):
        match cue:
            case resolved.Leave():
                process.leave()
            case resolved.Crash():
                process.kill()
            case resolved.Subscribe():
                process.subscribe(self._stage.real_names(cue.topics))
            case resolved.Stall():
                process.freeze()
            case resolved.SlowPoll():
                process.tell("sleep")
            case resolved.Cut():
                process.tell("cut")
        if isinstance(cue, resolved.Leave | resolved.Crash):
            self._wait(f"{cue.member} to stop", lambda: process.ended)
        elif not isinstance(cue, resolved.Subscribe):
            process.faults.add(cue)

    def _wait_for_rest(self):
        """Producers and brokers first: only what members say after that counts."""
        stage = self._stage
        self._wait("the producers", self._producers.is_at_rest)
        brokers_rest = partial(stage.cluster.is_at_rest, stage.admin, list(stage.sizes))
        self._wait("the brokers", brokers_rest, every=0.5, patience=START_UP)
        if stage.cluster.size > 1:
            stage.meet_brokers_again()
        for name, group in self._groups.items():
            # The second look shows that no member still had in hand what the first saw committed.
            for _ in range(2 if stage.fed else 1):
                since = time.monotonic()
                self._wait(f"{name} to rest", lambda g=group, t=since: g.is_at_rest(t), 0.2)

    def _wait(self, what, condition, every=0.0, patience=PATIENCE):
        """Keep hearing reports and admitting joins until `condition` holds."""
        deadline = time.monotonic() + patience
        while not _holds(condition):
            if time.monotonic() > deadline:
                lately = "\n".join(group.latest_news() for group in self._groups.values())
                raise Stuck(f"waited {patience} s for {what}\n{lately}\n{self._stage.latest_news}")
            again_at = time.monotonic() + every
            self._listen()
            while time.monotonic() < again_at:
                self._listen()

    def _listen(self):
        timeout = TICK
        while ready := wait([p.pipe for _, p in self._processes() if not p.ended], timeout):
            timeout = 0
            for group, process in self._processes():
                for at, report in process.read() if process.pipe in ready else ():
                    group.hear(process, at, report)
                    if isinstance(report, reports.Delayed):
                        self._judge(process, report)
                    elif process.ended and process.thawed_at == math.inf:
                        raise Slipped(f"{process.member.name} was killed from outside while frozen")
        for group in self._groups.values():
            group.admit_joins()

    def _judge(self, process, delay):
        if delay.since > max(process.thawed_at, self._stage.cluster.thawed_at):
            self._allow(f"for {process.member.name}, {delay.what}", delay.seconds)

    def _processes(self):
        return [(group, p) for group in self._groups.values() for p in group.processes]


def _holds(condition):
    try:
        return condition()
    except KafkaConnectionError:  # The admin client has asked a broker that is down.
        return False


def _recover(process, fault):
    process.faults.discard(fault)
    if isinstance(fault, resolved.Stall):
        process.thaw()
    else:
        process.tell("wake" if isinstance(fault, resolved.SlowPoll) else "reconnect")
