"""Handle, then commit. The other guarantees say how they differ from this."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

from assignors.delivery.commit_metadata import Progress
from assignors.delivery.errors import DatabaseBusyError
from assignors.delivery.lane import Action, Lane, Turn, Verdict
from assignors.delivery.outbox import Outbox
from assignors.delivery.owned_partitions import OwnedPartitions
from assignors.delivery.partition import Cause, Partition
from assignors.delivery.policy import Policy
from assignors.delivery.records import RecordFormat
from assignors.delivery.retry import Retry
from assignors.delivery.scheduler import Scheduler
from assignors.membership.commits import Commit
from assignors.membership.member import Member

COMMIT_INTERVAL = 1.0
_WHILE_THE_DATABASE_IS_BUSY = Retry(backoff=0.01, max_backoff=1.0)


class Parts(NamedTuple):
    member: Member
    owned: OwnedPartitions
    scheduler: Scheduler
    format: RecordFormat
    report: Callable[[BaseException], None]
    """Has the application raise an error."""
    chance: Callable[[], float]


class AtLeastOnce:
    commits_ahead = False
    commits_in_background = True
    """Whether all progress is the handlers', and so may be committed at any time."""
    commits_exactly = False
    """Whether a commit that leaves finished records out would break the guarantee."""
    commits_automatically = True
    outbox: Outbox | None = None
    default_commit_interval = COMMIT_INTERVAL

    def __init__(self, policy: Policy, parts: Parts) -> None:
        self.commit_interval = policy.commit_interval or self.default_commit_interval
        self._policy, self._parts = policy, parts

    # What may begin

    @property
    def is_open(self) -> bool:
        return True

    def allowance(self, lane: Lane) -> int:
        """How many of a lane's leading records may begin."""
        return len(lane.records)

    def hold(self, lane: Lane) -> None:
        """None may, yet. The guarantee offers the lane to the scheduler again."""

    # What becomes of a call

    def collect_outputs(self, turn: Turn, done: int) -> None:
        """The records of `turn` before `done` are about to count as done."""

    def judge(self, turn: Turn, error: Exception, *, at_fault: bool) -> Verdict:
        """`at_fault`: the error is a record's. A failing database condemns none."""
        if isinstance(error, DatabaseBusyError):
            return Verdict(Action.WAIT, error, retry=_WHILE_THE_DATABASE_IS_BUSY)
        attempt, several = 1 if turn.done else turn.attempt, len(turn.current_unit()) > 1
        is_final = turn.rejection is not None and turn.rejection.is_final
        retry = None if is_final else self._policy.retry_for(error)
        spent = turn.is_part_of_split and several  # As a whole batch.
        if retry and retry.outage:
            return Verdict(Action.WAIT, error, attempt, retry)
        if retry and (retry.attempts is None or (attempt < retry.attempts and not spent)):
            return Verdict(Action.RETRY, error, attempt, retry)
        if not (self._policy.dead_letter and at_fault):
            return Verdict(Action.RAISE, error, attempt)
        return Verdict(Action.SPLIT if several else Action.DEAD_LETTER, error, attempt, retry)

    # Commits

    @property
    def may_commit(self) -> bool:
        return True

    @property
    def has_unsettled_outputs(self) -> bool:
        """Whether a commit is needed even if no offset has changed."""
        return False

    def commit_wanted_at(self) -> float:
        """When it needs a commit, whatever the interval."""
        return math.inf

    def prepare_commit(self, now: float) -> None:
        """Called before each automatic commit, while none is in flight."""

    def progress(self, partition: Partition) -> Progress | None:
        """What a commit may say is done."""
        return partition.buffer.progress()

    def commits_stored(self, partition: Partition) -> bool:
        """Whether what the application has stored is committed instead."""
        return False

    def send(self, commit: Commit, to_broker: Callable[[Commit], None]) -> None:
        to_broker(commit)

    def committed(self, progress: Mapping[Partition, Progress]) -> None:
        """The broker holds this now."""

    # The rest

    def follow(self, partition: Partition, cause: Cause, now: float) -> None:
        """A partition's state has changed."""

    def step(self, now: float) -> None:
        """Called whenever there may be news from a broker."""

    def discard_uncommitted(self, now: float) -> None:
        """Some of what is done will never be committed."""

    def end(self, now: float) -> None:
        """No more records are delivered under it. What is left may be committed by another."""
