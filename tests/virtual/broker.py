"""A cluster of one topic and one classic group, in virtual time.

It is written from the protocol's rules, and shares nothing with the member or the simulator.
"""

import uuid
from itertools import count

from kafka import errors
from kafka.structs import TopicPartition

from assignors.network import messages

TOPIC = "t"
ADDRESS = ("broker", 1)


class Registration:
    def __init__(self, instance_id, now):
        self.instance_id, self.heard_at = instance_id, now
        self.protocols, self.assignment = {}, b""
        self.waiting = None


class FakeCluster:
    """What assignors use of kafka-python's `ClusterMetadata`."""

    def __init__(self, partitions):
        self._partitions = partitions

    def partitions_for_topic(self, topic):
        return set(range(self._partitions)) if topic == TOPIC else None

    def brokers(self):
        return []


class FakeBroker:
    def __init__(self, partitions, session_timeout, rebalance_timeout, on_commit):
        self.logs = [[] for _ in range(partitions)]
        self.offsets = {}
        self.members = {}
        self.state, self.generation, self.leader, self.protocol = "empty", 0, "", ""
        self.removals, self.expired = 0, set()
        self._session, self._rebalance_timeout = session_timeout, rebalance_timeout
        self._on_commit = on_commit
        self._ids, self._issued = count(), set()
        self._phase_began = 0.0

    def handle(self, request, instance_id, answer, now):
        """`answer` is called with the outcome, now or later."""
        handler = getattr(self, f"_{type(request).__name__}")
        try:
            outcome = handler(request, instance_id, answer, now)
        except errors.KafkaError as error:
            outcome = error
        if outcome is not NotImplemented:
            answer(outcome)

    def tick(self, now):
        late = (
            self.state in ("preparing", "completing")
            and now > self._phase_began + self._rebalance_timeout
        )
        for member_id, member in list(self.members.items()):
            if not member.waiting and (late or now > member.heard_at + self._session):
                self.removals += 1
                if not late:
                    self.expired.add(member_id)
                self._remove(member_id, now)

    def _member(self, request, instance_id, now):
        if any(
            m.instance_id == instance_id and i != request.member_id
            for i, m in self.members.items()
            if instance_id
        ):
            raise errors.FencedInstanceIdError
        if request.member_id not in self.members:
            raise errors.UnknownMemberIdError
        if getattr(request, "generation", self.generation) != self.generation:
            raise errors.IllegalGenerationError
        self.members[request.member_id].heard_at = now
        return self.members[request.member_id]

    def _rebalance(self, now):
        if self.state == "completing":
            self._answer_waiting(lambda *_: errors.RebalanceInProgressError(), now)
        if self.state != "preparing":
            self.state, self._phase_began = "preparing", now

    def _end_join_if_all_are_here(self, now):
        if self.state == "preparing" and all(m.waiting for m in self.members.values()):
            self.generation += 1
            self.state, self._phase_began = "completing" if self.members else "empty", now
            if self.members:
                self.leader = self.leader if self.leader in self.members else min(self.members)
                self.protocol = next(iter(self.members[self.leader].protocols))
                self._answer_waiting(lambda member_id, _: self._joined(member_id), now)

    def _answer_waiting(self, outcome_for, now):
        for member_id, member in self.members.items():
            if answer := member.waiting:
                member.waiting, member.heard_at = None, now
                answer(outcome_for(member_id, member))

    def _joined(self, member_id):
        listed = [(i, m.instance_id, m.protocols[self.protocol]) for i, m in self.members.items()]
        leads = member_id == self.leader
        return messages.Joined(
            self.generation,
            member_id,
            self.leader,
            self.protocol,
            listed * leads,
            leads and self.state == "stable",
        )

    def _remove(self, member_id, now):
        if answer := self.members.pop(member_id).waiting:
            answer(errors.UnknownMemberIdError())
        self._rebalance(now)
        self._end_join_if_all_are_here(now)

    def _Join(self, request, instance_id, answer, now):
        member_id = request.member_id
        replaced = not member_id and next(
            (i for i, m in self.members.items() if instance_id and m.instance_id == instance_id),
            None,
        )
        if not member_id:
            member_id = f"m{next(self._ids):04}"
            self._issued.add(member_id)
            if not instance_id:
                raise errors.MemberIdRequiredError(member_id)
        if member_id in self._issued:
            self._issued.remove(member_id)
            member = self.members.pop(replaced, None) or Registration(instance_id, now)
            if member.waiting:
                member.waiting(errors.FencedInstanceIdError())
            self.members[member_id], member.waiting, member.heard_at = member, None, now
            self.leader = member_id if replaced == self.leader else self.leader
            quiet = replaced and self.state == "stable"
        else:
            member = self._member(request, instance_id, now)
            follower_of_stable = self.state == "stable" and member_id != self.leader
            quiet = member.protocols == request.protocols and (
                follower_of_stable or self.state == "completing"
            )
        member.protocols = request.protocols
        if quiet:
            return self._joined(member_id)
        self._rebalance(now)
        member.waiting = answer
        self._end_join_if_all_are_here(now)
        return NotImplemented

    def _Sync(self, request, instance_id, answer, now):
        member = self._member(request, instance_id, now)
        if self.state == "preparing":
            raise errors.RebalanceInProgressError
        if self.state == "stable":
            return member.assignment
        member.waiting = answer
        if request.member_id == self.leader:
            for member_id, each in self.members.items():
                each.assignment = request.assignments.get(member_id, b"")
            self.state = "stable"
            self._answer_waiting(lambda _, each: each.assignment, now)
        return NotImplemented

    def _Heartbeat(self, request, instance_id, answer, now):
        self._member(request, instance_id, now)
        if self.state == "preparing":
            raise errors.RebalanceInProgressError

    def _Leave(self, request, instance_id, answer, now):
        self._member(request, instance_id, now)
        self._remove(request.member_id, now)

    def _CommitOffsets(self, request, instance_id, answer, now):
        self._member(request, instance_id, now)
        if self.state == "completing":
            raise errors.RebalanceInProgressError
        self.offsets.update(request.offsets)
        self._on_commit(request.offsets)
        return messages.Committed({})

    def _FindCoordinator(self, *_):
        return ADDRESS

    def _DescribeGroup(self, *_):
        if self.state != "stable":
            return messages.Described("", {})
        return messages.Described(
            self.protocol,
            {m.instance_id: m.protocols[self.protocol] for m in self.members.values()},
            [m.assignment for m in self.members.values()],
        )

    def _FetchOffsets(self, request, *_):
        return {partition: self.offsets.get(partition) for partition in request.partitions}

    def _ListOffsets(self, request, *_):
        latest = request.which == messages.LATEST
        return {each: self.end(each.partition) * latest for each in request.partitions}

    def _FetchMetadata(self, request, *_):
        size = len(self.logs)
        topic = messages.Topic(uuid.UUID(int=1), [1] * size, [0] * size, [[1]] * size)
        return messages.Snapshot({1: ADDRESS}, {}, {TOPIC: topic}, lambda: FakeCluster(size))

    def end(self, number):
        return self.logs[number][-1].offset + 1 if self.logs[number] else 0

    @property
    def partitions(self):
        return [TopicPartition(TOPIC, number) for number in range(len(self.logs))]
