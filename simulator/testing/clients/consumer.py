"""What both clients' consumers do differently in a `Cluster`: little but tell it what they do."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from copy import copy
from functools import wraps
from typing import Any, TypeVar

from assignors.network.settings import MemberSettings
from assignors.runtime.call import Call
from assignors.runtime.consumer import Runtime
from assignors.runtime.environment import Environment
from simulator.testing.clients.attempts import Attempt, DatabaseAttempt
from simulator.testing.clients.observed_consumer import ObservedConsumer
from simulator.testing.clients.reader import SimulatedReader
from simulator.testing.clients.writer import SimulatedWriter
from simulator.testing.cluster_state import ClusterState
from simulator.testing.virtual.loop import VirtualLoop

T = TypeVar("T")

_SIGTERM_STATUS = 143
_LONGEST_POLL_AFTER_SIGTERM = 5.0
_EMPTY_POLL_MS = 10
"""A loop around `poll(0)` takes time too."""


class SimulatedConsumer:
    """Comes before the client's `GroupConsumer` among a class's bases."""

    _runtime: Runtime

    def __init__(self, state: ClusterState, *arguments: Any, **configs: Any) -> None:
        self._state, self._process, self._topics = state, state.process, state.brokers.topics
        self._applied: list[Any] | None = None
        self._returned_records = False
        super().__init__(*arguments, **configs)
        self._observed.open(self._runtime)
        self._process.consumers.append(self._observed)

    def _environment(
        self, settings: MemberSettings, reader_type: type[SimulatedReader]
    ) -> Environment:
        state, process = self._state, self._process
        reader = reader_type(state.threads, process.link, self._topics, settings.read_committed)
        name = self._free_name(settings.group_id)
        self._observed = ObservedConsumer(name, settings, reader, state.clock, state.recording)
        connections = state.connections(
            self._observed,
            state.threads,
            process.link,
            state.brokers,
            lambda: state.note_commit(process),
        )
        return Environment(state.virtual_clock(process), connections, reader, self._attempt)

    def _free_name(self, group: str | None) -> str:
        taken = {each.name for each in self._state.consumers if each.group == group}
        name, number = self._process.name, 1
        while name in taken:
            number += 1
            name = f"{self._process.name}-{number}"
        return name

    def _disconnect(self) -> None:
        self._observed.reader.close()
        self._process.end_consumer(self._observed, "leave")

    def _writer(self, producer: Any) -> SimulatedWriter:
        if not hasattr(producer, "_payload"):
            raise TypeError("output= takes cluster.producer() or cluster.confluent_producer() here")
        return SimulatedWriter(producer, self._process.link)

    def _attempt(self, call: Call) -> Attempt:
        if self._applied is None:
            return Attempt(self._state, self._observed, call.records)
        return DatabaseAttempt(self._state, self._observed, call.records, self._applied)

    # `run`

    def run(self, handler: Any, *arguments: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        with self._handling(handler, arguments, options) as handler:
            return super().run(handler, *arguments, **options)  # type: ignore[misc]

    async def run_async(self, handler: Any, *arguments: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        if not isinstance(asyncio.get_running_loop(), VirtualLoop):
            return self._state.complete(self.run_async(handler, *arguments, **options))
        with self._handling(handler, arguments, options) as handler:
            return await super().run_async(handler, *arguments, **options)  # type: ignore[misc]

    @contextmanager
    def _handling(
        self, handler: Any, arguments: Sequence[Any], options: dict[str, Any]
    ) -> Iterator[Any]:
        __tracebackhide__ = True
        self._runtime.run_loop.require_idle()
        self._exit_if_told()
        handler = self._prepare_handling(handler, arguments, options)
        on_test_thread = self._state.threads.on_test_thread
        stopping = self._stopping_when_drained() if on_test_thread else nullcontext()
        self._observed.is_running = True
        try:
            with self._process.on_sigterm(self._runtime.run_loop.shut_down), stopping:
                yield handler
        finally:
            self._observed.is_running = self._observed.in_use = False
        self._exit_if_told()

    def _prepare_handling(
        self, handler: Any, arguments: Sequence[Any], options: dict[str, Any]
    ) -> Any:
        """Changes `options`, and returns the handler to use."""
        observed, state = self._observed, self._state
        observed.in_use = True
        observed.delivery = arguments[0] if arguments else options.get("delivery", "at-least-once")
        observed.concurrency = options.get("concurrency", 1)
        if callable(options.get("order_by")):
            state.recording.unordered_topics |= observed.member.metadata.subscribed
        around, processed = options.get("around", ()), options.get("processed")
        if options.get("dead_letter") and isinstance(around, Sequence):
            options["around"] = [*around, self._noting_dead_letters]
        self._applied = None
        if not (hasattr(processed, "claim") and callable(handler)):
            return handler
        if state.tells_messages_apart:
            options["processed"] = self._telling_messages_apart(processed)
        self._applied = applied = []

        @wraps(handler)
        def noting(records: Any, *more: Any) -> Any:
            applied.extend(records if isinstance(records, list) else [records])
            return handler(records, *more)

        return noting

    @contextmanager
    def _noting_dead_letters(self, call: Call) -> Iterator[None]:
        """To the trace, a record that has been given to `dead_letter` is handled."""
        yield
        if call.error is not None:
            numbers = self._observed.reader.numbers(call.records)
            self._observed.handled(call.records, numbers)
            self._state.recording.dead_letters |= dict.fromkeys(numbers, call.error)
            self._state.reach("handled")

    def _telling_messages_apart(self, processed: Any) -> Any:
        """A copy whose message ids include each record's key and value, as they are in the log."""
        if processed._message_id is None:
            return processed

        def message_id(record: Any) -> str:
            topic, partition, offset = self._observed.reader.format.position(record)
            stored = self._topics.log(topic, partition).records[offset]
            contents = (stored.key, stored.value) if stored else None
            return repr((processed._message_id(record), contents))

        changed = copy(processed)
        changed._message_id = message_id
        return changed

    @contextmanager
    def _stopping_when_drained(self) -> Iterator[None]:
        """On the test's own thread. Another process's failure waits, or it would pass for the
        handler's."""
        __tracebackhide__ = True
        state, stop = self._state, self._runtime.run_loop.stop
        failures: list[BaseException] = []
        has_returned = False

        def stop_when_drained() -> None:
            if state.drain(unless=lambda: has_returned):
                stop()

        def take_failure(error: BaseException) -> bool:
            failures.append(error)
            state.start_thread(stop)
            return len(failures) == 1

        state.start_thread(stop_when_drained)
        state.threads.take_failure = take_failure
        try:
            yield
        finally:
            has_returned = True
            state.threads.take_failure = None
        if failures:
            raise failures[0]

    def _exit_if_told(self) -> None:
        if self._process.must_exit:
            raise SystemExit(_SIGTERM_STATUS)

    # `poll`

    def _polled(
        self, poll: Callable[[], T], seconds: float, records_in: Callable[[T], list[Any]]
    ) -> T:
        """The records count as handled when they are returned, which is once their time is up."""
        __tracebackhide__ = True
        observed, state, threads = self._observed, self._state, self._state.threads
        self._end_work()
        self._exit_if_told()
        observed.in_use = True
        began_ms, thread = state.clock.now, threads.current

        def end_a_long_poll() -> None:
            if seconds > _LONGEST_POLL_AFTER_SIGTERM:
                threads.interrupt(thread, SystemExit(_SIGTERM_STATUS))

        with self._process.on_sigterm(end_a_long_poll):
            polled = poll()
        if records := records_in(polled):
            numbers = observed.reader.numbers(records)
            state.reach("handling")
            observed.calls_in_hand += 1
            try:
                threads.sleep(sum(map(state.handler_ms, records, numbers)))
            finally:
                observed.calls_in_hand -= 1
            observed.handled(records, numbers)
            self._returned_records = True
        elif state.clock.now == began_ms and not polled:
            threads.sleep(_EMPTY_POLL_MS)
        return polled

    def commit(self, *arguments: Any, **options: Any) -> Any:
        self._end_work()
        return super().commit(*arguments, **options)  # type: ignore[misc]

    def close(self, *arguments: Any, **options: Any) -> Any:
        self._observed.in_use = False
        return super().close(*arguments, **options)  # type: ignore[misc]

    def _end_work(self) -> None:
        if self._returned_records:
            self._returned_records = False
            self._state.reach("handled")
