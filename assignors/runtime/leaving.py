"""Waits for the last commit, for partitions to go, and for the member to leave."""

import logging
import math

from assignors.runtime.application import Application
from assignors.runtime.monitor import Monitor

log = logging.getLogger("assignors.consumer")

SHORT_TIMEOUT = 2.0
"""For what only spares the group a wait: a leave, or a commit to a coordinator long silent."""


class Leaving:
    def __init__(self, monitor: Monitor, application: Application) -> None:
        self._monitor, self._machine, self._application = monitor, monitor.machine, application
        self._settings = monitor.machine.member.settings

    def commit_everything(self, seconds: float) -> bool:
        """Wait until all progress is committed, or the coordinator has been silent for too long."""
        monitor, committer = self._monitor, self._machine.committer
        monitor.change(lambda now: committer.commit_now())

        def has_ended(now: float) -> bool:
            return committer.is_all_committed() or committer.refused

        if not monitor.wait(has_ended, self._worth_waiting(seconds)):
            log.warning(
                "Group %s: could not commit the last of its progress", self._settings.group_id
            )
        return monitor.read(lambda now: committer.is_all_committed())

    def release_ending(self, seconds: float) -> None:
        """Wait for the partitions that are going. When time is up, they go uncommitted."""
        monitor, machine, clock = self._monitor, self._machine, self._monitor.clock
        deadline, first_error = clock.now() + self._worth_waiting(seconds), None
        monitor.change(lambda now: machine.abandon_turns(now, clock.thread_id()))

        def can_go_on(now: float) -> bool:
            has_work = machine.rebalances.has_work(now, polled=not machine.handled)
            return has_work or not machine.owned.ending or monitor.crash is not None

        while machine.owned.ending:
            try:
                self._application.follow_rebalances()
            except Exception as error:
                first_error = first_error or error
            monitor.wait(can_go_on, deadline - clock.now())
            if machine.owned.ending and (clock.now() >= deadline or monitor.crash):
                log.warning(
                    "Group %s: gave up partitions without their last commit",
                    self._settings.group_id,
                )
                monitor.change(machine.abandon_ending)
        if first_error:
            raise first_error

    def unsubscribe(self, seconds: float, *, for_good: bool = False) -> None:
        """Commit, give up every partition, and leave the group."""
        monitor, machine = self._monitor, self._machine
        deadline = monitor.clock.now() + seconds
        monitor.change(lambda now: machine.unsubscribe(now, for_good=for_good))
        try:
            self.release_ending(seconds)
        finally:
            monitor.change(lambda now: machine.member.subscribe(()))
            left = min(deadline - monitor.clock.now(), SHORT_TIMEOUT)
            monitor.wait(lambda now: machine.member.gone or monitor.crash, left)

    def _worth_waiting(self, seconds: float) -> float:
        since, now = self._machine.member.route.unreachable_since, self._monitor.clock.now()
        left = math.inf if since is None else since + self._settings.request_timeout - now
        return min(seconds, max(left, SHORT_TIMEOUT))
