"""What the clients of both group protocols share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from typing import Any

from kafka.structs import OffsetAndMetadata, TopicPartition

from assignors.network.messages import CommitOffsets, FetchOffsets, Request
from assignors.protocol.client import NO_GENERATION
from simulator import trace
from simulator.engine.member.application import SimulatedApplication
from simulator.engine.member.context import Context
from simulator.engine.messages import NO_MEMBER_ID, CommitsMade
from simulator.engine.network import Link
from simulator.scenario import resolved
from simulator.trace import Partition

FUTILE_REJOINS = 3
"""A member that has ended up in the same generation this often would go on for ever."""


class ProtocolClient(ABC):
    """One process's side of a group protocol. It reaches its coordinator only through `link`."""

    def __init__(
        self,
        spec: resolved.ScenarioMember,
        context: Context,
        application: SimulatedApplication,
        link: Link,
    ) -> None:
        self.member_id = NO_MEMBER_ID
        self.epoch = NO_GENERATION
        """Its generation, or its member epoch."""
        self.topics = spec.topics
        self.blocks_reading = False
        """While this is set, `poll()` returns no records."""
        self.joining = False
        """The application is inside `poll()` until the rebalance ends, if it has no records."""
        self.after_rebalance: Callable[[], None] | None = None
        """To be called once, when `joining` ends with an assignment."""
        self.needs_next_poll = False
        """It has put something off until then, and no timer will remind it."""
        self.link = link
        self._spec = spec
        self._context = context
        self._clock = context.clock
        self._application = application
        self._model = application.model
        application.membership = link.listener = self

    @abstractmethod
    def poll(self) -> None:
        """Do what the client does inside `poll()`, the commit that is due included."""

    @abstractmethod
    def commit(self, offsets: Mapping[Partition, int]) -> bool:
        """Commit in no time at all, and say whether that worked."""

    def commits_will_succeed(self) -> bool:
        """Whether they do until the next `poll()` or `on_disturbance()`."""
        if self.joining or self.epoch == NO_GENERATION or not self.link.reaches_coordinator:
            return False
        return not self.link.alerted or self.commit({})

    def note_commits(self, offsets: Mapping[Partition, int], last_at_ms: int) -> None:
        self.link.exchange(CommitsMade(self.member_id, offsets, last_at_ms))

    def on_disturbance(self) -> None:
        if self._application.worker:
            self._application.worker.interrupt()

    def committed(self, partitions: Collection[Partition]) -> Mapping[Partition, int]:
        found = self.link.exchange(FetchOffsets([TopicPartition(*each) for each in partitions]))
        return {(topic, number): at.offset for (topic, number), at in found.items() if at}

    @abstractmethod
    def subscribe(self, topics: tuple[str, ...]) -> None:
        """The application has changed its subscription."""

    def on_reply(self, request: Request, outcome: Any) -> None:
        """The answer to a request that was given to `link.send`. Only classic clients send any."""
        raise RuntimeError("every request of the consumer protocol is answered at once")

    @abstractmethod
    def on_heartbeat_due(self) -> None:
        """Really send a heartbeat. Also called when the link or the coordinator is back."""

    @abstractmethod
    def on_poll_timeout(self) -> None:
        """The application has not polled for `max_poll_interval`."""

    def on_session_timeout(self) -> None:  # noqa: B027
        """It has not heard from its coordinator for a whole session."""

    def on_thaw(self) -> None:  # noqa: B027
        """The process was frozen, and runs again."""

    def hand_over(self) -> bool:
        """Begin a shutdown that takes time, and ends the process. False if it has none such."""
        return False

    @abstractmethod
    def leave(self) -> None:
        """Tell the coordinator of a clean shutdown."""

    def close(self) -> None:
        """The process has ended."""
        self.link.close()

    def _commit_now(self, offsets: Mapping[Partition, int]) -> Exception | None:
        request = CommitOffsets(self.epoch, self.member_id, with_metadata(offsets), {})
        outcome = self.link.exchange(request)
        return outcome if isinstance(outcome, Exception) else None

    def _commits_automatically(self) -> bool:
        settings = self._spec.settings
        return settings.delivery == "at-least-once" and settings.commit_interval_ms > 0

    def _note_rejoin(self, reason: str) -> None:
        """Tell the trace that the member is not content with what it holds."""
        context = self._context
        context.emit(trace.RejoinRequested(self._clock.now, context.group, self._spec.name, reason))

    def _note_refusal(self, error: str) -> None:
        context = self._context
        context.emit(trace.Refused(self._clock.now, context.group, self._spec.name, error))

    def _note_poll_timeout(self) -> None:
        self._note_rejoin("it did not poll in time")
        self._application.report_pause()
        if self._application.away:
            self._context.divergence.disturb()
        else:
            self._context.divergence.count_poll_timeout(self._spec.name)


def with_metadata(offsets: Mapping[Partition, int]) -> dict[TopicPartition, OffsetAndMetadata]:
    return {TopicPartition(*each): OffsetAndMetadata(at, "", -1) for each, at in offsets.items()}
