"""Deliberate mistakes in the engine. The comparison must catch each, in the scenario named."""

from collections import defaultdict
from unittest.mock import patch

from kafka import errors

from simulator.engine.coordinator import consumer_members
from simulator.engine.coordinator.classic import ClassicGroup
from simulator.engine.coordinator.classic_members import ClassicMembers
from simulator.engine.coordinator.consumer import ConsumerGroup
from simulator.engine.coordinator.consumer_members import ConsumerMembers
from simulator.engine.coordinator.consumer_target import Target
from simulator.engine.coordinator.service import GroupCoordinator
from simulator.engine.coordinator.sessions import Sessions
from simulator.engine.metadata import View
from simulator.engine.records import consumer, worker
from simulator.hosts.assignors import AssignorList


def _altering(owner, method, alter):
    """Pass a method's result through `alter(self, result)`."""
    original = getattr(owner, method)

    def altered(self, *arguments, **options):
        return alter(self, original(self, *arguments, **options))

    return patch.object(owner, method, altered)


def _unfenced(_, error):
    return None if isinstance(error, errors.FencedInstanceIdError) else error


def _eager(strategies, _):
    strategies.cooperative = False


def _keep_the_epoch(target, reason, raise_epoch=Target.raise_epoch):
    if "subscription" not in reason:
        raise_epoch(target, reason)


def _forget_owners(members, *arguments, reconcile=ConsumerMembers.reconcile, **options):
    owners, members._owners = members._owners, defaultdict(tuple)
    try:
        with patch.object(members, "_release"):
            return reconcile(members, *arguments, **options)
    finally:
        members._owners = owners | members._owners


def _leave_for_good(group, member, request):
    group.remove(member, "leave")


WRONG_MODELS = {
    "cooperative members revoke everything": (
        "cooperative",
        _altering(AssignorList, "__init__", _eager),
    ),
    "sessions last three times as long": (
        "stall-java",
        _altering(Sessions, "_left_ms", lambda _, end_ms: end_ms + 8_000),
    ),
    "a replaced static member is not fenced": (
        "static-fenced-librdkafka",
        _altering(ClassicGroup, "heartbeat", _unfenced),
    ),
    "the vote goes to each member's last choice": (
        "migration-java",
        _altering(ClassicMembers, "shared_protocols", lambda _, shared: shared[::-1]),
    ),
    "nobody notices new partitions": (
        "growth-java",
        patch.object(View, "expect_change", lambda _: None),
    ),
    "at-most-once commits afterwards": (
        "crash-at-most-once",
        patch.dict(consumer.GUARANTEES, {"at-most-once": consumer.Guarantee()}),
    ),
    "a crashing member commits": (
        "crash-at-least-once-librdkafka",
        patch.object(worker.Worker, "abandon", worker.Worker.finish),
    ),
    "a member takes the new epoch before it has revoked": (
        "consumer-migration-java",
        patch.object(consumer_members, "_owns_any", lambda owned, partitions: False),
    ),
    "a partition is granted before it is released": (
        "consumer-migration-java",
        patch.object(ConsumerMembers, "reconcile", _forget_owners),
    ),
    "a new subscription leaves the group epoch alone": (
        "consumer-subscribe-librdkafka",
        patch.object(Target, "raise_epoch", _keep_the_epoch),
    ),
    "there is no assignment interval": (
        "consumer-assignment-interval",
        _altering(
            Target, "compute", lambda target, changed: setattr(target, "due_ms", 0) or changed
        ),
    ),
    "a static member's leave frees its partitions": (
        "consumer-migration-static",
        patch.object(ConsumerGroup, "_leave", _leave_for_good),
    ),
    "a converted group never turns back": (
        "consumer-migration-static",
        patch.object(ConsumerGroup, "may_downgrade", False),
    ),
    "user data does not stop a conversion": (
        "consumer-refused-conversion",
        patch.object(GroupCoordinator, "_why_not_upgrade", lambda *_: None),
    ),
}
