"""What one consumer process and its coordinator say to each other, as the proxy sees it."""

import asyncio
import math
import time
from collections import deque

from tests.conformance.real.proxy import TICK, until
from tests.conformance.real.schemas import decode_versioned

REFUSALS = {
    22: "ILLEGAL_GENERATION",
    23: "INCONSISTENT_GROUP_PROTOCOL",
    25: "UNKNOWN_MEMBER_ID",
    69: "GROUP_ID_NOT_FOUND",
    82: "FENCED_INSTANCE_ID",
    110: "FENCED_MEMBER_EPOCH",
    111: "UNRELEASED_INSTANCE_ID",
    112: "UNSUPPORTED_ASSIGNOR",
}
GRACE = 0.1
"""Seconds for which an ordered run waits for a request that the client is about to send."""
METADATA_PATIENCE = 1.3


class Observer:
    """In an ordered run it also holds back some requests of the classic protocol."""

    def __init__(self, name, group):
        self.member_id = self.topics = None
        self.assignment = frozenset()
        self.beats = deque([-math.inf] * 2, maxlen=2)
        """When the last two heartbeats were sent that brought no news."""
        self.slow_beats = []
        self.knocking = self.rebalancing = False
        self._name = name
        self._group = group
        self._epoch = None
        self._metadata_in_flight = 0
        self._described = set()
        self._joined_at = -math.inf

    def _note(self, kind, **detail):
        self._group.note(self._name, kind, **detail)

    def _step(self):
        self._group.last_step_at = time.time()

    async def before(self, exchange):
        request = exchange.request
        match exchange.api:
            case "Metadata":
                self._metadata_in_flight += 1
            case "JoinGroup":
                self._joined_at = time.time()
                self._note("joins")
                metadata = request.Protocols[0].Metadata
                self.topics = set(decode_versioned("ConsumerProtocolSubscription", metadata).Topics)
                self._group.owing_sync.discard(self)
                self._step()
                if self._group.ordered:
                    await self._let_metadata_arrive(self.topics)
                    self.knocking = bool(request.MemberId or request.GroupInstanceId)
                    await until(lambda: not self.knocking or self._group.admits())
                self.knocking, self.rebalancing = False, True
            case "SyncGroup" if self._group.ordered and request.Assignments:
                await asyncio.sleep(GRACE)
                await self._let_metadata_arrive(set())
            case "ConsumerGroupHeartbeat" if request.SubscribedTopicNames is not None:
                self.topics = set(request.SubscribedTopicNames)
        exchange.queued = self.rebalancing

    async def _let_metadata_arrive(self, topics):
        deadline = time.time() + METADATA_PATIENCE
        while self._metadata_in_flight or (topics - self._described and time.time() < deadline):
            await asyncio.sleep(TICK)

    def abandoned(self, exchange):
        if exchange.api == "Metadata":
            self._metadata_in_flight -= 1
        elif exchange.api in ("JoinGroup", "SyncGroup"):
            self.knocking = False
            self._end_rebalance()

    async def after(self, exchange):
        request, reply = exchange.request, exchange.reply
        match exchange.api:
            case "Metadata":
                self._metadata_in_flight -= 1
                self._described |= {topic.Name for topic in request.Topics or ()}
                return False
            case "FindCoordinator" | "OffsetFetch" | "LeaveGroup":
                return False
            case "Heartbeat" if request.GenerationId < 0:
                return False  # `GroupConsumer` sends these to see that its coordinator is alive.
            case "JoinGroup":
                self._on_join(request, reply)
            case "SyncGroup":
                self._on_sync(request, reply)
            case "Heartbeat":
                self._on_heartbeat(exchange, news=reply.ErrorCode)
            case "ConsumerGroupHeartbeat":
                self._on_consumer_heartbeat(exchange)
        refusal = next((REFUSALS[code] for code in _codes(reply) if code in REFUSALS), None)
        if refusal is None:
            return False
        self._step()
        late = exchange.queued or self._joined_at > exchange.sent_at
        if exchange.api == "OffsetCommit":
            # One without an id comes from a member that already knows that it is out, and under
            # KIP-848 a member heeds only its heartbeats.
            if request.MemberId and self._epoch is None:
                self._note("refused", error=refusal, request=exchange.api, late=late)
        elif not (late and exchange.api == "Heartbeat"):  # It asked for an earlier generation.
            self._note("refused", error=refusal, request=exchange.api, late=False)
        if self._group.ordered:
            await asyncio.sleep(GRACE)
        return self._group.ordered

    def _name_it(self, member_id):
        if member_id and member_id != self.member_id:
            self.member_id = member_id
            self._note("named", member_id=member_id)

    def _on_join(self, request, reply):
        self._step()
        if reply.MemberId != request.MemberId:
            self._name_it(reply.MemberId)
        if reply.ErrorCode:
            self._end_rebalance()
            return
        members = {member.MemberId: member.GroupInstanceId for member in reply.Members}
        self._note(
            "joined",
            generation=reply.GenerationId,
            protocol=reply.ProtocolName,
            leader=reply.Leader,
            members=list(members),
        )
        if members and not reply.SkipAssignment:
            self._group.expect_syncs(members)

    def _on_sync(self, request, reply):
        self._step()
        if not reply.ErrorCode:
            self.assignment = frozenset(_partitions(reply.Assignment))
            if request.Assignments:
                plain = self._group.plain
                plan = {a.MemberId: plain(_partitions(a.Assignment)) for a in request.Assignments}
                self._note("target", epoch=request.GenerationId, assignments=plan)
        self._note("synced")
        self._end_rebalance()

    def _end_rebalance(self):
        self.rebalancing = False
        self._group.owing_sync.discard(self)

    def _on_heartbeat(self, exchange, news):
        # One that is sent behind a join waits for that join's reply.
        if (seconds := exchange.answered_at - exchange.sent_at) > GRACE and not exchange.queued:
            self.slow_beats.append((exchange.sent_at, seconds))
        if not news:
            self.beats.append(exchange.sent_at)

    def _on_consumer_heartbeat(self, exchange):
        request, reply = exchange.request, exchange.reply
        self._name_it(request.MemberId)
        before, self._epoch = (self._epoch, self.assignment), reply.MemberEpoch
        if reply.Assignment:
            self.assignment = frozenset(self._group.named(reply.Assignment.TopicPartitions))
        if news := reply.ErrorCode or (self._epoch, self.assignment) != before:
            self._step()
        self._on_heartbeat(exchange, news)


def _codes(reply):
    if hasattr(reply, "ErrorCode"):
        return [reply.ErrorCode]
    return [partition.ErrorCode for topic in reply.Topics for partition in topic.Partitions]


def _partitions(data):
    topics = decode_versioned("ConsumerProtocolAssignment", data).AssignedPartitions if data else ()
    return [(topic.Topic, number) for topic in topics for number in topic.Partitions]
