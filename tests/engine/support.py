"""Small scenarios, and ways to read their traces."""

from kafka.coordinator.assignors.abstract import AbstractPartitionAssignor, RebalanceProtocol
from kafka.protocol.consumer.metadata import (
    ConsumerProtocolAssignment,
    ConsumerProtocolSubscription,
)

import simulator
from simulator import trace


def written(members="ab", events=(), topics=None, top=None, **group):
    """One group `g`. Messages take no time and nothing waits, unless `top` says otherwise."""
    return {
        "cluster": {"network_delay": 0, "initial_rebalance_delay": "1s"},
        "topics": topics or {"t": 4},
        "groups": {"g": {"members": list(members) if type(members) is str else members, **group}},
        "events": list(events),
        **(top or {}),
    }


def play(*arguments, using=None, seed=0, partitioner=None, **settings):
    scenario = written(*arguments, **settings)
    return simulator.run(scenario, using, seed, partitioner=partitioner, optimum=False)


def events(result, kind, **fields):
    return [
        event
        for event in result.trace.events
        if isinstance(event, kind) and all(getattr(event, k) == v for k, v in fields.items())
    ]


def times(result, kind, **fields):
    return [event.at_ms for event in events(result, kind, **fields)]


def plans(result):
    return [
        {share.member: trace.by_topic(share.partitions) for share in plan.assignments}
        for plan in events(result, trace.TargetComputed)
    ]


def broken(result):
    return {violation.rule for violation in result.violations}


def hazards(result):
    return {hazard.rule for hazard in result.hazards}


def counts(result):
    return sorted(sum(map(len, held.values())) for held in result.groups["g"].final.values())


class Dealer(AbstractPartitionAssignor):
    """A correct, naive assignor that owes nothing to ours. Tests break it by overriding."""

    name = "dealer"

    def metadata(self, topics):
        return ConsumerProtocolSubscription(0, list(topics), b"")

    def on_assignment(self, assignment, generation):
        pass

    def deal(self, cluster, members):
        plan = {member.member_id: {} for member in members}
        for topic in sorted({topic for member in members for topic in member.metadata.topics}):
            readers = sorted(m.member_id for m in members if topic in m.metadata.topics)
            for number in sorted(cluster.partitions_for_topic(topic) or ()):
                plan[readers[number % len(readers)]].setdefault(topic, []).append(number)
        return plan

    def assign(self, cluster, members):
        return {
            member_id: ConsumerProtocolAssignment(0, list(share.items()), b"")
            for member_id, share in self.deal(cluster, members).items()
        }


class HastyDealer(Dealer):
    """Calls itself cooperative, and moves partitions in one round all the same."""

    def supported_protocols(self):
        return [RebalanceProtocol.COOPERATIVE]
