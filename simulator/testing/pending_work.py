"""What a cluster still has to do before `drain` may return, in words."""

from collections.abc import Iterable, Iterator, Sequence

from simulator.analysis.findings import name_partitions
from simulator.common.wording import listing, plural
from simulator.testing.brokers.brokers import SimulatedBrokers
from simulator.testing.brokers.log import PartitionLog
from simulator.testing.clients.observed_consumer import ObservedConsumer
from simulator.testing.process import SimulatedProcess
from simulator.testing.recording import Recording


class StuckError(AssertionError):
    """A simulated run cannot end. The message says what it waits for."""


class PendingWork:
    """As it stands at one moment."""

    def __init__(
        self,
        test: SimulatedProcess,
        running: Sequence[SimulatedProcess],
        brokers: SimulatedBrokers,
        recording: Recording,
        now_ms: int,
    ) -> None:
        self._test, self._running = test, running
        self._brokers, self._recording, self._now = brokers, recording, now_ms / 1_000
        self._consumers = [each for process in (test, *running) for each in process.consumers]

    def stuck_error(self, waited_ms: int) -> StuckError:
        heading = f"nothing was handled or committed for {waited_ms // 60_000} virtual minutes:"
        reasons = list(self.reasons())
        if not reasons:
            reasons = ["all is done, and the test's own thread still waits for more"]
        return StuckError("\n- ".join([heading, *reasons]))

    def reasons(self) -> Iterator[str]:
        """The cheapest come first, since one is enough to go on waiting."""
        yield from self._of_processes()
        groups: dict[str, list[ObservedConsumer]] = {}
        for each in self._consumers:
            if each.calls_in_hand:
                yield f"{each.name} has {plural(each.calls_in_hand, 'handler call')} in hand"
            if each.group is not None and each.member.active:
                groups.setdefault(each.group, []).append(each)
            elif self._is_at_work(each) and each.is_about_to_join:
                yield f"{each.name} has not begun to join group {each.group}"
            elif self._is_at_work(each) and (unread := each.reader.unread()):
                yield f"{each.name} has not read {name_partitions(unread)} to the end"
        for group, consumers in groups.items():
            if any(map(self._is_at_work, consumers)):
                yield from self._of_membership(group, consumers)
                yield from self._of_commits(group, consumers)
        for each in filter(self._is_at_work, self._consumers):
            if lag := each.runtime.status().lag:
                yield f"{each.name} has not finished {plural(lag, 'record')}"
                if each.last_failure:
                    yield each.last_failure
        if not (self._consumers or self._running):
            yield from self._of_empty_groups()

    def _is_at_work(self, consumer: ObservedConsumer) -> bool:
        """One that the test polls itself stands still while the test waits."""
        if consumer in self._test.consumers:
            return consumer.is_running
        return consumer.in_use

    def _of_processes(self) -> Iterator[str]:
        for process in self._running:
            if process.threads.frozen:
                yield f"{process.name} is stalled"
            elif not process.link.up:
                yield f"{process.name} is cut off"
            elif process.stopping:
                yield f"{process.name} was told to stop, and its main function has not returned"
            elif not any(each.in_use for each in process.consumers):
                yield f"{process.name} runs, and neither polls nor runs a consumer"
        for process in (self._test, *self._running):
            if any(process.send_queues):
                yield f"a producer of {process.name} has records to send"

    def _of_membership(self, group: str, consumers: Sequence[ObservedConsumer]) -> Iterator[str]:
        assigned = self._brokers.group(group).settled_members()
        if assigned is None:
            yield f"group {group} is rebalancing"
        elif gone := assigned.keys() - {each.member.member_id for each in consumers}:
            members = plural(len(gone), "member")
            yield f"group {group} still counts {members} that went without leaving"
        for each in consumers:
            member = each.member
            agrees = assigned is None or assigned.get(member.member_id) == member.ownership.owned
            if not (agrees and member.settled and self._now < member.session_ends):
                why = "" if self._is_at_work(each) else ": the test neither polls nor closes it"
                yield f"{each.name} has not settled in group {group}{why}"

    def _of_commits(self, group: str, consumers: Sequence[ObservedConsumer]) -> Iterator[str]:
        topics = {topic for each in consumers for topic in each.member.metadata.subscribed}
        read_committed = all(each.reader.reads_committed for each in consumers)
        for log, offset in self._uncommitted(group, sorted(topics), read_committed):
            owners = [c.name for c in consumers if log.partition in c.member.ownership.owned]
            yield (
                f"group {group} has not committed {name_partitions([log.partition])} from offset"
                f" {offset} on, which {listing(owners) or 'nobody'} owns"
            )

    def _of_empty_groups(self) -> Iterator[str]:
        for group, topics in self._recording.subscriptions().items():
            if behind := self._uncommitted(group, topics, read_committed=True):
                partitions = name_partitions([log.partition for log, _ in behind])
                yield f"no process is running, and group {group} has records left in {partitions}"

    def _uncommitted(
        self, group: str, topics: Iterable[str], read_committed: bool
    ) -> list[tuple[PartitionLog, int]]:
        """Each log that has a record beyond the group's commit, with the first one's offset."""
        committed, found = self._brokers.group(group).offsets, []
        for topic in topics:
            for log in self._brokers.topics.logs.get(topic, ()):
                if log.partition in committed:
                    start = committed[log.partition].offset
                else:
                    start = self._recording.first_position(group, log.partition)
                if (offset := log.next_offset(start, read_committed)) is not None:
                    found.append((log, offset))
        return found
