"""The outputs of finished records, and the commit that covers exactly those, in one transaction.

After any doubt the transaction is aborted, and every partition goes back to what the broker holds.
"""

import logging
from collections.abc import Callable, Collection

from kafka import errors

from assignors.delivery.errors import TransactionAbortedError
from assignors.delivery.guarantees.at_least_once import Parts
from assignors.delivery.guarantees.with_output import AtLeastOnceWithOutput
from assignors.delivery.lane import Turn
from assignors.delivery.outbox import End, GroupIdentity, Write
from assignors.delivery.outputs import FailedOutput
from assignors.delivery.partition import Cause, Partition, State
from assignors.delivery.policy import Policy
from assignors.delivery.retry import Retry
from assignors.membership.commits import Commit

log = logging.getLogger("assignors.consumer")

_AFTER_AN_ABORT = Retry(backoff=0.05, max_backoff=5.0)


class ExactlyOnce(AtLeastOnceWithOutput):
    commits_exactly = True
    default_commit_interval = 0.1  # Readers of the output wait for it.

    def __init__(self, policy: Policy, parts: Parts) -> None:
        super().__init__(policy, parts)
        self._settling: Write | None = self.outbox.append(End.INIT)
        """Until this is written, an earlier transaction may be open."""
        self._transaction: Write | None = None
        """It ends with `_commit`."""
        self._void: list[Turn] = []
        """They began before an abort, so their records will be read again."""
        self._aborts_in_a_row = 0
        self._is_broken = False

    @property
    def is_open(self) -> bool:
        return self.may_commit and super().is_open

    @property
    def may_commit(self) -> bool:
        return not (self._settling or self._is_broken)

    @property
    def commits_automatically(self) -> bool:  # type: ignore[override]
        return not self._is_broken

    def collect_outputs(self, turn: Turn, done: int) -> None:
        if turn not in self._void:
            super().collect_outputs(turn, done)

    def send(self, commit: Commit, to_broker: Callable[[Commit], None]) -> None:
        self._commit, self._has_new_outputs = commit, False
        self._transaction = self.outbox.append(End.COMMIT, commit.offsets)

    def step(self, now: float) -> None:
        """A transaction commits by topic name, so it waits until the topics' ids are confirmed."""
        commit, write, member = self._commit, self._transaction, self._parts.member
        if not (commit and write and write.is_waiting):
            return
        ids = {topic: topic_id for topic, topic_id in commit.topic_ids.items() if topic_id}
        if not member.metadata.check_ids(ids, commit.read_at, now):
            return
        if any(member.metadata.id_of(topic) != topic_id for topic, topic_id in ids.items()):
            self._go_back(now)
            return
        settings = member.settings
        write.allow(GroupIdentity(settings.group_id or "", *member.identity, settings.instance_id))

    def follow(self, partition: Partition, cause: Cause, now: float) -> None:
        if cause in (Cause.LOST, Cause.TOPIC_GONE) and self._has_work_in_doubt():
            self._go_back(now)

    def discard_uncommitted(self, now: float) -> None:
        self._go_back(now)

    def end(self, now: float) -> None:
        if self._has_work_in_doubt() or self._settling:
            self._go_back(now)
            self._relocate(now)

    def _on_success(self, write: Write, now: float) -> None:
        if write is self._settling:
            self._settling = None
            if write.end is End.ABORT:
                self._relocate(now)
        elif write is self._transaction and (commit := self._commit):
            self._commit, self._transaction, self._aborts_in_a_row = None, None, 0
            commit.then(commit)

    def _on_error(self, write: Write, error: Exception, now: float) -> None:
        if write is self._settling or not isinstance(error, TransactionAbortedError):
            self._parts.report(error)
            self._go_back(now)
            self._is_broken, self._settling = True, None
            self._relocate(now)
            return
        cause = error.__cause__
        if isinstance(cause, errors.OffsetMetadataTooLargeError) and (commit := self._commit):
            self._commit = None
            commit.fail(cause)
        if not self._settling:
            log.warning("A transaction was aborted, so its records are handled again: %s", error)
            self._aborts_in_a_row += 1
            wait = _AFTER_AN_ABORT.wait(self._aborts_in_a_row, self._parts.chance())
            self._parts.scheduler.pacing.hold_until(now + wait)
        self._go_back(now)

    def _on_failed_outputs(self, failures: list[FailedOutput], now: float) -> None:
        own = [each for each in failures if not isinstance(each.error, TransactionAbortedError)]
        if not self._settling:
            super()._on_failed_outputs(own, now)

    def _go_back(self, now: float, only: Collection[tuple[str, int]] | None = None) -> None:
        """Every partition does: the transaction has outputs of them all."""
        if self._settling or self._is_broken:
            return
        scheduler = self._parts.scheduler
        self._void = [*scheduler.running]
        for turn in self._void:
            turn.halt()
        self.outbox.clear()
        self._settling = self.outbox.append(End.ABORT)
        self._transaction, self._has_new_outputs = None, False
        self._call_off_commit()

    def _relocate(self, now: float) -> None:
        owned = self._parts.owned
        for partition in owned:
            if partition.state not in (State.ASSIGNED, State.LOCATING):
                owned.place(partition, None, now)

    def _has_work_in_doubt(self) -> bool:
        return bool(self._commit or self._has_new_outputs or self._parts.scheduler.running)
