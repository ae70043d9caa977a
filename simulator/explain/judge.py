"""From one group's statements to its diagnosis, with notes on what its logs cannot show."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from math import inf

from simulator import trace
from simulator.common.wording import plural
from simulator.diagnosis import Diagnosis
from simulator.diagnosis.history import CAUSED_ELSEWHERE, GroupHistory
from simulator.diagnosis.rules import Evidence, diagnose
from simulator.explain.clocks import in_order
from simulator.explain.logs import Statement
from simulator.explain.merge import MergedLogs
from simulator.explain.tracker import LogTracker
from simulator.importers.snapshot import Protocol, SeenGroup, SeenMember, SeenTopic, Snapshot


def judge(
    name: str, statements: Sequence[Statement], patience_ms: float, notes: list[str]
) -> Diagnosis:
    ordered, timed = in_order(statements, notes)
    merged = MergedLogs(ordered)
    patience_ms = patience_ms if timed else inf
    tracker = LogTracker(name, merged, patience_ms)
    written = tracker.run()
    history, protocol = GroupHistory(written), tracker.roster.protocol
    members = {key: member.seen for key, member in tracker.recorder.everyone.items()}
    findings = diagnose(Evidence(name, protocol, history, members, patience_ms))
    if missing := tracker.rebalances.missing_generations:
        notes.append(f"the generations show {plural(missing, 'more rebalance')} that the logs lack")
    notes += _limits(merged, history, protocol)

    start = _start(name, protocol, history, members)
    started_at = merged.start_ms / 1_000 if timed else None
    return Diagnosis(name, findings, written, history, members, start, started_at, notes)


def _start(
    name: str, protocol: Protocol, history: GroupHistory, members: Mapping[str, SeenMember]
) -> Snapshot:
    """For a scenario. Where the logs name no topic, it has two partitions for each member."""
    topics = {each.topic: SeenTopic(each.partitions) for each in history.all(trace.TopicChanged)}
    notes = ["logs do not give partition counts: each topic has as many as they name"]
    if not topics:
        topics = {"topic": SeenTopic(2 * max(1, len(history.by_name)))}
        notes = ["the logs name no topic, so the scenario makes one up: put your own in its place"]
    notes.append("logs do not tell the strategy, the traffic or the rates: those are guesses")
    there = {
        each.name: replace(members[each.member_id], topics=frozenset(topics))
        for each in history.memberships
        if each.joined_ms is None
    }
    group = SeenGroup(name, "stable", there, sorted(topics), {}, protocol=protocol)
    return Snapshot({name: group}, topics, notes=notes)


def _limits(merged: MergedLogs, history: GroupHistory, protocol: Protocol) -> Iterator[str]:
    if history.rebalances and history.rebalances[-1].end_ms is None:
        yield "the logs end during a rebalance"
    if not merged.told:
        elsewhere = sum(each.causes == [CAUSED_ELSEWHERE] for each in history.rebalances)
        such = f", such as those that caused {plural(elsewhere, 'rebalance')}" if elsewhere else ""
        yield (
            f"members whose logs are not here are not seen{such}. The coordinator's server.log "
            "names every member that joins or leaves"
        )
        if not history.rebalances:
            yield (
                "these logs tell of no rebalance. Java, kafka-python and GroupConsumer log them at "
                "level INFO, and librdkafka with debug=cgrp"
            )
    elif protocol == "consumer" and not merged.members:
        yield (
            "under the consumer protocol the coordinator logs no client id, no reason for leaving "
            "and no delay. So a restart looks like a new member, a poll timeout like a clean "
            "leave, and a member that is slow to give up partitions is not seen. The members' own "
            "logs tell these"
        )
    elif not merged.members:
        yield "the coordinator does not log whom a rebalance waits for: the members' logs show it"
        if any(line.subject == "leave" for line in history.all(trace.Logged)):
            yield (
                "some members left without a reason, so a poll timeout looks like a clean leave. "
                "librdkafka and kafka-python send none, and brokers before 3.2 log none: look in "
                "the members' own logs"
            )
    yield (
        "logs show no lag, nor a handler that hangs for less than max.poll.interval.ms: "
        "`groupsim watch` finds those"
    )
