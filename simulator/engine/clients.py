"""Where the simulated clients differ. docs/simulator.md has the same table."""

from typing import NamedTuple

from simulator.scenario.settings import Client


class ClientModel(NamedTuple):
    """The defaults are stock kafka-python's."""

    reads_during_rounds: bool = False
    """It also gives up lost partitions at once, and not after the next sync."""
    leads_informed: bool = False
    """It looks up the group's topics before it assigns, and as a static leader that returns."""
    completes_subscription: bool = False
    """It adds what it owns, its generation and its rack to what the assignor sends."""
    reads_when_cut_off: bool = False
    """Even once its session must have run out."""
    handles_only_in_session: bool = False
    """It drops the rest of a batch when its session ends."""
    commits_its_start: bool = False
    """Having started a partition at `latest`, it commits before it handles a record."""
    brisk_after_round_ms: int = 0
    """For this long after a round, heartbeats are at most `BRISK_INTERVAL_MS` apart."""


BRISK_INTERVAL_MS = 200

MODELS: dict[Client, ClientModel] = {
    "kafka-python": ClientModel(),
    "incremental": ClientModel(
        reads_during_rounds=True,
        leads_informed=True,
        completes_subscription=True,
        reads_when_cut_off=True,
    ),
    "group-consumer": ClientModel(
        reads_during_rounds=True,
        leads_informed=True,
        handles_only_in_session=True,
        commits_its_start=True,
        brisk_after_round_ms=30_000,
    ),
}
