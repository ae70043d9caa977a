"""At-least-once with `output=`: a record is committed only when its outputs are acknowledged."""

import logging
from collections.abc import Callable, Collection, Mapping

from kafka.structs import TopicPartition

from assignors.delivery.commit_metadata import Progress
from assignors.delivery.guarantees.at_least_once import AtLeastOnce, Parts
from assignors.delivery.lane import Turn
from assignors.delivery.outbox import End, Outbox, Write, Written
from assignors.delivery.outputs import FailedOutput, Output
from assignors.delivery.partition import Cause, Partition
from assignors.delivery.policy import Policy
from assignors.delivery.records import Activity, locate
from assignors.membership.commits import Commit

log = logging.getLogger("assignors.consumer")


class NotCommittedError(Exception):
    """A commit was called off, as some of the outputs that it covers are not written."""


class AtLeastOnceWithOutput(AtLeastOnce):
    outbox: Outbox

    def __init__(self, policy: Policy, parts: Parts) -> None:
        super().__init__(policy, parts)
        self.outbox = Outbox()
        self._commit: Commit | None = None
        """It waits for the outputs before it."""
        self._has_new_outputs = False

    @property
    def is_open(self) -> bool:
        return not self.outbox.is_full

    @property
    def has_unsettled_outputs(self) -> bool:
        return self._has_new_outputs

    def collect_outputs(self, turn: Turn, done: int) -> None:
        for outputs in turn.outputs:
            if output := outputs.take(turn.records, done, self._parts.format):
                self._has_new_outputs = True
                self.outbox.add([output])

    def send(self, commit: Commit, to_broker: Callable[[Commit], None]) -> None:
        def on_flushed(written: Written) -> None:
            if self._commit is commit:
                self._commit = None
                to_broker(commit)

        if not (self._has_new_outputs or self.outbox.is_busy):
            to_broker(commit)
            return
        self._commit, self._has_new_outputs = commit, False
        self.outbox.flush([], on_flushed)

    def committed(self, progress: Mapping[Partition, Progress]) -> None:
        for partition, done in progress.items():
            partition.buffer.forget_committed_outputs(done)

    def send_now(self, output: Output, then: Callable[[Exception | None], None]) -> None:
        """For effectively-once, whose database may commit only when `then` is told of no error."""

        def on_flushed(written: Written) -> None:
            own = (each.error for each in written.failures if each.output is output)
            then(written.error or next(own, None))

        self.outbox.flush([output], on_flushed)

    def on_written(self, write: Write, written: Written, now: float) -> None:
        self.outbox.finish(write)
        # Under effectively-once, the call that sent them is waiting for its failures.
        if written.failures and not self._policy.processed:
            self._on_failed_outputs(written.failures, now)
        if written.error:
            self._on_error(write, written.error, now)
        elif write.end is not End.NONE and not written.failures:
            self._on_success(write, now)
        for waiter in write.waiters:
            waiter(written)

    def follow(self, partition: Partition, cause: Cause, now: float) -> None:
        if cause is Cause.LOST:
            self._call_off_commit()

    def discard_uncommitted(self, now: float) -> None:
        self._call_off_commit()

    def end(self, now: float) -> None:
        if self._commit or self._has_new_outputs or self.outbox.is_busy:
            self._go_back(now)

    def _on_success(self, write: Write, now: float) -> None:
        """Everything that was sent before `write` is acknowledged."""

    def _on_error(self, write: Write, error: Exception, now: float) -> None:
        self._parts.report(error)
        self._go_back(now)

    def _on_failed_outputs(self, failures: list[FailedOutput], now: float) -> None:
        """Their records are read again, and then meet their failure or another attempt."""
        for failure in {each.positions[0]: each for each in failures}.values():
            self._blame(failure)
        self._go_back(now, {position[:2] for each in failures for position in each.positions})

    def _go_back(self, now: float, only: Collection[tuple[str, int]] | None = None) -> None:
        self._call_off_commit()
        self._parts.owned.go_back_to_checkpoints(now, only)

    def _call_off_commit(self) -> None:
        if commit := self._commit:
            self._commit = None
            commit.fail(NotCommittedError())

    def _blame(self, failure: FailedOutput) -> None:
        parts, positions, error = self._parts, failure.positions, failure.error
        log.warning("Record at %s: its output failed (%s)", positions[0], type(error).__name__)
        if failure.output.is_dead_letter or not parts.scheduler.accepting:
            self._raise(failure)
            return
        for topic, number, offset in positions:
            if partition := parts.owned.get(TopicPartition(topic, number)):
                partition.buffer.single_out(offset, error if len(positions) == 1 else None)

    def _raise(self, failure: FailedOutput) -> None:
        output, _, error = failure
        doing = "sending the dead letter of" if output.is_dead_letter else Activity.SENDING.value
        locate(error, failure.positions[0], doing)
        self._parts.report(error)
