"""What happened in a run, or to a real group. Rules, metrics and reports read nothing else.

The engine writes the trace of a run, and `simulator.diagnosis.recorder` that of a real group.

`member` is always the scenario's name, which outlives a restart. `member_id` is the one that the
coordinator knows. An `epoch` is a generation under the classic protocol. Both protocols tell the
same story: a target was computed, an assignment was sent, a member holds, a member was removed.
Sets iterate in hash order: sort one before showing it.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

from simulator.trace.events import (
    NOTHING,
    AssignmentSent,
    AssignorFailed,
    Change,
    ConversionRefused,
    Diverged,
    Event,
    GenerationFormed,
    GroupConverted,
    GroupEpochRaised,
    GroupLoaded,
    Held,
    Incident,
    Inherited,
    MemberReconciled,
    MemberState,
    MemberTarget,
    Partition,
    Partitions,
    Pause,
    Paused,
    RebalanceStarted,
    Refused,
    RejoinRequested,
    Removal,
    Removed,
    Resumed,
    Settled,
    Skipped,
    Spinning,
    Started,
    Stopped,
    Subscribed,
    TargetComputed,
    TopicChanged,
    Truncated,
    Truncation,
    by_topic,
    from_topics,
    groups_by_topic,
)
from simulator.trace.observed import (
    Committed,
    HeldUp,
    Joined,
    Logged,
    Overloaded,
    Rebalanced,
    Silent,
    Stalled,
    Unseen,
)
from simulator.trace.records import (
    NO_KEY,
    Column,
    Flow,
    Handled,
    Sender,
    Sent,
    Span,
    usable_handlers,
)

__all__ = [
    "NOTHING",
    "NO_KEY",
    "AssignmentSent",
    "AssignorFailed",
    "Change",
    "Column",
    "Committed",
    "ConversionRefused",
    "Diverged",
    "Event",
    "Flow",
    "GenerationFormed",
    "GroupConverted",
    "GroupEpochRaised",
    "GroupLoaded",
    "Handled",
    "Held",
    "HeldUp",
    "Incident",
    "Inherited",
    "Joined",
    "Logged",
    "MemberReconciled",
    "MemberState",
    "MemberTarget",
    "Overloaded",
    "Partition",
    "Partitions",
    "Pause",
    "Paused",
    "RebalanceStarted",
    "Rebalanced",
    "Refused",
    "RejoinRequested",
    "Removal",
    "Removed",
    "Resumed",
    "Sender",
    "Sent",
    "Settled",
    "Silent",
    "Skipped",
    "Span",
    "Spinning",
    "Stalled",
    "Started",
    "Stopped",
    "Subscribed",
    "TargetComputed",
    "TopicChanged",
    "Trace",
    "Truncated",
    "Truncation",
    "Unseen",
    "by_topic",
    "from_topics",
    "groups_by_topic",
    "usable_handlers",
]


@dataclass(slots=True)
class Trace:
    events: list[Event] = field(default_factory=list)
    """In order of time."""
    end_ms: int = 0
    sent: Sent = field(default_factory=Sent)
    logs: dict[str, list[Column]] = field(default_factory=dict)
    """By topic and partition, the listed records in the log when the run ended."""
    first_listed: dict[str, list[int]] = field(default_factory=dict)
    """Likewise, the offset at which those begin."""
    handled: dict[str, Handled] = field(default_factory=dict)
    """By group. Every group has an entry."""
    notes: dict[str, None] = field(default_factory=dict)
    """Sentences about short cuts that the engine took."""

    def by_group(self) -> dict[str, list[Event]]:
        """Each group's events, and among them those of the brokers and of its topics."""
        groups: dict[str, list[Event]] = {group: [] for group in self.handled}
        readers = groups_by_topic(
            (e.group, e.topics) for e in self.events if type(e) is Started or type(e) is Subscribed
        )
        for event in self.events:
            concerned: Iterable[str] = groups
            if event.group is not None:
                concerned = (event.group,)
            elif type(event) is TopicChanged:
                concerned = readers[event.topic]
            elif type(event) is Truncated:
                concerned = readers[event.partition[0]]
            for group in concerned:
                groups[group].append(event)
        return groups
