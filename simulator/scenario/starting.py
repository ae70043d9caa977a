"""Who owns what when a scenario starts: written by member as `owns`, or by topic as `owners`."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache

from simulator.errors import InputError, quote
from simulator.scenario.ranges import parse_ranges
from simulator.scenario.resolved import ScenarioMember
from simulator.scenario.topology import Topology

NO_OWNER = "-"


class StartingAssignment:
    """One group's. `spend` is told of partitions before any memory goes on them."""

    def __init__(self, topology: Topology, spend: Callable[[int], None]) -> None:
        self.assignments: dict[str, dict[str, list[int]]] = {}
        self._topology = topology
        self._spend = spend
        self._owners: dict[str, dict[int, str]] = {}
        self._places: dict[str, tuple[str, frozenset[str]]] = {}

    def add_member(self, member: ScenarioMember, owns: Mapping[str, str]) -> None:
        assignment = self.assignments[member.name] = {}
        subscribed = set(member.topics)
        for topic, text in owns.items():
            size = self._topology.size(topic)
            if topic not in subscribed:
                raise _not_subscribed(member.name, topic)
            if text.count(",") >= size:
                raise InputError(f"{quote(topic)} has only {size} partitions: list each once")
            taken = self._owners.setdefault(topic, {})
            partitions: list[int] = []
            for span in parse_ranges(text):
                if span[-1] >= size:
                    raise InputError(
                        f"{quote(topic)} has partitions 0 to {size - 1}, no {span[-1]}"
                    )
                self._spend(len(span))
                if not taken.keys().isdisjoint(span):
                    twice = next(partition for partition in span if partition in taken)
                    raise InputError(
                        f"partition {twice} of {quote(topic)} already belongs to "
                        f"{quote(taken[twice])}: give it one owner"
                    )
                taken.update(dict.fromkeys(span, member.name))
                partitions += span
            if partitions:
                assignment[topic] = sorted(partitions)

    def number_members(self, members: Sequence[ScenarioMember]) -> None:
        """Number the members, for `add_topic`."""
        if self.assignments:
            raise InputError("members have `owns` already: write either that or `owners`")
        as_set = cache(frozenset[str])
        for place, member in enumerate(members):
            self._places[str(place)] = member.name, as_set(member.topics)
            self.assignments[member.name] = {}

    def add_topic(self, topic: str, text: str) -> None:
        size, given = self._topology.size(topic), text.count(",") + 1
        if given != size:
            raise InputError(f"give {size} owners for {quote(topic)}, not {given}")
        self._spend(size)
        for partition, place in enumerate(map(str.strip, text.split(","))):
            if place in self._places:
                name, subscribed = self._places[place]
                if topic not in subscribed:
                    raise _not_subscribed(name, topic)
                self.assignments[name].setdefault(topic, []).append(partition)
            elif place != NO_OWNER:
                raise InputError(
                    f"{quote(place)} is not a place among {len(self._places)} members: "
                    f"count from 0, and write {NO_OWNER} for no owner"
                )


def _not_subscribed(member: str, topic: str) -> InputError:
    return InputError(f"{quote(member)} owns {quote(topic)}: add it to its `topics`")
