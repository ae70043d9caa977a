"""One group: the simulator's coordinator, and the offsets that it keeps."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, TypeAlias

from kafka import errors
from kafka.structs import OffsetAndMetadata, TopicPartition

from assignors.network import messages
from assignors.network.messages import OffsetsToCommit
from assignors.protocol.client import NO_GENERATION
from assignors.runtime.writer import GroupIdentity
from simulator import trace
from simulator.engine.choices import Choices
from simulator.engine.clock import Clock
from simulator.engine.coordinator.effects import Alert, Reply, Timer
from simulator.engine.coordinator.service import GroupCoordinator
from simulator.engine.interfaces import GroupSpec
from simulator.engine.messages import Connection, subscribed_topics
from simulator.engine.metadata import Snapshot
from simulator.hosts.broker_assignors import BROKER_ASSIGNORS
from simulator.scenario.settings import ClusterSettings
from simulator.testing.brokers.log import Transaction
from simulator.testing.brokers.topics import Topics
from simulator.testing.recording import Recording

Answer: TypeAlias = Callable[[object], None]

_LONGEST_HOLD_MS = 1_900  # No request times out so soon.
# Kafka's defaults.
_SETTINGS = ClusterSettings()
_METADATA_MAX_BYTES = 4_096
_SESSION_TIMEOUTS_MS = range(6_000, 1_800_001)


class BrokerGroup:
    def __init__(
        self,
        name: str,
        clock: Clock,
        choices: Choices,
        topics: Topics,
        recording: Recording,
    ) -> None:
        self.name = name
        self.offsets: dict[TopicPartition, OffsetAndMetadata] = {}
        self.holds_heartbeats = False
        """To save time: a heartbeat that brings no news is answered late, or when there is some.

        The member then leaves out most of the fast heartbeats that follow a rebalance.
        """
        self.metadata_max_bytes = _METADATA_MAX_BYTES
        self._clock, self._topics, self._recording = clock, topics, recording
        self._assignor = cache(lambda name: BROKER_ASSIGNORS[name]())
        self._coordinator = GroupCoordinator(
            name, _SETTINGS, choices, {}, self._assign, topics.publisher.snapshot
        )
        self.settled_members = self._coordinator.settled_members
        self._waiting: dict[messages.Request, Answer] = {}
        self._held: dict[Connection, Answer] = {}
        self._subscribed: set[str] = set()
        self._pending: dict[Transaction, None] = {}
        topics.publisher.coordinators.append(self._on_metadata)

    def receive(self, sender: Connection, request: messages.Request, answer: Answer) -> None:
        if isinstance(request, messages.CommitOffsets):
            answer(self._commit(sender, request))
        elif isinstance(request, messages.FetchOffsets):
            answer({each: self._stable_offset(each) for each in request.partitions})
        elif error := _misconfiguration(sender, request):
            answer(error)
        elif isinstance(request, messages.Join | messages.Sync):
            self._note_what_the_leader_knew(sender, request)
            self._waiting[request] = answer
            if (outcome := self._exchange(sender, request)) is not None:
                self._waiting.pop(request)(outcome)
        else:
            outcome = self._exchange(sender, request)
            has_no_news = outcome is None and isinstance(request, messages.Heartbeat)
            if has_no_news and self.holds_heartbeats:
                self._held[sender] = answer
                self._clock.after(_LONGEST_HOLD_MS, self._release, sender, answer)
            else:
                answer(outcome)

    def _release(self, sender: Connection, answer: Answer | None) -> None:
        if answer is not None and self._held.get(sender) is answer:
            self._held.pop(sender)(None)

    def _note_what_the_leader_knew(
        self, sender: Connection, request: messages.Join | messages.Sync
    ) -> None:
        if isinstance(request, messages.Join):
            self._subscribed.update(subscribed_topics(request))
        elif request.assignments:
            told = self._topics.counts_told.get(sender, {})
            sender.known = {name: told[name] for name in sorted(self._subscribed) if told.get(name)}

    def _exchange(self, sender: Connection, request: messages.Request) -> Any:
        outcome = self._coordinator.receive(self._clock.now, sender, request)
        if self._coordinator.effects:
            self._carry_out()
        return outcome

    def _carry_out(self) -> None:
        for effect in self._coordinator.take_effects():
            if isinstance(effect, Reply):
                self._waiting.pop(effect.request)(effect.outcome)
            elif isinstance(effect, Timer):
                self._clock.at(effect.at_ms, self._expire, effect)
            elif isinstance(effect, Alert):
                for sender in effect.to:
                    self._release(sender, self._held.get(sender))
            else:
                self._recording.note(effect)

    def _expire(self, timer: Timer) -> None:
        self._coordinator.expire(timer)
        self._carry_out()

    def _on_metadata(self, snapshot: Snapshot) -> None:
        self.offsets = {p: at for p, at in self.offsets.items() if p.topic in snapshot.topics}
        self._coordinator.on_metadata(self._clock.now, snapshot)
        self._carry_out()

    def _assign(
        self, name: str, epoch: int, spec: GroupSpec
    ) -> tuple[str, Mapping[str, trace.Partitions]]:
        return name, self._assignor(name).assign(spec)

    # Offsets

    def _commit(
        self, sender: Connection, request: messages.CommitOffsets
    ) -> messages.Committed | Exception:
        by_id = self._topics.commits_by_id and all(
            request.topic_ids.get(each.topic) for each in request.offsets
        )
        if request.by_topic_id and not by_id:
            return errors.IncompatibleBrokerVersion()
        if isinstance(error := self._exchange(sender, request), Exception):
            return error
        refused: dict[TopicPartition, Exception] = {}
        for each, offset in request.offsets.items():
            if by_id and request.topic_ids[each.topic] != self._topics.id_of(each.topic):
                refused[each] = errors.UnknownTopicIdError(each)
            elif self._topics.find(each) is None:
                refused[each] = errors.UnknownTopicOrPartitionError(each)
            elif len(offset.metadata or "") > self.metadata_max_bytes:
                refused[each] = errors.OffsetMetadataTooLargeError(each)
        self._store({p: at for p, at in request.offsets.items() if p not in refused})
        return messages.Committed(refused, by_id)

    def commit_in(
        self, transaction: Transaction, offsets: OffsetsToCommit, identity: GroupIdentity
    ) -> None:
        """Unlike a plain commit, this is taken in the midst of a rebalance too."""
        if identity.member_id or identity.generation != NO_GENERATION:
            request = messages.CommitOffsets(identity.generation, identity.member_id, offsets, {})
            outcome = self._exchange(Connection("", identity.instance_id), request)
            if isinstance(outcome, errors.StaleMemberEpochError):
                raise errors.IllegalGenerationError
            if not isinstance(outcome, messages.Committed | errors.RebalanceInProgressError):
                raise outcome
        for each, offset in offsets.items():
            if self._topics.find(each) is None:
                raise errors.UnknownTopicOrPartitionError(each)
            if len(offset.metadata or "") > self.metadata_max_bytes:
                raise errors.OffsetMetadataTooLargeError(each)
        transaction.offsets.setdefault(self.name, {}).update(offsets)
        self._pending[transaction] = None

    def end(self, transaction: Transaction) -> None:
        del self._pending[transaction]
        if transaction.state == "committed":
            offsets = transaction.offsets[self.name]
            self._store({p: at for p, at in offsets.items() if self._topics.find(p)})

    def _store(self, offsets: OffsetsToCommit) -> None:
        self.offsets.update(offsets)
        self._recording.committed(self.name, offsets)

    def _stable_offset(self, partition: TopicPartition) -> OffsetAndMetadata | Exception | None:
        if any(partition in each.offsets[self.name] for each in self._pending):
            return errors.UnstableOffsetCommitError(partition)
        return self.offsets.get(partition)


def _misconfiguration(sender: Connection, request: messages.Request) -> Exception | None:
    if isinstance(request, messages.Join) and sender.session_timeout_ms not in _SESSION_TIMEOUTS_MS:
        return errors.InvalidSessionTimeoutError()
    unknown = sender.remote_assignor not in (None, *BROKER_ASSIGNORS)
    if unknown and isinstance(request, messages.ConsumerHeartbeat):
        return errors.UnsupportedAssignorError()
    return None
