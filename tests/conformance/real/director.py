"""Plays a scenario on a real cluster, and knows when the machine has spoilt its timing."""

import math
import time
from bisect import bisect_right
from functools import partial

from kafka.errors import KafkaConnectionError

from simulator.scenario import resolved
from tests.conformance.real import proxy, script
from tests.conformance.real.group import RealGroup
from tests.conformance.real.member import is_classic
from tests.conformance.real.producers import Producers
from tests.conformance.real.run import RealRun
from tests.conformance.recording import Recording, Seen

MARGIN = 1.5
"""Seconds by which anything may be late. A scenario keeps its races wider apart than this."""
TIMED_MARGIN = 0.4
"""The same, in a run whose times are compared."""
SLOWDOWNS = (1, 1.5, 2, 3, 4)
"""Each repeat runs slower, timeouts and margin included."""
WAIT_TIMEOUT = 90
START_UP = 300
TICK = 0.03


class Slipped(Exception):
    """The run no longer follows the scenario's times, so it says nothing about the simulator."""


class Stuck(Exception):
    """The real side never reached a state that the scenario relies on."""


def play(scenario, cluster, jvm, *, ordered=True):
    """Record a real run. Whether to repeat it is settled here, before anything is compared.

    Unless `ordered`, nothing is held back or waited for, and a repeat runs at the same speed.
    """
    slips = []
    # The broker's own timers cannot be slowed.
    fixed = scenario.cluster.initial_rebalance_delay_ms or cluster.size > 1 or not ordered
    for slowdown in SLOWDOWNS:
        cluster.restore()
        with RealRun(cluster, 1 if fixed else slowdown) as run:
            try:
                return Director(scenario, run, jvm, ordered).play()._replace(slips=slips)
            except Slipped as slip:
                slips.append(str(slip))
    raise Slipped(f"{scenario.name}: this machine is too busy: {'; '.join(slips)}")


class Director:
    def __init__(self, scenario, run, jvm, ordered):
        self._acts = script.acts(scenario)
        self._scenario = scenario
        self._run = run
        self._jvm = jvm
        self._ordered = ordered
        self._starts = []
        self._judged = {}
        self._standstills_judged = len(proxy.standstills)
        self._metadata_due = -math.inf
        self._groups = {
            name: RealGroup(name, scenario, run, ordered=ordered) for name in scenario.groups
        }
        for topic in scenario.topics.values():
            run.create(topic)
        self._producers = Producers(scenario, run)
        for group in scenario.groups.values():
            if group.lag:
                self._producers.write_backlog(group.lag)
        time.sleep(0.75)  # The coordinator hears of a topic a moment after the broker does.

    def play(self):
        seconds = 0
        for act in self._acts:
            self._prepare(act)
            self._starts.append((began := time.time()) - 0.002)  # Java rounds its times down.
            self._play_act(act, began)
            self._wait_for_rest()
            seconds += time.time() - began
        seen = {
            name: [Seen(*self._place(at), *rest) for at, *rest in group.seen()]
            for name, group in self._groups.items()
        }
        sent = [(n, topic, self._place(at)[1]) for n, topic, at in self._producers.accepted()]
        return Recording(seen, sent, seconds)

    def _place(self, at):
        """The act in which something happened, and the scenario's time."""
        act = max(bisect_right(self._starts, at) - 1, 0)
        since_ms = max(at - self._starts[act], 0) * 1000 / self._run.slowdown
        return act, self._acts[act][0][0].at_ms + round(since_ms)

    def _prepare(self, act):
        for join in (cue for instant in act for cue in instant if isinstance(cue, resolved.Join)):
            # Freezing a member takes its whole process.
            alone = join.member.settings.client != "java" or script.stalls(self._scenario, join)
            self._groups[join.group].prepare(join.member, None if alone else self._jvm())
        waiting = [member.process for member in self._members()]
        self._wait("members to connect", lambda: all(p.ready or p.ended for p in waiting))

    def _play_act(self, act, began):
        began_ms = act[0][0].at_ms
        for cues in act:
            due = began + (cues[0].at_ms - began_ms) * self._run.slowdown / 1000
            while (left := due - time.time()) > 0:
                time.sleep(min(left, 0.25))
                self._judge_timing()
            if not self._ordered:
                for cue in cues:
                    self._play(cue)
            else:
                if due > began and not all(isinstance(cue, script.Send) for cue in cues):
                    self._wait("the last cue's effects", self._has_caught_up)
                self._play_in_order(cues)
            if self._ordered and cues is act[0] and all(type(c) is resolved.Join for c in cues):
                began = time.time()  # A client's first request can be slow, and delays nobody.
            elif len(act) > 1:
                self._allow(f"the cue at {cues[0].at_ms} ms", time.time() - due)

    def _has_caught_up(self):
        """No rebalance is advancing, and work on a backlog has begun."""
        planned = self._scenario.groups
        return all(
            group.is_still() and (not planned[name].lag or group.is_working())
            for name, group in self._groups.items()
        )

    def _play_in_order(self, cues):
        """Cues take effect in order, and no classic member rejoins before all have."""
        for group in self._groups.values():
            group.holding_joins = len(cues) > 1
        newcomers = []
        for cue in cues:
            member = self._play(cue)
            match cue:
                case resolved.Join():
                    self._wait("a first request", partial(_has_begun, member))
                    # A dynamic member needs a second request, so it gets in after the static ones.
                    if cue.member.instance_id:
                        self._let_in(self._groups[cue.group], member)
                    else:
                        newcomers.append((self._groups[cue.group], member))
                case resolved.Leave():
                    self._wait(f"{cue.member} to stop", lambda m=member: m.process.ended)
                case resolved.SlowPoll():
                    self._wait(f"{cue.member} to stop polling", partial(_is_asleep, member))
        for newcomer in newcomers:
            self._let_in(*newcomer)
        for group in self._groups.values():
            group.holding_joins = False

    def _let_in(self, group, member):
        def listed():
            member.wire.knocking = False
            return member.process.ended or group.lists(member)

        if is_classic(member.planned.settings):
            self._wait(f"the broker to list {member.name}", listed)

    def _play(self, cue):
        """Returns the member that it concerns, if any."""
        run = self._run
        match cue:
            case resolved.Join():
                return self._groups[cue.group].start_next()
            case resolved.MemberEvent():
                return self._play_on_member(cue, self._groups[cue.group])
            case script.Recover(fault=fault):
                group = self._groups[fault.group]
                group.member(fault.member).recover(fault)
                group.note(fault.member, "recovers", fault=type(fault).__name__)
            case script.Send():
                self._producers.send(cue.producer, cue.record)
            case resolved.CreateTopic():
                run.create(cue.topic)
            case resolved.GrowTopic():
                run.grow(cue.topic, cue.partitions)
            case resolved.DeleteTopic():
                run.delete(cue.topic)
            case script.HoldBackFollowers():
                run.cluster.hold_back_all_but(cue.broker)
            case resolved.CrashBroker():
                run.cluster.crash(cue.broker)
            case resolved.StartBroker():
                run.cluster.start(cue.broker)
        if isinstance(cue, resolved.CreateTopic | resolved.GrowTopic | resolved.DeleteTopic):
            ages_ms = [each.planned.settings.metadata_max_age_ms for each in self._members()]
            age_ms = max((ms for ms in ages_ms if ms < script.REST_MS), default=0)
            self._metadata_due = time.time() + run.slowed(age_ms) / 1000 + MARGIN
        return None

    def _play_on_member(self, cue, group):
        member = group.member(cue.member)
        match cue:
            case resolved.Leave():
                member.leave()
            case resolved.Crash():
                member.crash()
            case resolved.Subscribe():
                member.subscribe(self._run.real_names(cue.topics))
            case _:
                member.suffer(cue)
                group.note(cue.member, "suffers", fault=type(cue).__name__)
        return member

    def _wait_for_rest(self):
        """Producers and brokers first: only what members say after that counts."""
        run = self._run
        self._wait("the producers", self._producers.is_at_rest)
        brokers_rest = partial(run.cluster.is_at_rest, run.admin, list(run.sizes))
        self._wait("the brokers", brokers_rest, every=0.5, timeout=START_UP)
        if run.cluster.size > 1:
            run.meet_brokers_again()
        for name, group in self._groups.items():
            # The second look shows that no member still had in hand what the first saw committed.
            for _ in range(2 if run.fed else 1):
                why = partial(group.why_restless, max(time.time(), self._metadata_due))
                self._wait(f"{name} to rest", lambda why=why: not why(), every=0.15, explain=why)

    def _wait(self, what, condition, every=TICK, timeout=WAIT_TIMEOUT, explain=str):
        deadline = time.time() + timeout
        while not _holds(condition):
            if time.time() > deadline:
                seen = [entry for group in self._groups.values() for entry in group.seen()[-12:]]
                lately = "\n".join(map(str, seen))
                raise Stuck(f"waited {timeout} s for {what}: {explain()}\n{lately}")
            time.sleep(every)
            self._judge_timing()
        self._judge_timing()

    def _judge_timing(self):
        """Only the machine's delays count here, never what a client or the broker decided."""
        for since, seconds in proxy.standstills[self._standstills_judged :]:
            self._standstills_judged += 1
            if since + seconds > self._began():
                self._allow("the proxy", seconds)
        for member in self._members():
            if member.proxy.failure:
                raise member.proxy.failure
            events, first = member.process.events, self._judged.get(member, 0)
            self._judged[member] = last = len(events)
            delays = [
                (e.at - e.detail, e.detail, "waiting for a processor")
                for e in events[first:last]
                if e.kind == "starved"
            ]
            while member.wire.slow_beats:
                delays.append((*member.wire.slow_beats.pop(), "a heartbeat's reply"))
            excused_until = max(member.thawed_at, self._run.cluster.thawed_at, self._began())
            for since, seconds, what in delays:
                if since > excused_until:
                    self._allow(f"for {member.name}, {what}", seconds)

    def _began(self):
        return self._starts[0] if self._starts else math.inf

    def _allow(self, what, seconds):
        if seconds > (MARGIN * self._run.slowdown if self._ordered else TIMED_MARGIN):
            raise Slipped(f"{what} was {seconds:.1f} s late")

    def _members(self):
        return [member for group in self._groups.values() for member in group.members]


def _has_begun(member):
    wire = member.wire
    joined = wire.knocking or wire.member_id or (wire.rebalancing and member.planned.instance_id)
    return joined or member.process.ended


def _is_asleep(member):
    """A Python client that is inside a rebalance stops polling only after it."""
    asleep = any(event.at > member.slept_at for event in member.process.of_kind("asleep"))
    return asleep or member.wire.rebalancing or member.process.ended


def _holds(condition):
    try:
        return condition()
    except KafkaConnectionError:  # The admin client has asked a broker that is down.
        return False
