"""A scenario with other settings for its members, as after a change to their configuration."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from simulator.scenario.resolved import Join, Scenario, ScenarioMember
from simulator.scenario.settings import Settings


def with_settings(scenario: Scenario, changes: Callable[[Settings], Mapping[str, Any]]) -> Scenario:
    """Nothing checks the changes, and the scenario's `written` does not show them."""

    def changed(member: ScenarioMember) -> ScenarioMember:
        update = changes(member.settings)
        if not update:
            return member
        return replace(member, settings=member.settings.model_copy(update=update))

    groups = {
        name: replace(group, members={m.name: changed(m) for m in group.members.values()})
        for name, group in scenario.groups.items()
    }
    events = [
        replace(event, member=changed(event.member)) if isinstance(event, Join) else event
        for event in scenario.events
    ]
    return replace(scenario, groups=groups, events=events)
