"""Where a record is fetched: carries out the fetch buffer's orders, and brings it what is read."""

import math
from functools import partial

from kafka.structs import TopicPartition

from assignors.delivery.fetch_buffer import FAST_RATE, ReaderOrders
from assignors.delivery.records import Fetched
from assignors.runtime.environment import Environment
from assignors.runtime.monitor import Monitor
from assignors.runtime.preparing import Preparer
from assignors.runtime.reader import Read

_READ_AHEAD_SECONDS = 0.025
_LOG_ENDS_INTERVAL, _LOG_ENDS_SECONDS_PER_PARTITION = 0.25, 0.001


class Fetcher:
    """The reader is called only here, by one thread at a time, and without the lock."""

    def __init__(self, monitor: Monitor, environment: Environment, preparer: Preparer) -> None:
        self._monitor, self._machine, self._clock = monitor, monitor.machine, monitor.clock
        self._reader = environment.reader
        self._preparer = preparer
        self._fetch_buffer = monitor.machine.fetch_buffer
        # The watchdog must hear from the application well within the poll interval.
        self._longest_wait = min(monitor.machine.member.settings.rebalance_timeout / 4, 60.0)
        self._unremoved: list[TopicPartition] = []
        """The reader may still have these, as an interrupt came before it was told."""
        self._log_ends_due = -math.inf
        self._log_ends_outdated = False

    def fill(self, seconds: float, *, ahead: bool, takes_turns: bool) -> bool:
        """Buffer what there is, waiting up to `seconds` for it or for other work.

        With `ahead`, slow handlers get records of every partition, not only of the one in front.
        Says whether any came.
        """
        try:
            filled = self._fill(seconds, takes_turns)
            if filled and ahead and self._machine.scheduler.rate < FAST_RATE:
                deadline = self._clock.now() + _READ_AHEAD_SECONDS
                while self._fill(0, takes_turns) and self._clock.now() < deadline:
                    pass
        except BaseException:
            self._monitor.call(lambda now: self._fetch_buffer.read_again())
            raise
        return filled

    def _fill(self, seconds: float, takes_turns: bool) -> bool:
        orders, seconds = self._monitor.call(partial(self._plan, seconds, takes_turns))
        self._obey(orders)
        if not orders.has_room:
            self._monitor.sleep(seconds)
            return False
        read = self._reader.read(seconds)
        if read.chunks or read.invalid or read.error:
            policy = self._machine.scheduler.policy
            fetched = [self._preparer.prepare(chunk, policy) for chunk in read.chunks]
            self._monitor.call(partial(self._bring, fetched, read))
        self._follow_log_ends(is_idle=not read.chunks)
        return bool(read.chunks)

    def _plan(self, seconds: float, takes_turns: bool, now: float) -> tuple[ReaderOrders, float]:
        """The reader's orders, and how long it may wait."""
        monitor = self._monitor
        orders = self._machine.reader_orders(now)
        self._unremoved += orders.remove
        monitor.note_reading_thread(takes_turns=takes_turns)
        if not seconds or monitor.reading_thread_has_work(now):
            return orders, 0
        seconds = min(seconds, self._longest_wait)
        if orders.has_room and self._log_ends_outdated:
            seconds = min(seconds, self._log_ends_due - now)
        return orders, max(seconds, 0)

    def _obey(self, orders: ReaderOrders) -> None:
        if self._unremoved or orders.add:
            self._reader.move([*dict.fromkeys(self._unremoved)], orders.add)
            self._unremoved = []
        if orders.pause:
            self._reader.pause(orders.pause)
        if orders.resume:
            self._reader.resume(orders.resume)

    def _bring(self, fetched: list[Fetched], read: Read, now: float) -> None:
        self._machine.add_fetched(fetched, now)
        if read.invalid:
            self._fetch_buffer.doubt(read.invalid, now)
        if read.error:
            self._machine.report(read.error)

    def _follow_log_ends(self, *, is_idle: bool) -> None:
        now, buffer, monitor = self._clock.now(), self._fetch_buffer, self._monitor
        self._log_ends_outdated = buffer.is_reading
        if now < self._log_ends_due or not buffer.is_reading:
            return
        reading = monitor.read(lambda now: buffer.reading())
        interval = max(_LOG_ENDS_INTERVAL, len(reading) * _LOG_ENDS_SECONDS_PER_PARTITION)
        self._log_ends_due = now + interval
        ends = self._reader.log_end_offsets(reading)
        monitor.call(lambda now: buffer.note_log_ends(ends))
        if is_idle:
            behind = monitor.read(lambda now: buffer.short_of_their_end())
            if positions := self._reader.positions(behind) if behind else {}:
                monitor.call(lambda now: buffer.skip_to(positions))
            self._log_ends_outdated = False
