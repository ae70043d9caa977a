"""How much work a run is, so that a large group is compared in seconds and not in minutes.

Work is counted in steps. A step is what one partition costs in one rebalance.
"""

from collections.abc import Collection

from simulator.scenario import Scenario

QUICK_STEPS = 50_000
"""A run of more than this is played with one seed, unless more are asked for."""
RESTART_STEPS = 120_000
"""A rolling restart is cut short at about this."""
_STEPS_PER_MEMBER = 40
_STEPS_PER_PARTITION_WITH_TRAFFIC = 7
_RECORDS_PER_STEP = 10
_SLOW_IN_PAIRS = ("kafka-python:sticky", "kafka-python:cooperative-sticky")
"""Each of their calls goes through every pair of a member and a partition."""
_MOST_PAIRS = 100_000


def too_slow(scenario: Scenario) -> Collection[str]:
    """Built-in strategies that would take several times as long as all the others together."""
    for group in scenario.groups.values():
        if len(group.members) * sum(scenario.partition_counts(group.name).values()) > _MOST_PAIRS:
            return _SLOW_IN_PAIRS
    return ()


def steps(scenario: Scenario) -> float:
    """Roughly the work in one run."""
    groups = len(scenario.groups)
    records = sum(
        len(producer.records or ()) or producer.settings.rate * producer.stop_ms / 1_000
        for producer in scenario.producers.values()
        if not producer.partition_rates
    )
    changes = len(scenario.events) / groups / 2 + 1  # A restart is two events.
    return records * groups / _RECORDS_PER_STEP + changes * rebalance_steps(scenario)


def rebalance_steps(scenario: Scenario) -> int:
    """The work of one change in every group."""
    steady = {each.settings.topic for each in scenario.producers.values() if each.partition_rates}
    total = 0
    for group in scenario.groups.values():
        total += _STEPS_PER_MEMBER * len(group.members)
        for topic, partitions in scenario.partition_counts(group.name).items():
            total += partitions * (_STEPS_PER_PARTITION_WITH_TRAFFIC if topic in steady else 1)
    return total
