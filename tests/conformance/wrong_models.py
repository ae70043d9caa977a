"""Deliberate mistakes in the engine. The comparison must catch each, in the scenario named."""

from unittest.mock import patch

from simulator.engine.coordinator.classic import ClassicGroup
from simulator.engine.coordinator.classic_members import ClassicMembers
from simulator.engine.coordinator.sessions import Sessions
from simulator.engine.messages import Error
from simulator.engine.metadata import View
from simulator.engine.records import worker
from simulator.hosts.assignors import AssignorList


def _altering(owner, method, alter):
    """Pass a method's result through `alter(self, result)`."""
    original = getattr(owner, method)

    def altered(self, *arguments, **options):
        return alter(self, original(self, *arguments, **options))

    return patch.object(owner, method, altered)


def _unfenced(_, error):
    return Error.NONE if error is Error.FENCED_INSTANCE_ID else error


def _eager(strategies, _):
    strategies.cooperative = False


WRONG_MODELS = {
    "cooperative members revoke everything": (
        "cooperative",
        _altering(AssignorList, "__init__", _eager),
    ),
    "sessions last twice as long": (
        "stall-incremental",
        _altering(Sessions, "_left_ms", lambda _, end_ms: end_ms + 4_000),
    ),
    "a replaced static member is not fenced": (
        "static-fenced",
        _altering(ClassicGroup, "heartbeat", _unfenced),
    ),
    "the vote goes to each member's last choice": (
        "migration",
        _altering(ClassicMembers, "shared_protocols", lambda _, shared: shared[::-1]),
    ),
    "nobody notices new partitions": (
        "growth-eager",
        patch.object(View, "expect_change", lambda _: None),
    ),
    "at-most-once commits afterwards": (
        "crash-at-most-once",
        patch.dict(worker.DELIVERIES, {"at-most-once": worker.Delivery()}),
    ),
    "a crashing member commits": (
        "crash-at-least-once-incremental",
        patch.object(worker.Worker, "abandon", worker.Worker.finish),
    ),
}
