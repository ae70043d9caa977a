"""Racks that the user supplies, since Kafka's tools print none."""

from collections.abc import Mapping
from fnmatch import fnmatchcase

from simulator.errors import InputError, quote
from simulator.importers.snapshot import Snapshot


def add_racks(snapshot: Snapshot, brokers: Mapping[int, str], members: Mapping[str, str]) -> None:
    """Set racks by broker id, and by a pattern (`10.0.1.*`) of members' names or hosts."""
    snapshot.broker_racks |= brokers
    for pattern, rack in members.items():
        matching = [
            member
            for group in snapshot.groups.values()
            for name, member in group.members.items()
            if fnmatchcase(name, pattern) or fnmatchcase(member.host.rpartition("/")[2], pattern)
        ]
        if not matching:
            raise InputError(f"no member's name or host matches {quote(pattern)}")
        for member in matching:
            member.rack = rack
