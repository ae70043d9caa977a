"""A member whose requests the test answers, one by one and in its own time."""

from random import Random
from uuid import UUID

from kafka.structs import OffsetAndMetadata, TopicPartition

from assignors import CooperativeStickyAssignor
from assignors.membership.commits import Commit
from assignors.membership.factory import new_member
from assignors.network import messages
from assignors.network.settings import MemberSettings
from assignors.protocol import codec

BOOTSTRAP, COORDINATOR = ("bootstrap", 1), ("coordinator", 2)
TOPIC_ID = UUID(int=1)


def partitions(*numbers):
    return frozenset(TopicPartition("t", number) for number in numbers)


def by_id(*numbers, topic_id=TOPIC_ID):
    return frozenset((topic_id, number) for number in numbers)


class Script:
    """Look-ups are answered at once, as are `Call`s and whatever `answers` has a reply for."""

    def __init__(self, protocol="classic", size=4, **settings):
        settings = MemberSettings(
            group_id="g", bootstrap_servers=[BOOTSTRAP], protocol=protocol, **settings
        )
        assignors = [CooperativeStickyAssignor] * (protocol == "classic")
        self.member = new_member(settings, assignors, Random(0).random)
        self.now, self.topic_id, self.size = 100.0, TOPIC_ID, size
        self.sent, self.waiting = [], []
        self.answers = {
            messages.AssignorCall: lambda call: call.function(),
            messages.FindCoordinator: lambda _: COORDINATOR,
            messages.FetchMetadata: lambda _: self.snapshot(),
        }
        self.member.subscribe(["t"])
        self.member.join()
        self.step()

    def snapshot(self):
        topic = messages.TopicMetadata(
            self.topic_id, [1] * self.size, [0] * self.size, [[1]] * self.size
        )
        return messages.MetadataReply({1: BOOTSTRAP, 2: COORDINATOR}, {}, {"t": topic}, None)

    def step(self):
        while requests := self.member.step(self.now):
            self.sent += requests
            for request in requests:
                if answer := self.answers.get(type(request)):
                    self.member.receive(request, answer(request), self.now)
                else:
                    self.waiting.append(request)

    def advance(self, seconds):
        """It is stepped only when it has asked to be."""
        end = self.now + seconds
        self.step()
        while (due := self.member.next_step_at(self.now)) <= end:
            self.now = due
            self.step()
        self.now = end

    def pending(self, kind):
        self.step()
        return next((each for each in self.waiting if isinstance(each, kind)), None)

    def answer(self, kind, outcome):
        request = self.pending(kind)
        self.waiting.remove(request)
        self.member.receive(request, outcome, self.now)
        self.step()
        return request

    def told(self, kind):
        """The partitions in each event of this kind."""
        return [event.partitions for event in self.member.events if isinstance(event, kind)]

    def count(self, kind, since=0):
        return sum(isinstance(each, kind) and each.sent_at >= since for each in self.sent)

    def rebalance(self, *numbers):
        """End a classic rebalance, as a follower."""
        generation = max(self.member.generation, 0) + 1
        self.answer(messages.Join, messages.Joined(generation, "me", "other", "cooperative-sticky"))
        assignment = codec.Assignment({"t": list(numbers)}, b"")
        self.answer(messages.Sync, codec.write_assignment(assignment))

    def heartbeat(self, epoch, assignment=None):
        reply = messages.ConsumerHeartbeatReply(epoch, 5.0, assignment)
        return self.answer(messages.ConsumerHeartbeat, reply)

    def commit(self, **fields):
        offsets = dict.fromkeys(partitions(0), OffsetAndMetadata(7, "", -1))
        done = []
        self.member.commit(Commit(offsets, self.now + 30, done.append, {"t": TOPIC_ID}, **fields))
        self.step()
        return done
