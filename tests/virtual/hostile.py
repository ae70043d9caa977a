"""A `Cluster` whose network misbehaves, and whose threads change places at every lock."""

from kafka import errors

from assignors.network import messages
from simulator.testing import Cluster
from simulator.testing.clients.connections import SimulatedConnections
from simulator.testing.cluster_state import ClusterState
from simulator.testing.virtual.clock import Condition, VirtualClock

PASSING = (
    "refused",
    "loading",
    "moved",
    "request lost",
    "reply lost",
    "reset",
    "late",
    "throttled",
)
"""No application should notice these."""
ERROR_CODES = [errors.for_code(code) for code in (-1, *range(1, 134))]
_BY_PARTITION = (messages.FetchOffsets, messages.ListOffsets, messages.FindEpochEnds)
_NOT_FOR_THE_COORDINATOR = (messages.FetchMetadata, messages.ListOffsets, messages.FindEpochEnds)


class FaultyConnections(SimulatedConnections):
    def __init__(self, state, *arguments):
        super().__init__(*arguments)
        self._state, self._fates = state, {}

    def _arrive(self, request):
        state = self._state
        fate = None
        if state.chance.random() < state.fault_rate:
            fate = self._fates[request] = state.chance.choice(state.fates)
        if fate in ("loading", "moved") and isinstance(request, _NOT_FOR_THE_COORDINATOR):
            self._refuse(request, errors.NotLeaderForPartitionError())
        elif fate == "loading":
            self._refuse(request, errors.CoordinatorLoadInProgressError())
        elif fate == "moved" and not isinstance(request, messages.FindCoordinator):
            self._refuse(request, errors.NotCoordinatorError())
        elif fate == "refused":
            super()._answer(request, errors.KafkaConnectionError())
        elif fate == "error code":
            error = state.chance.choice(ERROR_CODES)
            if error is errors.MemberIdRequiredError:  # It would have to issue one.
                error = errors.UnknownError
            self._refuse(request, error())
        elif fate != "request lost":
            super()._arrive(request)

    def _refuse(self, request, error):
        outcome = error
        if isinstance(request, _BY_PARTITION) and self._state.chance.random() < 0.7:
            outcome = dict.fromkeys(request.partitions, error)
        elif isinstance(request, messages.FetchMetadata):
            outcome = errors.KafkaConnectionError()
            if isinstance(error, errors.RetriableError) and request.topics:
                outcome = self._brokers.topics.metadata(self, request)
                outcome = outcome._replace(topics=dict.fromkeys(request.topics, error))
        super()._answer(request, outcome)

    def _answer(self, request, outcome):
        fate, chance = self._fates.pop(request, None), self._state.chance
        if fate == "throttled":
            request.throttle = chance.choice([0.05, 0.8])
        if fate == "late":
            self._clock.after(chance.choice([80, 900, 3_000]), super()._answer, request, outcome)
        elif fate != "reply lost":
            super()._answer(request, errors.KafkaConnectionError() if fate == "reset" else outcome)


class PreemptingLock:
    """Whoever takes it may first have to let others run. Its holder may block only in `wait`."""

    def __init__(self, state):
        self._state, self._threads = state, state.threads
        self.holder, self.depth = None, 0

    def __enter__(self):
        threads = self._threads
        if self.holder is not threads.current and not threads.closed:
            if self._state.chance.random() < self._state.preemption:
                threads.give_way()
            assert self.holder is None, f"{self.holder.name} blocks while it holds the lock"
            self.holder = threads.current
        self.depth += 1

    def __exit__(self, *exception):
        self.depth -= 1
        if not self.depth:
            self.holder = None


class LockedCondition(Condition):
    def __init__(self, threads, lock):
        super().__init__(threads)
        self._lock = lock

    def wait(self, timeout=None):
        lock = self._lock
        self._require_the_lock()
        depth, lock.depth, lock.holder = lock.depth, 0, None
        try:
            return super().wait(timeout)
        finally:
            lock.depth, lock.holder = depth, self._threads.current

    def notify(self):
        self._require_the_lock()
        super().notify()

    def notify_all(self):
        self._require_the_lock()
        super().notify_all()

    def _require_the_lock(self):
        assert self._lock.holder is self._threads.current or self._threads.closed


class PreemptingClock(VirtualClock):
    def __init__(self, state, process):
        super().__init__(state.threads, process.threads, state.chance)
        self._state = state

    def lock(self):
        return PreemptingLock(self._state)

    def condition(self, lock):
        return LockedCondition(self._threads, lock)


class HostileState(ClusterState):
    fault_rate, fates, preemption = 0.0, PASSING, 0.0

    def connections(self, *arguments):
        return FaultyConnections(self, *arguments)

    def virtual_clock(self, process):
        return PreemptingClock(self, process)


class HostileCluster(Cluster):
    _state_type = HostileState

    @property
    def state(self):
        return self._state
