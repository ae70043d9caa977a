"""What both clients' consumers do differently in a `Cluster`: little but tell it what they do."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from functools import partial, wraps
from typing import Any, TypeVar

from assignors.network.settings import MemberSettings
from assignors.runtime.call import Call
from assignors.runtime.environment import Environment
from simulator.testing.clients.attempts import Attempt, DatabaseAttempt, DeadLetter
from simulator.testing.clients.reader import LogReader
from simulator.testing.clients.session import ConsumerSession
from simulator.testing.clients.writer import LogWriter
from simulator.testing.virtual.loop import VirtualLoop
from simulator.testing.world import World

T = TypeVar("T")

_SIGTERM_STATUS = 143
_LONGEST_POLL_AFTER_SIGTERM = 5.0
_EMPTY_POLL_MS = 10
"""A loop around `poll(0)` takes time too."""


class SimulatedConsumer:
    """Comes before the client's `GroupConsumer` among a class's bases."""

    _world: World
    _applied: list[Any] | None = None
    _returned_records = False

    def _open_session(self, settings: MemberSettings, reader: type[LogReader]) -> Environment:
        self._session = ConsumerSession(self._world, settings, reader)
        return self._session.environment(self._attempt)

    def _join_cluster(self: Any) -> None:
        runtime = self._runtime
        self._session.open(runtime.member, lambda: self.status().lag, lambda: runtime.subscribed)

    def _disconnect(self) -> None:
        self._session.reader.close()
        self._session.end("leave")

    def _writer(self, producer: Any) -> LogWriter:
        if not hasattr(producer, "_payload"):
            raise TypeError("output= takes cluster.producer() or cluster.confluent_producer() here")
        return LogWriter(producer, self._session.process.link)

    def _attempt(self, call: Call) -> Attempt:
        if self._applied is None:
            return Attempt(self._session, call.records)
        return DatabaseAttempt(self._session, call.records, self._applied)

    # `run`

    def run(self, handler: Any, *arguments: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        with self._handling(handler, arguments, options) as handler:
            return super().run(handler, *arguments, **options)  # type: ignore[misc]

    async def run_async(self, handler: Any, *arguments: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        if not isinstance(asyncio.get_running_loop(), VirtualLoop):
            return self._world.complete(self.run_async(handler, *arguments, **options))
        with self._handling(handler, arguments, options) as handler:
            return await super().run_async(handler, *arguments, **options)  # type: ignore[misc]

    @contextmanager
    def _handling(
        self: Any, handler: Any, arguments: Sequence[Any], options: dict[str, Any]
    ) -> Iterator[Any]:
        __tracebackhide__ = True
        session, world = self._session, self._world
        if session.on_terminate:  # It runs already, and will refuse.
            yield handler
            return
        self._exit_if_told()
        handler = self._prepare_handling(handler, arguments, options)
        session.on_terminate = self._on_sigterm
        try:
            if world.threads.current is world.threads.own:
                with self._stopping_at_rest():
                    yield handler
            else:
                yield handler
        finally:
            session.on_terminate, session.in_use = None, False
        self._exit_if_told()

    def _on_sigterm(self: Any) -> None:
        """A static member keeps its place. When all stop, there is nobody to hand over to."""
        all_stop = all(each.stopping for each in self._world.running())
        if self._session.settings.instance_id is not None or all_stop:
            self.stop()
        else:
            self.hand_over()

    def _prepare_handling(
        self, handler: Any, arguments: Sequence[Any], options: dict[str, Any]
    ) -> Any:
        session, world = self._session, self._world
        delivery = arguments[0] if arguments else options.get("delivery", "at-least-once")
        session.use(delivery, options.get("concurrency", 1))
        if callable(options.get("order_by")):
            world.recording.unordered_topics |= session.member.metadata.subscribed
        if options.get("dead_letter") and isinstance(around := options.get("around", ()), Sequence):
            options["around"] = [*around, partial(DeadLetter, session)]
        self._applied = None
        if not hasattr(processed := options.get("processed"), "claim") or not callable(handler):
            return handler
        if world.tells_messages_apart:
            options["processed"] = _telling_apart(processed, session)
        self._applied = applied = []

        @wraps(handler)
        def noting(records: Any, *more: Any) -> Any:
            applied.extend(records if isinstance(records, list) else [records])
            return handler(records, *more)

        return noting

    @contextmanager
    def _stopping_at_rest(self: Any) -> Iterator[None]:
        """On the test's own thread. Another process's failure waits, or it would pass for the
        handler's."""
        __tracebackhide__ = True
        world, failures, over = self._world, list[BaseException](), False

        def stop_at_rest() -> None:
            if world.drain(unless=lambda: over):
                self.stop()

        def take_failure(error: BaseException) -> bool:
            failures.append(error)
            world.start_thread(self.stop)
            return len(failures) == 1

        world.start_thread(stop_at_rest)
        world.threads.take_failure = take_failure
        try:
            yield
        finally:
            over, world.threads.take_failure = True, None
        if failures:
            raise failures[0]

    def _exit_if_told(self) -> None:
        if self._session.process.must_exit:
            raise SystemExit(_SIGTERM_STATUS)

    # `poll`

    def _polled(
        self, poll: Callable[[], T], seconds: float, records_in: Callable[[T], list[Any]]
    ) -> T:
        """The records count as handled when they are returned, which is once their time is up."""
        __tracebackhide__ = True
        session, world, threads = self._session, self._world, self._world.threads
        self._end_work()
        self._exit_if_told()
        session.in_use = True
        began_ms, thread = world.clock.now, threads.current
        if seconds > _LONGEST_POLL_AFTER_SIGTERM:
            session.on_terminate = lambda: threads.interrupt(thread, SystemExit(_SIGTERM_STATUS))
        try:
            polled = poll()
        finally:
            session.on_terminate = None
        if records := records_in(polled):
            numbers = session.numbers(records)
            session.reach("handling")
            session.calls_in_hand += 1
            try:
                threads.sleep(sum(map(world.handler_ms, records, numbers)))
            finally:
                session.calls_in_hand -= 1
            session.handled(records, numbers)
            self._returned_records = True
        elif world.clock.now == began_ms and not polled:
            threads.sleep(_EMPTY_POLL_MS)
        return polled

    def commit(self, *arguments: Any, **options: Any) -> Any:
        self._end_work()
        return super().commit(*arguments, **options)  # type: ignore[misc]

    def close(self, *arguments: Any, **options: Any) -> Any:
        self._session.in_use = False
        return super().close(*arguments, **options)  # type: ignore[misc]

    def _end_work(self) -> None:
        if self._returned_records:
            self._returned_records = False
            self._session.reach("handled")


def _telling_apart(processed: Any, session: ConsumerSession) -> Any:
    if (message_id := processed._message_id) is None:
        return processed
    changed = copy(processed)

    def with_contents(record: Any) -> str:
        return repr((message_id(record), session.contents(record)))

    changed._message_id = with_contents
    return changed
