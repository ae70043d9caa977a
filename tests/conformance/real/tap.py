"""Watches a consumer's group requests, and holds some back as a slow network might.

It changes no request and no reply. This is the one module here that touches private attributes.
"""

import math
import time

from kafka import errors
from kafka.future import Future
from kafka.protocol.consumer import HeartbeatRequest, JoinGroupRequest, SyncGroupRequest
from kafka.protocol.consumer.metadata import ConsumerProtocolAssignment
from kafka.protocol.metadata import MetadataRequest

from assignors import GroupConsumer
from tests.conformance.real import reports

REFUSALS = {
    error.errno: error.message
    for error in (
        errors.UnknownMemberIdError,
        errors.IllegalGenerationError,
        errors.FencedInstanceIdError,
        errors.InconsistentGroupProtocolError,
    )
}
WORTH_REPORTING = 0.5
PULSE = 0.25


class Wakeup(Exception):
    """Ends a long poll between two rounds, like Java's `wakeup()`."""


class Tap:
    def __init__(self, consumer, report, is_busy):
        self._consumer = consumer
        self._coordinator = consumer._coordinator
        self._cluster = consumer._cluster
        self._manager = consumer._manager
        self._report = report
        self._is_busy = is_busy
        self._adopted = None
        self._described = set()
        self._unanswered = set()
        self._all_answered = Future()
        self._admission = Future()
        self._reconnection = Future().success(None)
        self._send, self._manager.send = self._manager.send, self._intercept
        self._adopt = self._coordinator._on_join_complete_async
        self._coordinator._on_join_complete_async = self._report_adoption
        self._manager.call_soon(self._watch_the_io_thread)

    def admit(self):
        self._manager.call_soon(self._admission.success, None)

    def cut(self):
        self._reconnection = Future()

    def reconnect(self):
        self._manager.call_soon(self._reconnection.success, None)

    def wake_up_when(self, wanted):
        poll = self._coordinator.poll

        def interruptible(timeout_ms=None):
            if wanted():
                raise Wakeup
            return poll(timeout_ms)

        self._coordinator.poll = interruptible

    def _intercept(self, request, node_id=None, request_timeout_ms=None):
        if str(node_id).startswith("coordinator"):
            exchange = request, node_id, request_timeout_ms, self._coordinator._generation
            return self._manager.call_soon(self._exchange, *exchange)
        if isinstance(request, HeartbeatRequest) and not self._reconnection.is_done:
            # During a join, `GroupConsumer` sends these by the broker's other connection.
            return Future().failure(errors.KafkaConnectionError("cut off"))
        reply = self._send(request, node_id, request_timeout_ms)
        if isinstance(request, MetadataRequest):
            reply.add_callback(self._note_described)
        return reply

    def _note_described(self, reply):
        self._described = {topic.name for topic in reply.topics}

    async def _exchange(self, request, node_id, timeout_ms, generation):
        if isinstance(request, JoinGroupRequest | SyncGroupRequest):
            await self._wait_for_turn(request)
        else:
            self._unanswered.add(id(request))
        await self._reconnection
        sent_at = time.monotonic()
        try:
            reply = await self._send(request, node_id, timeout_ms)
        except errors.KafkaError:
            self._report(reports.RoundEnded())
            raise
        finally:
            self._unanswered.discard(id(request))
            if not self._unanswered:
                answered, self._all_answered = self._all_answered, Future()
                answered.success(None)
        refusal = next((REFUSALS[code] for code in _codes(reply) if code in REFUSALS), None)
        if refusal and generation is not self._coordinator._generation:
            # The member has started anew since it asked. Only `GroupConsumer` pays no heed.
            if not isinstance(self._consumer, GroupConsumer):
                self._report(reports.Delayed("a second refusal", time.monotonic(), math.inf))
        elif refusal:
            self._report(reports.Refused(refusal))
            # Refusals arrive together. One that came later would undo the join that follows.
            if self._unanswered:
                await self._all_answered
        if isinstance(request, JoinGroupRequest):
            self._report_join(request, reply)
        elif isinstance(request, SyncGroupRequest):
            self._report_sync(request, reply)
        elif isinstance(request, HeartbeatRequest):
            self._report_heartbeat(sent_at, reply)
        return reply

    async def _wait_for_turn(self, request):
        """Let metadata that is on its way arrive first, and let the director order the joins."""
        began = time.monotonic()
        if self._cluster.need_update:
            await self._cluster.request_update()
        # An answer to an older question also counts as the update, for kafka-python.
        while not self._cluster._topics <= self._described:
            await self._cluster.request_update()
        if isinstance(request, JoinGroupRequest) and (
            request.member_id or request.group_instance_id
        ):
            self._admission = Future()
            self._report(reports.Knocked())
            await self._admission
        self._report_delay("a step of a rebalance", began)

    def _report_join(self, request, reply):
        if reply.member_id not in ("", request.member_id):
            self._report(reports.Named(reply.member_id))
        if reply.error_code:
            self._report(reports.RoundEnded())
            return
        members = {member.member_id: member.group_instance_id for member in reply.members}
        joined = reply.generation_id, reply.protocol_name, reply.leader, members
        self._report(reports.Joined(*joined))

    def _report_sync(self, request, reply):
        if request.assignments and not reply.error_code:
            shares = {member_id: _partitions(share) for member_id, share in request.assignments}
            self._report(reports.Planned(request.generation_id, shares))
        self._report(reports.RoundEnded())

    def _report_heartbeat(self, sent_at, reply):
        self._report_delay("a heartbeat", sent_at)
        if reply.error_code:
            return
        coordinator, cluster = self._coordinator, self._cluster
        topics = self._consumer.subscription()
        in_round = coordinator.need_rejoin() or self._adopted is not coordinator._generation
        known = {topic: len(cluster.partitions_for_topic(topic) or ()) for topic in cluster._topics}
        idle = not (in_round or self._is_busy())
        self._report(reports.Beat(sent_at, topics, idle, self._held(), known))

    async def _report_adoption(self, generation, member_id, protocol, assignment):
        await self._adopt(generation, member_id, protocol, assignment)
        self._adopted = self._coordinator._generation
        given = _partitions(assignment)
        if {topic for topic, _ in given} <= self._consumer.subscription():
            self._report(reports.Adopted(generation, self._held()))

    def _held(self):
        return sorted(map(tuple, self._consumer.assignment()))

    async def _watch_the_io_thread(self):
        while True:
            due = time.monotonic() + PULSE
            await self._consumer._net.sleep(PULSE)
            self._report_delay("waiting for a processor", due)

    def _report_delay(self, what, since):
        if (seconds := time.monotonic() - since) > WORTH_REPORTING:
            self._report(reports.Delayed(what, since, seconds))


def _codes(reply):
    if hasattr(reply, "error_code"):
        return [reply.error_code]
    return [partition.error_code for topic in reply.topics for partition in topic.partitions]


def _partitions(assignment):
    encoded = assignment if isinstance(assignment, bytes) else assignment.encode()
    return sorted(map(tuple, ConsumerProtocolAssignment.decode(encoded).partitions()))
