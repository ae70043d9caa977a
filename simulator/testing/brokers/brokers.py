"""Answers a member's requests."""

from collections.abc import Callable, Sequence
from random import Random

from kafka import errors
from kafka.structs import TopicPartition

from assignors.network import messages
from assignors.network.settings import MemberSettings
from simulator.engine.choices import Choices
from simulator.engine.clock import Clock
from simulator.engine.messages import Connection
from simulator.testing.brokers.group import Answer, BrokerGroup
from simulator.testing.brokers.log import PartitionLog
from simulator.testing.brokers.topics import ADDRESS, Topics
from simulator.testing.brokers.transactions import Transactions
from simulator.testing.recording import Recording


class SimulatedBrokers:
    def __init__(self, clock: Clock, seed: int, chance: Random, recording: Recording) -> None:
        self.topics = Topics(chance, recording)
        self.groups: dict[str, BrokerGroup] = {}
        self.hold_heartbeats = False
        self.transactions = Transactions(clock, self.group)
        self._clock, self._choices, self._recording = clock, Choices(seed), recording

    def group(self, name: str) -> BrokerGroup:
        if name not in self.groups:
            self.groups[name] = BrokerGroup(
                name, self._clock, self._choices, self.topics, self._recording
            )
            self.groups[name].holds_heartbeats = self.hold_heartbeats
        return self.groups[name]

    def receive(
        self,
        sender: Connection,
        settings: MemberSettings,
        request: messages.Request,
        answer: Answer,
    ) -> None:
        """`answer` is given the outcome, now or later."""
        if isinstance(request, messages.FetchMetadata):
            answer(self.topics.metadata(sender, request))
        elif isinstance(request, messages.FindCoordinator):
            answer(ADDRESS)
        elif isinstance(request, messages.FindEpochEnds):
            answer(self._of_each(request.partitions, lambda log: log.epoch_end(request.epoch)))
        elif isinstance(request, messages.ListOffsets):
            if request.which == messages.EARLIEST:
                answer(self._of_each(request.partitions, lambda log: log.start))
            else:
                committed = settings.read_committed
                answer(self._of_each(request.partitions, lambda log: log.end(committed)))
        else:
            self.group(settings.group_id or "").receive(sender, request, answer)

    def _of_each(
        self, partitions: Sequence[TopicPartition], offset: Callable[[PartitionLog], int]
    ) -> dict[TopicPartition, int | Exception]:
        found = {each: self.topics.find(each) for each in partitions}
        return {
            each: offset(log) if log else errors.UnknownTopicOrPartitionError(each)
            for each, log in found.items()
        }
