"""Classic members in a consumer-protocol group. Nobody leads, and their assignors do not assign.

A JoinGroup works as a heartbeat and is answered at once. Its generation is the member epoch.
"""

from kafka import errors

from assignors.network.messages import Heartbeat, Join, Joined, Leave, Sync
from assignors.protocol.codec import Subscription, read_subscription
from simulator import trace
from simulator.engine.choices import Choices
from simulator.engine.coordinator.consumer import ConsumerGroup
from simulator.engine.coordinator.consumer_members import ConsumerGroupMember
from simulator.engine.coordinator.effects import Step
from simulator.engine.messages import NO_MEMBER_ID, Connection, MemberAssignment, subscribed_topics


class ClassicMembersOfConsumerGroup:
    def __init__(
        self, group: ConsumerGroup, step: Step, choices: Choices, *, welcome: bool
    ) -> None:
        self._group = group
        self._members = group.members
        self._step = step
        self._choices = choices
        self._welcome = welcome
        self._futile_since: dict[ConsumerGroupMember, int] = {}
        self._spinning: set[ConsumerGroupMember] = set()

    def join(self, sender: Connection, request: Join) -> Joined | Exception:
        group = self._group
        member = self._members.find(request.member_id, sender.instance_id)
        if not self._welcome:
            why = "the group runs the consumer protocol, and the migration policy is disabled"
            self._step.emit(
                trace.ConversionRefused(self._step.now, group.name, sender.client_id, why)
            )
            return errors.InconsistentGroupProtocolError()
        if isinstance(member, Exception) and not self._shares_assignor(request):
            return errors.InconsistentGroupProtocolError()
        reason = None
        if isinstance(member, ConsumerGroupMember):
            member.join = request
            if (topics := subscribed_topics(request)) != member.topics:
                group.resubscribe(member, topics)
                reason = f"{member.name} changes its subscription"
        elif request.member_id != NO_MEMBER_ID and sender.instance_id is not None:
            return member
        else:
            member_id = request.member_id or self._choices.random_member_id(
                group.name, sender.client_id
            )
            if request.member_id == NO_MEMBER_ID and sender.instance_id is None:
                return errors.MemberIdRequiredError(member_id)
            replaces = sender.instance_id in self._members.by_instance
            member = classic_member(member_id, sender, request)
            reason = group.admit(member)
            if replaces and group.may_downgrade:
                return self._downgrade(member, request, reason)

        group.update_epoch(reason)
        group.update_target(member)
        changed = group.reconcile(member, _owned(request), resubscribed=reason is not None)
        self._count_join(member, futile=not changed and member.state == "UNREVOKED_PARTITIONS")
        if changed and member.state != "UNREVOKED_PARTITIONS":
            member.deadlines.pop("rebalance timeout", None)
        member.deadlines.pop("join timeout", None)
        group.set_deadline(member, "sync timeout")
        group.open_session(member)
        group.expect_heartbeat()
        return _joined(member, request)

    def _shares_assignor(self, request: Join) -> bool:
        others = [member.join.protocols for member in self._members.classic if member.join]
        return any(all(name in theirs for theirs in others) for name in request.protocols)

    def _downgrade(self, member: ConsumerGroupMember, request: Join, reason: str | None) -> Joined:
        """The last member of the new protocol has returned as a static classic one."""
        group = self._group
        group.update_epoch(reason)
        if group.target.outdated:
            group.downgrade(f"{member.name} returns")
        else:
            group.reconcile(member, _owned(request), resubscribed=False)
            group.downgrade(None)
        return _joined(member, request)

    def _count_join(self, member: ConsumerGroupMember, *, futile: bool) -> None:
        """One whose assignor goes on reporting what it has revoked would rejoin for ever.

        So does one that has a record in hand, but only for as long as a handler may take.
        """
        if not futile:
            self._futile_since.pop(member, None)
            self._spinning.discard(member)
            return
        since_ms = self._futile_since.setdefault(member, self._step.now)
        longest_ms = 2 * member.rebalance_timeout_ms + member.connection.session_timeout_ms
        if self._step.now > since_ms + longest_ms and member not in self._spinning:
            self._spinning.add(member)
            who = self._group.name, member.name, member.member_id
            reason = "it reports that it still owns partitions that it was told to revoke"
            self._step.emit(trace.Spinning(self._step.now, *who, member.epoch, reason))

    def _find(
        self, sender: Connection, request: Heartbeat | Sync
    ) -> ConsumerGroupMember | Exception:
        member = self._members.find(request.member_id, sender.instance_id)
        if isinstance(member, ConsumerGroupMember) and request.generation != member.epoch:
            return errors.IllegalGenerationError()
        return member

    def sync(self, sender: Connection, request: Sync) -> bytes | Exception:
        group, member = self._group, self._find(sender, request)
        if isinstance(member, Exception):
            return member
        if member.epoch < group.target.assignment_epoch and member.state != "UNREVOKED_PARTITIONS":
            return self._ask_to_rejoin(member)
        member.deadlines.pop("sync timeout", None)
        group.open_session(member)
        group.note_sent(member)
        return MemberAssignment.of(trace.by_topic(member.assigned)).encoded

    def heartbeat(self, sender: Connection, request: Heartbeat) -> Exception | None:
        member = self._find(sender, request)
        if isinstance(member, Exception):
            return member
        self._group.open_session(member)
        return self._ask_to_rejoin(member) if self._must_rejoin(member) else None

    def has_news(self, sender: Connection, heartbeat: Heartbeat) -> bool:
        """Whether this heartbeat would get anything but the usual answer."""
        member = self._find(sender, heartbeat)
        return isinstance(member, Exception) or self._must_rejoin(member)

    def _must_rejoin(self, member: ConsumerGroupMember) -> bool:
        if member.state == "UNREVOKED_PARTITIONS":
            return member not in self._spinning
        if member.epoch < self._group.target.assignment_epoch:
            return True
        return member.state == "UNRELEASED_PARTITIONS" and not self._members.awaits_release(member)

    def _ask_to_rejoin(self, member: ConsumerGroupMember) -> Exception:
        if "join timeout" not in member.deadlines:
            self._group.set_deadline(member, "join timeout")
        return errors.RebalanceInProgressError()

    def leave(self, sender: Connection, request: Leave) -> None:
        if member := self._members.find_leaving(request.member_id, sender.instance_id):
            self._group.remove(member, sender.leaves_for)


def classic_member(member_id: str, sender: Connection, request: Join) -> ConsumerGroupMember:
    return ConsumerGroupMember(
        member_id,
        sender,
        sender.instance_id,
        subscribed_topics(request),
        _subscription(request).rack_id or None,
        rebalance_timeout_ms=sender.rebalance_timeout_ms,
        join=request,
    )


def _subscription(request: Join) -> Subscription:
    """The broker reads that of the member's first assignor."""
    return read_subscription(next(iter(request.protocols.values())))


def _owned(request: Join) -> trace.Partitions:
    return trace.from_topics(_subscription(request).owned_partitions)


def _joined(member: ConsumerGroupMember, request: Join) -> Joined:
    return Joined(member.epoch, member.member_id, NO_MEMBER_ID, next(iter(request.protocols)))
