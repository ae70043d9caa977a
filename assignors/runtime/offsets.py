"""The application's own questions and commits of offsets, which wait for the broker."""

from collections.abc import Callable, Iterable
from typing import Any

from kafka import errors
from kafka.structs import OffsetAndMetadata, TopicPartition

from assignors.delivery import inspection
from assignors.delivery.errors import WrongUseError
from assignors.delivery.partition import State
from assignors.membership.commits import Commit
from assignors.network.lookups import Ask, Lookup, Question
from assignors.network.messages import OffsetsToCommit
from assignors.runtime.monitor import Monitor


class OffsetCalls:
    def __init__(self, monitor: Monitor) -> None:
        self._monitor, self._machine = monitor, monitor.machine

    def position(self, name: TopicPartition, seconds: float) -> int | None:
        """The lowest offset that is not done. It waits while that is being looked up."""
        machine = self._machine
        if (partition := machine.owned.announced(name)) is None:
            return None

        def answer(now: float) -> OffsetAndMetadata | Exception | None:
            if partition in machine.positions.failed:
                return machine.positions.take_error(partition)
            return machine.committer.positions([partition], now).get(name)

        self._monitor.wait(
            lambda now: (
                partition.state is not State.LOCATING or partition in machine.positions.failed
            ),
            seconds,
        )
        if isinstance(found := self._monitor.change(answer), Exception):
            raise found
        return found and found.offset

    def positions(self) -> dict[TopicPartition, OffsetAndMetadata]:
        machine = self._machine
        return self._monitor.call(
            lambda now: machine.committer.positions(inspection.announced(machine).values(), now)
        )

    @property
    def positions_may_be_committed(self) -> bool:
        """Not under `output=`, where they may be ahead of what is written."""
        return self._machine.guarantee.outbox is None

    def store(self, offsets: OffsetsToCommit) -> bool:
        """Say what automatic commits may commit. False if none of the partitions is owned."""

        def store(now: float) -> bool:
            owned = [each for name in offsets if (each := self._machine.owned.announced(name))]
            for partition in owned:
                partition.store(offsets[partition.name])
            return bool(owned)

        return self._monitor.call(store)

    def commit(
        self, offsets: OffsetsToCommit, seconds: float, then: Callable[[Commit], None]
    ) -> None:
        """`then` is called with the lock held, on any thread."""
        self._monitor.refuse_fork()
        if self._machine.guarantee.commits_exactly:
            raise WrongUseError("under exactly-once only the transaction commits: drop commit()")
        self._monitor.change(
            lambda now: self._machine.committer.commit(offsets, now + seconds, then)
        )

    def commit_and_wait(self, offsets: OffsetsToCommit, seconds: float) -> Commit:
        answered: list[Commit] = []
        self.commit(offsets, seconds, answered.append)
        if not self._monitor.wait(lambda now: answered, seconds):
            raise errors.KafkaTimeoutError(f"the commit was not answered in {seconds:g} s")
        return answered[0]

    def committed(
        self, names: Iterable[TopicPartition], seconds: float
    ) -> dict[TopicPartition, OffsetAndMetadata | None]:
        monitor, machine = self._monitor, self._machine
        answers: dict[TopicPartition, Any] = {}

        def look_up(name: TopicPartition) -> Lookup:
            try:
                answers[name] = yield Question(Ask.COMMITTED, name)
            except errors.KafkaError as error:
                answers[name] = error

        monitor.refuse_fork()
        deadline, wanted = monitor.clock.now() + seconds, sorted(set(names))
        monitor.wait(lambda now: not machine.member.commits, seconds)
        lookups = monitor.change(lambda now: [machine.lookups.start(look_up(n)) for n in wanted])
        monitor.wait(lambda now: len(answers) == len(wanted), deadline - monitor.clock.now())
        with monitor.lock:
            for lookup in lookups:
                lookup.close()
        for answer in answers.values():
            if isinstance(answer, Exception):
                raise answer
        if len(answers) < len(wanted):
            raise errors.KafkaTimeoutError(f"the coordinator did not answer in {seconds:g} s")
        return answers
