"""The user's own group, around which `check --like` draws its histories."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from simulator.common.wording import listing
from simulator.errors import InputError, quote
from simulator.scenario import Scenario, build_scenario
from simulator.scenario.resolved import ScenarioMember, ScenarioTopic

_NEWCOMERS = 3
_OWN_SETTINGS = ("instance_id", "rack", "slot", "weight", "arguments")


class OwnGroup(NamedTuple):
    """What its histories keep, as the data of a scenario file."""

    topics: Mapping[str, Any]
    brokers: Mapping[int, str | None]
    """Empty unless some broker has a rack."""
    members: Mapping[str, Mapping[str, Any]]
    """The group's members, and then a few that scaling it up would add."""
    size: int
    """How many of those it has."""

    @classmethod
    def of(cls, scenario: Scenario) -> "OwnGroup":
        """The group as the scenario starts it."""
        if len(scenario.groups) > 1:
            raise InputError(
                f"{quote(scenario.name)} has the groups {listing(scenario.groups)}: keep only the "
                "one that the assignor is for"
            )
        [group] = scenario.groups.values()
        read = group.topics()
        topics = [topic for name, topic in scenario.topics.items() if name in read]
        if not topics:
            raise InputError(f"{quote(group.name)} starts with no member that has a topic to read")
        # Later topics must stay known, since members may subscribe to them from the start.
        creations = [event for event in scenario.written.get("events", ()) if "create" in event]
        creations = list({event["create"]: event for event in creations}.values())
        events = [event for event in creations if event["create"] not in scenario.topics]
        events.append({"at": 0, "scale": len(group.members) + _NEWCOMERS})
        scaled = build_scenario({**scenario.written, "events": events, "producers": {}})
        has_racks = any(scenario.brokers.values())
        names = [topic.name for topic in topics]
        return cls(
            {topic.name: _placed(topic) if has_racks else topic.partitions for topic in topics},
            dict(scenario.brokers) if has_racks else {},
            {member.name: _settings(member, names) for member in scaled.everyone()},
            len(group.members),
        )

    def shared_arguments(self) -> dict[str, Any]:
        """One value of each constructor argument that every member is given."""
        first, *others = (member.get("arguments", {}) for member in self.members.values())
        return {name: first[name] for name in first if all(name in other for other in others)}

    def is_kept_by(self, history: Mapping[str, Any]) -> bool:
        """Whether a history that shrinking has edited is still about this group."""
        if history["topics"] != self.topics or history.get("brokers", {}) != self.brokers:
            return False
        [group] = history["groups"].values()
        joins = [(event["join"], event) for event in history["events"] if "join" in event]
        return all(
            name in self.members and _identity(settings) == _identity(self.members[name])
            for name, settings in [*group["members"].items(), *joins]
        )


def _identity(settings: Mapping[str, Any]) -> list[object]:
    """`arguments` are left out, as members may draw some. Shrinking never drops them."""
    return [settings.get(key) for key in ("topics", *_OWN_SETTINGS) if key != "arguments"]


def _placed(topic: ScenarioTopic) -> dict[str, Any]:
    placement = [list(replicas) for replicas in topic.placement[: topic.partitions]]
    return {"partitions": topic.partitions, "placement": placement}


def _settings(member: ScenarioMember, all_topics: list[str]) -> dict[str, Any]:
    settings = {key: getattr(member.settings, key) for key in _OWN_SETTINGS}
    settings["instance_id"] = member.instance_id
    if (topics := [topic for topic in all_topics if topic in member.topics]) != all_topics:
        settings["topics"] = topics
    return {key: value for key, value in settings.items() if value not in (None, {})}
