"""How much work a run is, so that a large group can be compared in well under a minute."""

from collections.abc import Collection

from simulator.scenario import Scenario
from simulator.scenario.resolved import ScenarioGroup

QUICK_STEPS = 50_000
"""A run of more than this is played with one seed, unless more are asked for."""
RESTART_STEPS = 120_000
"""A rolling restart is cut short at about this."""
_STEPS_A_MEMBER = 40
_RECORDS_A_STEP = 10
_SLOW_IN_PAIRS = ("kafka-python:sticky", "kafka-python:cooperative-sticky")
"""Each of their calls goes through every pair of a member and a partition."""
_MOST_PAIRS = 100_000


def too_slow(scenario: Scenario) -> Collection[str]:
    """Built-in strategies that would take several times as long as all the others together."""
    for group in scenario.groups.values():
        if len(group.members) * _partitions(scenario, group) > _MOST_PAIRS:
            return _SLOW_IN_PAIRS
    return ()


def steps(scenario: Scenario) -> float:
    """Roughly the work in one run. A step is what one partition costs in one rebalance."""
    groups = scenario.groups.values()
    records = sum(
        len(producer.records or ()) or producer.settings.rate * producer.stop_ms / 1_000
        for producer in scenario.producers.values()
        if not producer.partition_rates
    )
    changes = len(scenario.events) / len(groups) / 2 + 1  # A restart is two events.
    return records * len(groups) / _RECORDS_A_STEP + changes * rebalance_steps(scenario)


def rebalance_steps(scenario: Scenario) -> int:
    """The work of one change in every group."""
    groups = scenario.groups.values()
    return sum(_partitions(scenario, g) + _STEPS_A_MEMBER * len(g.members) for g in groups)


def _partitions(scenario: Scenario, group: ScenarioGroup) -> int:
    topics = set[str]().union(*{member.topics for member in group.members.values()})
    return sum(scenario.topics[t].partitions for t in topics if t in scenario.topics)
