"""kafka-python's coordinator, with its rebalances run beside `poll()` instead of inside it.

The requests, heartbeats and assignor calls stay kafka-python's. What changes is when they happen:

    polling thread   commit, give up -> ...deliver what is kept... -> commit, give up, take over
    I/O thread                          join, sync, heartbeats on

Only the polling thread changes the assignment, so it never changes under a batch of records.
"""

import inspect
import logging
import math
import time
from collections.abc import Iterator, Set
from contextlib import contextmanager, suppress
from typing import Any

from kafka import errors
from kafka.coordinator.assignors.abstract import RebalanceProtocol
from kafka.coordinator.base import Generation
from kafka.future import Future
from kafka.protocol.consumer import HeartbeatRequest, OffsetResetStrategy
from kafka.protocol.consumer.metadata import ConsumerProtocolAssignment
from kafka.structs import MemberState, TopicPartition

from assignors.internals.leader import InformedLeader

log = logging.getLogger("assignors.consumer")

# How often a waiting poll() looks for the end of a round or a heartbeat's answer, in seconds.
_TICK = 0.02
# Members hear of a round only by heartbeat, and partitions that are to move wait for the last of
# them. Rounds come in bursts (a hand-over takes two, a deploy many), so after one we listen hard.
_ALERT_SECONDS = 30
_ALERT_HEARTBEAT_MS = 200
_STILL_A_MEMBER = (errors.NoError, errors.RebalanceInProgressError)
_NO_LONGER_A_MEMBER = (errors.IllegalGenerationError, errors.UnknownMemberIdError)
_JOIN_AGAIN = (
    errors.IllegalGenerationError,
    errors.MemberIdRequiredError,
    errors.RebalanceInProgressError,
    errors.UnknownMemberIdError,
)


class MendedCoordinator(InformedLeader):
    """Takes over a coordinator that is already built, so its own state starts on the class."""

    config: dict[str, Any]
    # Whether positions mark what a handler has finished, and so may always be committed.
    positions_are_handled = False
    # The join and sync in flight, or ended but not yet acted on. Yields an assignment, or None.
    _round: Future | None = None
    # A round that the member has walked away from sees this change, and does not join again.
    _round_number = 0
    # The broker cannot have expired this member before then.
    _session_ends = -math.inf
    _alert_until = -math.inf
    # A refusal of a request sent before then is old news, and would undo the join that followed.
    _reset_at = -math.inf
    _listener_error: Exception | None = None
    # Partitions that started at their end, and whose next owner would start further on.
    unanchored: frozenset[TopicPartition] = frozenset()

    @property
    def in_round(self) -> bool:
        return self._round is not None

    def in_session(self) -> bool:
        """Whether the group can be assumed not to have given this member's partitions away."""
        return time.monotonic() < self._session_ends

    # The polling thread

    def poll(self, timeout_ms: float | None = None) -> bool:
        """Move the membership along, and say whether records may be delivered."""
        if not self._group_managed():
            self._session_ends = math.inf
            return bool(super().poll(timeout_ms))
        self._invoke_completed_offset_commit_callbacks()
        with self._raising_listener_errors():
            if self._round is not None and self._round.is_done:
                self._finish_round()
            if self._round is None:
                if self._generation.is_lost():
                    self._give_up(self._held())
                if self.coordinator_unknown() and not self.ensure_coordinator_ready(timeout_ms):
                    return False
                if self.need_rejoin():
                    self._begin_round()
                elif not self.positions_are_handled:  # Or else `run` does the committing.
                    self._maybe_auto_commit_offsets_async()
            else:
                self._subscription.mark_pending_revocation(self._unsubscribed())
        self.poll_heartbeat()
        if self.in_session():
            return True
        time.sleep(_TICK if timeout_ms is None else min(_TICK, timeout_ms / 1000))
        return False

    def time_to_next_poll(self) -> float:
        awaiting_heartbeat = self.heartbeat.last_send > self.heartbeat.last_receive
        if (self.in_round or self.rejoin_needed or awaiting_heartbeat) and self._group_managed():
            return _TICK
        if self.positions_are_handled:
            return float(self.time_to_next_heartbeat())
        return float(super().time_to_next_poll())

    def _begin_round(self) -> None:
        if self._subscription.subscribed_pattern:
            self._net.run(self._refresh_metadata)
        if self._eager():
            if not (held := self._held()):
                self._tell("on_partitions_revoked", held)
            self._give_up(held, commit=self._commits())
        else:
            self._give_up(self._unsubscribed(), commit=self._commits())
            # Later, this request would wait behind the join on the coordinator's connection.
            if self.refresh_committed_offsets_if_needed(self.config["request_timeout_ms"]):
                self._subscription.reset_missing_positions()
        self._is_leader = False
        self._subscription.reset_group_subscription()
        self._joined_subscription = set(self._subscription.subscription)
        self.rejoin_needed = True
        self._disable_heartbeat()
        self._maybe_start_heartbeat_loop()
        self._round = self._manager.call_soon(self._join, self._round_number)
        self._manager.call_soon(self._confirm_session, self._round)

    def _finish_round(self) -> None:
        ended, self._round = self._round, None
        assert ended is not None
        if ended.exception is not None:
            raise ended.exception
        generation = self._generation
        if ended.value is None or generation.is_lost():
            return
        try:
            self._take_assignment(generation, ended.value)
        except BaseException:
            self.request_rejoin()  # Or the group would count on a change that was never made.
            raise

    def _take_assignment(self, generation: Generation, assignment: bytes) -> None:
        given = set(ConsumerProtocolAssignment.decode(assignment).partitions())
        if revoked := (self._held() - given) | self._unsubscribed():
            self._give_up(revoked, commit=self._commits())
            self.request_rejoin()
        kept = self._held()
        self._net.run(
            self._on_join_complete_async,
            generation.generation_id,
            generation.member_id,
            generation.protocol,
            assignment,
        )
        if (added := self._held() - kept) or self._eager():
            self._tell("on_partitions_assigned", added)

    def _give_up(self, partitions: Set[TopicPartition], *, commit: bool = False) -> None:
        """Commit and tell the listener while `partitions` are still ours, and then drop them."""
        if commit:
            self.commit_positions()
        if not partitions:
            return
        lost = self._generation.is_lost()
        self._tell("on_partitions_lost" if lost else "on_partitions_revoked", partitions)
        self._net.run(self._drop, partitions)

    def commit_positions(self, timeout_ms: float | None = None) -> bool:
        """Commit every position, and log instead of raising if the group refuses."""
        if self._group_managed() and self._generation.is_lost():
            return False
        positions = self._subscription.all_consumed_offsets()
        # kafka-python would retry a commit to a deleted topic until its time ran out.
        deleted = self._cluster._topics - self._cluster.topics(exclude_internal_topics=False)
        try:
            kept = {each: at for each, at in positions.items() if each.topic not in deleted}
            self.commit_offsets_sync(kept, timeout_ms)
        except errors.FencedInstanceIdError:
            self._async_commit_fenced = True  # The next poll raises it.
        except errors.KafkaError as error:
            log.warning("Group %s could not commit its positions: %r", self.group_id, error)
        else:
            return True
        return False

    def commit_offsets_sync(self, offsets: Any, timeout_ms: float | None = None) -> Any:
        if timeout_ms is None and self.in_round:
            timeout_ms = self.config["max_poll_interval_ms"] + self.config["request_timeout_ms"]
        return super().commit_offsets_sync(offsets, timeout_ms)

    def refresh_committed_offsets_if_needed(self, timeout_ms: float | None = None) -> bool:
        if self.in_round:
            return False
        if not self._subscription.missing_fetch_positions():
            return True
        if not super().refresh_committed_offsets_if_needed(timeout_ms):
            return False
        if self._subscription._default_offset_reset_strategy == OffsetResetStrategy.LATEST:
            never_committed = self._subscription.missing_fetch_positions()
            with self._lock:
                self.unanchored = self.unanchored.union(never_committed)
        return True

    def hand_back(self, *, autocommit: bool = True, timeout_ms: float | None = None) -> None:
        """Get ready to leave the group: see the round out, commit, and give everything up."""
        with self._raising_listener_errors():
            deadline = time.monotonic() + (timeout_ms or 0) / 1000
            if self._round is not None:
                with suppress(Exception):
                    self._net.run(self._manager.wait_for, self._round, timeout_ms)
                self._round = None
                self._round_number += 1
            if self.positions_are_handled or (autocommit and self._commits()):
                left_ms = timeout_ms and max(0, deadline - time.monotonic()) * 1000
                self.commit_positions(left_ms)
            if self._group_managed():
                self._give_up(self._held())

    def close(  # type: ignore[override]
        self, autocommit: bool = True, timeout_ms: float | None = None
    ) -> None:
        try:
            self.hand_back(autocommit=autocommit, timeout_ms=timeout_ms)
        finally:
            super().close(autocommit=False, timeout_ms=timeout_ms)

    def _tell(self, event: str, partitions: Set[TopicPartition]) -> None:
        """Call the rebalance listener; on this thread, where it may block and commit."""
        if not (listener := self._subscription.rebalance_listener):
            return
        callback = getattr(listener, event)
        try:
            if inspect.iscoroutinefunction(callback):
                self._net.run(callback, set(partitions))
            else:
                callback(set(partitions))
        except Exception as error:
            self._listener_error = self._listener_error or error

    @contextmanager
    def _raising_listener_errors(self) -> Iterator[None]:
        """As in kafka-python, a listener's error surfaces only once the step is complete."""
        try:
            yield
        finally:
            error, self._listener_error = self._listener_error, None
            if error is not None:
                raise errors.KafkaError("User rebalance callback throws an error") from error

    def _group_managed(self) -> bool:
        auto_assigned = self._subscription.partitions_auto_assigned()
        return bool(auto_assigned and not self._auto_assign_all_partitions())

    def _eager(self) -> bool:
        return bool(self._rebalance_protocol == RebalanceProtocol.EAGER)

    def _commits(self) -> bool:
        return self.positions_are_handled or bool(self.config["enable_auto_commit"])

    def _held(self) -> set[TopicPartition]:
        return set(self._subscription.assigned_partitions())

    def _unsubscribed(self) -> set[TopicPartition]:
        topics = self._subscription.subscription
        return {partition for partition in self._held() if partition.topic not in topics}

    # The I/O thread

    async def _join(self, number: int) -> bytes | None:
        """Join and sync. None leaves the next move to the polling thread."""
        while number == self._round_number and not (self._generation.is_lost() and self._held()):
            try:
                assignment: bytes = await self._do_join_and_sync_async()
            except _JOIN_AGAIN:
                continue
            except errors.RetriableError:
                await self._net.sleep(self.config["retry_backoff_ms"] / 1000)
                return None
            return assignment if number == self._round_number and self._settle() else None
        return None

    async def _confirm_session(self, joining: Future) -> None:
        """A join that the broker holds looks just like one that was lost, so ask meanwhile.

        The coordinator's connection waits for the join. The same broker's other one is free.
        """
        while True:
            with suppress(Exception):
                await self._manager.wait_for(joining, self.config["heartbeat_interval_ms"])
            if joining.is_done or self._heartbeat_closed:
                return
            if self._held() and (coordinator := self.coordinator_id):
                request = HeartbeatRequest(
                    group_id=self.group_id,
                    generation_id=self._generation.generation_id,
                    member_id=self._generation.member_id,
                    group_instance_id=self.group_instance_id,
                )
                broker, sent_at = int(coordinator.removeprefix("coordinator-")), time.monotonic()
                with suppress(errors.KafkaError):
                    reply = await self._manager.send(request, node_id=broker)
                    if errors.for_code(reply.error_code) in _STILL_A_MEMBER:
                        self._renew_session(sent_at)

    def _process_sync_group_response(self, response: Any, send_time: float) -> Any:
        assignment = super()._process_sync_group_response(response, send_time)
        self._alert_until = time.monotonic() + _ALERT_SECONDS
        self._renew_session(send_time)
        return assignment

    def _settle(self) -> bool:
        """Resume heartbeats at once: the next poll may be further off than the session's end."""
        with self._lock:
            if self._generation.is_lost():
                return False
            self.rejoin_needed = False
            self.state = MemberState.STABLE
            self._enable_heartbeat()
            return True

    def _drop(self, partitions: Set[TopicPartition]) -> None:
        with self._subscription._lock:
            for partition in partitions:
                self._subscription.assignment.pop(partition, None)
        # An answer left over from a poll that timed out would be stale if they came back.
        self._offset_fetch_futures.clear()

    def group_protocols(self) -> list[tuple[str, Any]]:
        """Name the topics that the round began with: one dropped since has not been committed."""
        topics = self._joined_subscription
        return [(name, assignor.metadata(topics)) for name, assignor in self._assignors.items()]

    async def _send_offset_commit_request(self, offsets: Any) -> None:
        """The broker takes no commit from a member that is joining, so see the round out."""
        if (joining := self._round) is not None and offsets.keys() <= self._held():
            with suppress(Exception):
                await joining
        await super()._send_offset_commit_request(offsets)
        with self._lock:
            self.unanchored = self.unanchored.difference(offsets)

    async def _invoke_rebalance_listener_async(self, method_name: str, arg: Any) -> None:
        """`_tell` does this instead."""

    def _handle_heartbeat_response(self, response: Any, send_time: float) -> None:
        error = errors.for_code(response.error_code)
        if send_time < self._reset_at:
            raise errors.IllegalGenerationError(self.group_id)
        if error in _STILL_A_MEMBER:
            self._renew_session(send_time)
        elif error is errors.FencedInstanceIdError:
            self._async_commit_fenced = True  # The next poll raises it.
            self.reset_generation()
        super()._handle_heartbeat_response(response, send_time)

    def _handle_offset_commit_response(self, offsets: Any, send_time: float, response: Any) -> None:
        if send_time < self._reset_at:
            for code in (code for _, partitions in response.topics for _, code in partitions):
                if (error := errors.for_code(code)) in _NO_LONGER_A_MEMBER:
                    raise errors.CommitFailedError(error())
        super()._handle_offset_commit_response(offsets, send_time, response)

    def _renew_session(self, heard_at: float) -> None:
        if not self._generation.is_lost():
            self._session_ends = heard_at + self.config["session_timeout_ms"] / 1000
        interval = self.config["heartbeat_interval_ms"]
        if heard_at < self._alert_until:
            interval = min(interval, _ALERT_HEARTBEAT_MS)
        self.heartbeat.config["heartbeat_interval_ms"] = interval

    def reset_generation(self, member_id: str = "") -> None:
        self._session_ends, self._reset_at = -math.inf, time.monotonic()
        super().reset_generation(member_id)
