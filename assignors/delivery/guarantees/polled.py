"""Under `poll`, a record counts as done when it is returned, and is committed by a later call."""

from assignors.delivery.guarantees.at_least_once import AtLeastOnce, Parts
from assignors.delivery.partition import Partition, State
from assignors.delivery.policy import Policy


class Polled(AtLeastOnce):
    commits_in_background = False

    def __init__(self, parts: Parts, auto_commit_interval: float | None, stored_only: bool) -> None:
        """`stored_only`: it commits what the application has stored, and not the positions."""
        super().__init__(Policy(), parts)
        self.commits_automatically = auto_commit_interval is not None
        self.commit_interval = auto_commit_interval or 0.0
        self._stored_only = stored_only

    def stop_committing(self) -> None:
        self.commits_automatically = False

    def commits_stored(self, partition: Partition) -> bool:
        return self._stored_only and partition.state is not State.COMMITTING_START
