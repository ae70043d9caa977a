"""kafka-python's join and sync, with a leader that knows the topics of the whole group."""

import logging
import time
from contextlib import suppress
from typing import Any

from kafka import errors
from kafka.coordinator.consumer import ConsumerCoordinator
from kafka.protocol.consumer import JoinGroupRequest, SyncGroupRequest
from kafka.protocol.consumer.metadata import ConsumerProtocolSubscription
from kafka.structs import MemberState
from kafka.util import ensure_valid_topic_name

log = logging.getLogger("assignors.consumer")

# From this version on, a static leader that restarts is told that it still leads (KIP-814).
_JOIN_VERSION = 9
_SYNC_VERSION = 5
# The broker may hold a join for the whole rebalance timeout.
_JOIN_GRACE_MS = 5_000


class InformedLeader(ConsumerCoordinator):
    """Leads as Java's client does.

    kafka-python's leader assigns before it has heard of topics that only others read. And after a
    static restart it takes itself for a follower, so that nobody notices new partitions. It also
    raises on another member's garbled subscription or illegal topic name, in every round.
    """

    config: dict[str, Any]

    async def _do_join_and_sync_async(self) -> Any:
        if self.coordinator_unknown():
            raise errors.CoordinatorNotAvailableError(self.coordinator_id)
        with self._lock:
            self.state = MemberState.REBALANCING
        joined = await self._send_join()
        plan: Any = await self._lead(joined) if joined.leader == joined.member_id else {}
        request = SyncGroupRequest(
            generation_id=joined.generation_id,
            member_id=joined.member_id,
            protocol_name=joined.protocol_name,
            assignments=list(plan.items()),
            max_version=_SYNC_VERSION,
            **self._identity(),
        )
        sent_at = time.monotonic()
        reply = await self._manager.send(request, node_id=self.coordinator_id)
        return self._process_sync_group_response(reply, sent_at)

    def _identity(self) -> dict[str, Any]:
        return {
            "group_id": self.group_id,
            "group_instance_id": self.group_instance_id,
            "protocol_type": self.protocol_type(),
        }

    async def _send_join(self) -> Any:
        rebalance_ms = self.config["max_poll_interval_ms"]
        request = JoinGroupRequest(
            session_timeout_ms=self.config["session_timeout_ms"],
            rebalance_timeout_ms=rebalance_ms,
            member_id=self._generation.member_id,
            protocols=self.group_protocols(),
            max_version=_JOIN_VERSION,
            **self._identity(),
        )
        patience_ms = max(self.config["request_timeout_ms"], rebalance_ms + _JOIN_GRACE_MS)
        sent_at = time.monotonic()
        reply = await self._manager.send(
            request, node_id=self.coordinator_id, request_timeout_ms=patience_ms
        )
        return self._process_join_group_response(reply, sent_at)

    async def _lead(self, joined: Any) -> Any:
        for member in joined.members:
            member.metadata = _subscription_of(member)
        topics = set().union(*(member.metadata.topics for member in joined.members))
        await self._watch(set(filter(_is_legal, topics)))
        self._is_leader = True
        self._assignment_snapshot = self._metadata_snapshot
        self._cluster.request_update()  # If what we know is stale, another round follows.
        if joined.skip_assignment:
            return {}
        return self._assignors[joined.protocol_name].assign(self._cluster, joined.members)

    async def _watch(self, topics: set[str]) -> None:
        cluster = self._cluster
        self._subscription.group_subscribe(topics)
        cluster.set_topics(self._subscription.group_subscription())
        if not topics <= cluster.topics(exclude_internal_topics=False):
            # On failure the plan leaves those topics out, and a later refresh starts another round.
            await self._refresh_metadata()
        self._metadata_snapshot = self._build_metadata_snapshot(self._subscription, cluster)

    async def _refresh_metadata(self) -> None:
        """Wait for the answer to a new request: one in flight asks about the old topics.

        kafka-python's loop must send it. That loop ends for good if anybody else's request fails.
        """
        if self._cluster.metadata_refresh_in_progress:
            with suppress(errors.KafkaError):
                await self._cluster.refresh_metadata()
        with suppress(errors.KafkaError):
            patience = self.config["request_timeout_ms"]
            await self._manager.wait_for(self._cluster.request_update(), patience)


def _subscription_of(member: Any) -> ConsumerProtocolSubscription:
    """A member whose subscription cannot be read subscribes to nothing."""
    try:
        subscription: ConsumerProtocolSubscription
        subscription = ConsumerProtocolSubscription.decode(member.metadata)
    except Exception as error:
        log.warning("Member %r gets nothing: unreadable subscription (%r)", member.member_id, error)
        return ConsumerProtocolSubscription(version=0, topics=[], user_data=None)
    subscription.topics = subscription.topics or []
    return subscription


def _is_legal(topic: str) -> bool:
    try:
        ensure_valid_topic_name(topic)
    except (TypeError, ValueError):
        return False
    return True
