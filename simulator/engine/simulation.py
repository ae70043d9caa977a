"""Plays a scenario's events, and returns the trace."""

from typing import assert_never

from simulator import trace
from simulator.engine.choices import Choices
from simulator.engine.clock import Clock
from simulator.engine.cluster import ClusterState
from simulator.engine.divergence import Halted
from simulator.engine.group import SimulatedGroup
from simulator.engine.interfaces import Host
from simulator.engine.records.flows import start_flows
from simulator.engine.records.producer import PartitioningProducer
from simulator.scenario import resolved as planned
from simulator.scenario.durations import format_duration


def simulate(scenario: planned.Scenario, host: Host, choices: Choices) -> trace.Trace:
    """Run until the last event is past, every group is quiet and all that can be read is read."""
    choices.clock = clock = Clock()
    written = trace.Trace(handled={name: trace.Handled() for name in scenario.groups})
    cluster = ClusterState(scenario, clock, written)
    groups = {
        name: SimulatedGroup(name, scenario.cluster, cluster, clock, choices, host, written)
        for name in scenario.groups
    }
    start_flows(scenario, cluster, written)
    for name, group in groups.items():
        group.offsets.update(written.handled[name].first_offsets)
        clock.at(0, group.start, scenario.groups[name])
    director = _Director(clock, cluster, groups, written)
    for event in scenario.events:
        clock.at(event.at_ms, director.play, event)
    producers = [
        PartitioningProducer(spec, host.partitioner(spec), cluster, clock, choices, written)
        for spec in scenario.producers.values()
        if not spec.partition_rates
    ]

    while True:
        try:
            clock.run()
            break
        except Halted as halted:
            groups[halted.why.group].halt(halted.why)

    written.end_ms = max(scenario.until_ms, _last_activity_ms(written))
    for producer in producers:
        producer.close()
    for topic, logs in cluster.logs.items():
        written.logs[topic] = [log.records for log in logs]
        written.first_listed[topic] = [log.first_listed for log in logs]
    return written


def _last_activity_ms(written: trace.Trace) -> int:
    """Not the clock's time: timers that were cancelled have moved it on."""
    times = [max(written.sent.at_ms, default=0)]
    if written.events:
        times.append(written.events[-1].at_ms)
    for handled in written.handled.values():
        times.append(max(handled.at_ms, default=0))
        times += (int(span.end_ms) for spans in handled.spans.values() for span in spans)
    return max(times)


class _Director:
    def __init__(
        self,
        clock: Clock,
        cluster: ClusterState,
        groups: dict[str, SimulatedGroup],
        written: trace.Trace,
    ) -> None:
        self._clock = clock
        self._cluster = cluster
        self._groups = groups
        self._trace = written

    def play(self, event: planned.Event) -> None:
        if isinstance(event, planned.Join | planned.MemberEvent | planned.Failover):
            group = self._groups[event.group]
            if not group.halted:
                group.divergence.disturb()
                self._play_in_group(event, group)
            return
        for group in self._groups.values():
            group.divergence.disturb()
        cluster = self._cluster
        match event:
            case planned.CreateTopic(topic=topic):
                self._note("create", f"{topic.name} is created with {topic.partitions} partitions")
                cluster.create(topic)
            case planned.GrowTopic():
                self._note("grow", f"{event.topic} grows to {event.partitions} partitions")
                cluster.grow(event.topic, event.partitions)
            case planned.DeleteTopic():
                self._note("delete", f"{event.topic} is deleted")
                cluster.delete(event.topic)
            case planned.CrashBroker():
                self._note("crash_broker", f"broker {event.broker} crashes")
                cluster.crash_broker(event.broker)
            case planned.StartBroker():
                self._note("start_broker", f"broker {event.broker} returns")
                cluster.start_broker(event.broker)
            case _:
                assert_never(event)

    def _play_in_group(
        self, event: planned.Join | planned.MemberEvent | planned.Failover, group: SimulatedGroup
    ) -> None:
        if isinstance(event, planned.Failover):
            text = f"the coordinator fails over, which takes {format_duration(event.for_ms)}"
            self._note("failover", text, group.name)
            group.fail_over(event.for_ms)
        elif isinstance(event, planned.Join):
            name = event.member.name
            self._note("join", f"{name} starts", group.name, name)
            group.join(event.member)
        # A member that a fatal error has ended has no process left to act on.
        elif member := group.running(event.member):

            def note(kind: str, what: str) -> None:
                self._note(kind, f"{event.member} {what}", group.name, event.member)

            match event:
                case planned.Leave():
                    note("leave", "shuts down")
                    member.shut_down()
                case planned.Crash():
                    note("crash", "crashes")
                    member.crash()
                case planned.Stall():
                    note("stall", f"stalls for {format_duration(event.for_ms)}")
                    member.faults.inject("stall", event.for_ms)
                case planned.SlowPoll():
                    note("slow_poll", f"stops polling for {format_duration(event.for_ms)}")
                    member.faults.inject("slow poll", event.for_ms)
                case planned.Cut():
                    note("cut", f"loses its coordinator for {format_duration(event.for_ms)}")
                    member.faults.inject("cut", event.for_ms)
                case planned.Subscribe():
                    note("subscribe", f"subscribes to {', '.join(event.topics) or 'nothing'}")
                    member.subscribe(event.topics)

    def _note(
        self, kind: str, text: str, group: str | None = None, member: str | None = None
    ) -> None:
        self._trace.events.append(trace.Incident(self._clock.now, group, member, kind, text))
