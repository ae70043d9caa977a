"""Where a record is handled: plays a turn, in a transaction if need be, and meets its failures.

The logic is written once, as coroutines. Under `run` nothing ever suspends them.
"""

import concurrent.futures
import inspect
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextlib import AbstractAsyncContextManager
from contextvars import ContextVar, copy_context
from functools import partial
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import Any, NamedTuple, NoReturn, TypeAlias

import kafka.future
from kafka.structs import TopicPartition

from assignors.delivery.errors import ProcessedRecordsError, RecordFailedError, WrongUseError
from assignors.delivery.guarantees.with_output import AtLeastOnceWithOutput
from assignors.delivery.lane import Action, Turn, Verdict
from assignors.delivery.outputs import Output, TurnOutputs
from assignors.delivery.policy import Policy
from assignors.delivery.records import Activity, PartitionRecords, locate
from assignors.delivery.status import Status
from assignors.runtime.call import Call
from assignors.runtime.failure_log import FailureLog
from assignors.runtime.monitor import Monitor
from assignors.runtime.output import Out, Sent, end_of_call, with_headers
from assignors.runtime.preparing import Preparer
from assignors.runtime.writer import Writer

Work: TypeAlias = Callable[[], Coroutine[Any, Any, Any]]
Transaction: TypeAlias = AbstractAsyncContextManager[tuple[Any, Sequence[Any]]]

CALLED_BY: ContextVar[Monitor | None] = ContextVar("called_by", default=None)
"""The consumer whose handler is running."""

LARGEST_OUTPUT_OF_A_TURN = 2**20
_ENDS_THE_RUN = (WrongUseError, ProcessedRecordsError)
_UNFINISHED = (GeneratorType, AsyncGeneratorType, concurrent.futures.Future, kafka.future.Future)


class Means(NamedTuple):
    """What handling needs of its consumer."""

    monitor: Monitor
    preparer: Preparer
    status: Callable[[], Status]
    around_attempt: Callable[[Call], Any] | None


class _DatabaseError(Exception):
    """Effectively-once's database has failed outside the handler. `__cause__` is its error."""


class Handling(ABC):
    def __init__(
        self, handler: Callable[..., Any], policy: Policy, writer: Writer | None, means: Means
    ) -> None:
        if not callable(handler):
            raise TypeError(f"handler must be a function of a record, not {handler!r}")
        _require_parameters(handler, policy)
        self.policy, self.writer = policy, writer
        self.passed_over = 0
        """Records that effectively-once found applied already."""
        self._handler, self._means, self._monitor = handler, means, means.monitor
        self._machine, self._clock = means.monitor.machine, means.monitor.clock
        self._format, self._group = self._machine.format, self._machine.member.settings.group_id
        self._log = FailureLog()
        self._is_plain = not (
            policy.batch or policy.processed or policy.around or means.around_attempt
        )
        self._context = copy_context()
        """Each call starts from a copy."""
        self._context.run(CALLED_BY.set, means.monitor)

    async def play(self, turn: Turn) -> None:
        """Leaves the outcome in `turn`."""
        began = self._clock.now()
        if self.writer:
            turn.outputs.append(TurnOutputs(turn.unit))
        try:
            if turn.rejection:
                self._mend(turn)
            await (self._each_record(turn) if self._is_plain else self._each_unit(turn))
        except BaseException as error:
            self._judge(turn, error, "handling", at_fault=True)
        if turn.verdict and turn.verdict.action is Action.DEAD_LETTER:
            await self._give_dead_letters(turn, turn.verdict)
        turn.seconds = self._clock.now() - began

    # Calling the handler

    def _mend(self, turn: Turn) -> None:
        """Raises what is wrong with a rejected record, unless another try mends it."""
        rejection = turn.rejection
        assert rejection is not None
        error = rejection.error
        if error and rejection.activity is Activity.SENDING:
            locate(error, self._format.position(rejection.record), Activity.SENDING.value)
            rejection.error = None  # If it gets another attempt, the handler is called.
        elif error and not rejection.is_final and self.policy.retry_for(error):
            self._means.preparer.try_again(rejection, self.policy)
            error = rejection.error
        turn.records[0] = rejection.record
        if error:
            raise error

    async def _each_unit(self, turn: Turn) -> None:
        around_attempt = self._means.around_attempt
        attempt = self._attempt_in_transaction if self.policy.processed else self._attempt
        while turn.done < len(turn.records) and self._clock.now() <= turn.deadline:
            records, number = turn.current_unit(), 1 if turn.done else turn.attempt
            work = partial(attempt, turn, records, number)
            if around_attempt:
                work = partial(self._within, around_attempt(self._new_call(records, number)), work)
            sent = await work()
            if sent and turn.outputs:
                turn.outputs[0].add(turn.done, *sent)
            turn.done += len(records)
            if turn.outputs and turn.outputs[0].size > LARGEST_OUTPUT_OF_A_TURN:
                return

    async def _attempt(self, turn: Turn, records: list[Any], attempt: int) -> Sent:
        return await self._call_handler(records, attempt)

    async def _attempt_in_transaction(self, turn: Turn, records: list[Any], attempt: int) -> None:
        async def apply(connection: Any, unseen: Sequence[Any]) -> Sent:
            calls = [[*unseen]] if self.policy.batch else [[record] for record in unseen]
            sent, total = [], 0
            for handed in filter(None, calls):
                messages, size = await self._call_handler(handed, attempt, connection)
                sent += messages
                total += size
                turn.calls += 1
            return sent, total

        applied = await self._in_transaction(turn, records, apply)
        self.passed_over += len(records) - applied

    async def _in_transaction(
        self,
        turn: Turn,
        records: list[Any],
        apply: Callable[[Any, Sequence[Any]], Awaitable[Sent]],
    ) -> int:
        """Outputs are acknowledged before the database commits. Returns how many were new."""
        is_applying = False
        try:
            async with self._transaction(self._by_partition(turn, records)) as (connection, unseen):
                is_applying = True
                await self._send_and_wait(await apply(connection, unseen), records)
                is_applying = False
        except Exception as error:
            if is_applying or isinstance(error, RecordFailedError):
                raise
            raise _DatabaseError from error
        return len(unseen)

    async def _call_handler(self, records: list[Any], attempt: int, *connection: Any) -> Sent:
        call = self._new_call(records, attempt) if self.policy.around else None
        given = list(records) if self.policy.batch else records[0]
        arguments, out = [given, *connection], None
        if self.writer:
            out = Out(self.writer.prepare, call.output_headers if call else ())
            arguments.append(out)
        has_returned = False

        async def call_it() -> None:
            nonlocal has_returned
            await self._call(self._handler, *arguments)
            has_returned = True

        try:
            await self._in_own_context(self._wrapped(call, call_it))
        except BaseException as error:
            locate(error, self._format.position(records[0]), "handling")
            raise
        finally:
            sent = end_of_call(out) if out else ([], 0)
        return sent if has_returned else ([], 0)  # An `around` may have swallowed its error.

    def _wrapped(self, call: Call | None, work: Work) -> Coroutine[Any, Any, Any]:
        """The earliest of `around` is the outermost."""

        async def within(around: Callable[[Any], Any], inner: Work) -> None:
            await self._within(around(call), inner)

        for around in reversed(self.policy.around):
            work = partial(within, around, work)
        return work()

    def _new_call(self, records: list[Any], attempt: int, error: Any = None) -> Call:
        return Call(records, attempt, self._group or "", self._format, self._means.status, error)

    def _by_partition(self, turn: Turn, records: list[Any]) -> list[PartitionRecords]:
        form, grouped = self._format, defaultdict(list)
        for record in records:
            grouped[form.topic(record), form.partition(record)].append(record)
        return [
            PartitionRecords(
                self._group or "", TopicPartition(*name), each, form, turn.topic_ids[name[0]]
            )
            for name, each in grouped.items()
        ]

    async def _send_and_wait(self, sent: Sent, records: list[Any]) -> None:
        messages, size = sent
        if not messages:
            return
        output = Output(messages, size, [0] * len(messages), len(records), records, self._format)
        guarantee = self._machine.guarantee
        if not isinstance(guarantee, AtLeastOnceWithOutput):
            raise WrongUseError("run() has ended without waiting for this call")
        if error := await self._wait_for(partial(guarantee.send_now, output)):
            locate(error, self._format.position(records[0]), Activity.SENDING.value)
            raise error

    # Failures

    def _judge(self, turn: Turn, error: BaseException, doing: str, *, at_fault: bool) -> None:
        if isinstance(error, _DatabaseError | RecordFailedError):
            at_fault = at_fault and isinstance(error, RecordFailedError)
            error = error.__cause__ or error
        positions = [*map(self._format.position, turn.current_unit() or turn.records[-1:])]
        if getattr(error, "record_position", None) not in positions:
            locate(error, positions[0], doing)
        if self._is_cancelled():
            turn.verdict = Verdict(Action.LEAVE, error)
        elif isinstance(error, _ENDS_THE_RUN) or not isinstance(error, Exception):
            turn.verdict = Verdict(Action.RAISE, error)
        else:
            judge = partial(self._machine.guarantee.judge, turn, error, at_fault=at_fault)
            turn.verdict = self._monitor.read(lambda now: judge())
        if turn.verdict.action is not Action.DEAD_LETTER:
            self._log.note(vars(error)["record_position"], turn.verdict, self._clock.now())

    async def _give_dead_letters(self, turn: Turn, verdict: Verdict) -> None:
        records = turn.current_unit()
        if self.writer:
            turn.outputs.append(TurnOutputs(1, is_dead_letter=True))
        for given, record in enumerate(records):
            turn.calls += 1
            self._log.note(self._format.position(record), verdict, self._clock.now())
            try:
                await self._give_dead_letter(turn, record, verdict)
            except BaseException as error:
                turn.unit = len(records) - given
                self._on_failed_dead_letter(turn, error)
                return
            turn.dead_letters += 1
            turn.done += 1

    def _on_failed_dead_letter(self, turn: Turn, error: BaseException) -> None:
        if isinstance(error, _DatabaseError) or self._is_cancelled():
            self._judge(turn, error, "giving dead_letter", at_fault=False)
        else:
            locate(error, self._format.position(turn.current_record()), "giving dead_letter")
            turn.verdict = Verdict(Action.RAISE, error)

    async def _give_dead_letter(self, turn: Turn, record: Any, verdict: Verdict) -> None:
        processed = self.policy.processed

        async def give(connection: Any, unseen: Sequence[Any]) -> Sent:
            return await self._dead_letter(turn, record, verdict) if unseen else ([], 0)

        if processed and not processed.by_message_id:
            # Unless it is marked too, its timestamp could later pass for that of a new topic.
            await self._in_transaction(turn, [record], give)
        elif processed:
            await self._send_and_wait(await give(None, [record]), [record])
        else:
            messages, size = await give(None, [record])
            if messages:
                turn.outputs[-1].add(turn.done, messages, size)

    async def _dead_letter(self, turn: Turn, record: Any, verdict: Verdict) -> Sent:
        call = self._new_call([record], verdict.attempt, verdict.error)
        target = self.policy.dead_letter
        messages, sizes = [], []

        async def give() -> None:
            if callable(target):
                await self._call_dead_letter(target, record, verdict.error)
            else:
                message, size = self._dead_letter_message(turn, call)
                messages.append(message)
                sizes.append(size)

        await self._in_own_context(self._wrapped(call, give))
        return messages, sum(sizes)

    def _dead_letter_message(self, turn: Turn, call: Call) -> tuple[Any, int]:
        assert self.writer is not None and isinstance(self.policy.dead_letter, str)
        form, (record,) = self._format, call.records
        topic, partition, offset = form.position(record)
        if topic == self.policy.dead_letter:
            raise WrongUseError(
                f"the consumer reads its own dead_letter topic {topic!r}, so a record that fails"
                " would come back for ever"
            )
        original = turn.originals[topic, partition].get(offset)
        key, value = original or (form.key(record), form.value(record))
        ours = {
            "dead-letter.topic": topic,
            "dead-letter.partition": partition,
            "dead-letter.offset": offset,
            "dead-letter.group": call.group,
            "dead-letter.error": type(call.error).__name__,
            "dead-letter.attempts": call.attempt,
        }
        added = [*((name, str(text).encode()) for name, text in ours.items()), *call.output_headers]
        headers = with_headers(form.headers(record), added)
        return self.writer.prepare_bytes(self.policy.dead_letter, value, key, headers)

    # What threads and tasks do each in their own way

    @abstractmethod
    async def _each_record(self, turn: Turn) -> None:
        """`_each_unit` for single records with nothing around them, as fast as can be."""

    @abstractmethod
    async def _call(self, function: Callable[..., Any], *arguments: Any) -> None: ...

    @abstractmethod
    async def _call_dead_letter(self, function: Any, record: Any, error: BaseException) -> None: ...

    @abstractmethod
    async def _in_own_context(self, coroutine: Coroutine[Any, Any, Any]) -> None: ...

    @abstractmethod
    async def _within(self, manager: Any, work: Work) -> Any: ...

    @abstractmethod
    def _transaction(self, parts: list[PartitionRecords]) -> Transaction: ...

    @abstractmethod
    async def _wait_for(self, begin: Callable[[Callable[[Any], None]], None]) -> Any:
        """Call `begin(then)` under the lock, and return what `then` is given."""

    @abstractmethod
    def _is_cancelled(self) -> bool: ...


def _require_parameters(handler: Callable[..., Any], policy: Policy) -> None:
    """Or every record would fail, and be tried for ever or become a dead letter."""
    names = ["records" if policy.batch else "record"]
    if policy.processed:
        names.append("connection")
    if policy.output is not None:
        names.append("out")
    try:
        signature = inspect.signature(handler, follow_wrapped=False)
    except ValueError:  # Some built-in functions have none.
        return
    try:
        signature.bind(*names)
    except TypeError as error:
        raise TypeError(f"the handler must take ({', '.join(names)}): {error}") from None


def refuse_manager(manager: object) -> NoReturn:
    raise WrongUseError(
        f"a function in around= returned a {type(manager).__name__}: it must return a context"
        " manager, which may be an async one only under run_async()"
    )


def refuse_unfinished(result: object) -> None:
    """A function that returns a coroutine, a generator or a future may yet fail at its work."""
    if result is not None and (isinstance(result, _UNFINISHED) or inspect.isawaitable(result)):
        if isinstance(result, CoroutineType):
            result.close()
        raise WrongUseError(
            f"the function returned a {type(result).__name__}, so its work may be unfinished."
            " Wait for the result before you return; for an async def, use run_async()"
        )
