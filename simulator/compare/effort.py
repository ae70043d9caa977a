"""How much work a run is, so that a large group can be compared in about a minute."""

from math import ceil, gcd

from simulator.scenario import Scenario

QUICK_STEPS = 50_000
"""A run of more than this is played with one seed, unless more are asked for."""
RESTART_STEPS = 120_000
"""A rolling restart is cut short at about this."""
_STEPS_A_MEMBER = 40
_RECORDS_A_STEP = 10
_MOST_LOTS = 100_000
_LARGEST_LOT = 1_000


def steps(scenario: Scenario) -> float:
    """Roughly the work in one run. A step is what one partition costs in one rebalance."""
    groups = scenario.groups.values()
    records = sum(
        len(producer.records or ()) or producer.settings.rate * producer.stop_ms / 1_000
        for producer in scenario.producers.values()
    )
    changes = len(scenario.events) / len(groups) / 2 + 1  # A restart is two events.
    backlog = _backlog(scenario) / max(lot_size(scenario), _RECORDS_A_STEP)
    return records * len(groups) / _RECORDS_A_STEP + backlog + changes * rebalance_steps(scenario)


def rebalance_steps(scenario: Scenario) -> int:
    """The work of one change in every group."""
    total = 0
    for group in scenario.groups.values():
        topics = set[str]().union(*{member.topics for member in group.members.values()})
        total += sum(scenario.topics[t].partitions for t in topics if t in scenario.topics)
        total += _STEPS_A_MEMBER * len(group.members)
    return total


def lot_size(scenario: Scenario) -> int:
    """How many records one stands for. Keys, and forbidden hazards, need them one by one."""
    if scenario.producers or scenario.expect.forbid:
        return 1
    wanted = ceil(_backlog(scenario) / _MOST_LOTS)
    batch = gcd(*(member.settings.batch_size for member in scenario.everyone()))
    fitting = [size for size in range(1, _LARGEST_LOT + 1) if not batch % size]
    return next((size for size in fitting if size >= wanted), fitting[-1])


def _backlog(scenario: Scenario) -> int:
    return sum(sum(lags) for group in scenario.groups.values() for lags in group.lag.values())
