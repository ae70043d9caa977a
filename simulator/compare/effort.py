"""How much work a run is, so that a large group can be compared in about a minute."""

from simulator.scenario import Scenario

QUICK_STEPS = 50_000
"""A run of more than this is played with one seed, unless more are asked for."""
RESTART_STEPS = 120_000
"""A rolling restart is cut short at about this."""
_STEPS_A_MEMBER = 40
_RECORDS_A_STEP = 10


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
    total = 0
    for group in scenario.groups.values():
        topics = set[str]().union(*{member.topics for member in group.members.values()})
        total += sum(scenario.topics[t].partitions for t in topics if t in scenario.topics)
        total += _STEPS_A_MEMBER * len(group.members)
    return total
