"""One process, which polls or runs a handler as it is told, and takes orders meanwhile."""

import asyncio
import sys
from contextlib import contextmanager, suppress
from typing import NamedTuple

from assignors import Batch, Retry, delivery
from tests.virtual.flavours import KAFKAS_ERRORS, TOPIC
from tests.virtual.ledger import DEAD, OUTPUT

_DELIVERY = delivery.__path__[0]


class Poll(NamedTuple):
    seconds: float = 0.1
    most: int = 7


class Run(NamedTuple):
    asynchronous: bool = False
    concurrency: int = 1
    order_by: str | None = None
    batch: int | Batch | None = None
    attempts: int | None = None
    """None retries for ever, and 1 not at all."""
    dead_letter: bool = False


class HandlerError(Exception):
    pass


class CleanUpError(HandlerError):
    """A cancelled handler's clean-up raises it. The record is not at fault."""


class Interrupt(BaseException):
    """As a second Ctrl-C does, it comes between any two statements."""


class Application:
    def __init__(self, play, name, flavour, mode):
        self.name, self.mode = name, mode
        self.has_stalled = self.closing = False
        self._play, self._cluster, self._ledger = play, play.cluster, play.ledger
        self._flavour = flavour
        self._orders = []
        self._in_run = False
        self._task = None
        self._paused = {}
        self._sought = {}
        self._polled = {}
        self.process = self._cluster.start(self._main, name)

    # Orders, from the test's thread

    def change_to(self, mode):
        self.mode = mode
        if self._in_run:
            self._beside(self._client.consumer.stop)

    def close(self):
        self.closing = True
        self._beside(self._stop_until_closed)

    def hand_over(self):
        self.closing = True
        self.order(self._client.consumer.hand_over)

    def cancel(self):
        if task := self._task:
            self._beside(
                lambda: self._task is task and task.get_loop().call_soon_threadsafe(task.cancel)
            )

    def interrupt(self, lines):
        """After the thread that calls `run` has gone through that many lines of delivery."""
        threads, usual = self._cluster.state.threads, sys.gettrace()

        def on_line(frame, event, argument):
            nonlocal lines
            if event == "line" and threads.current is self._thread and self._in_run:
                lines -= 1
                if not lines:
                    self._ledger.may_repeat.add("an interrupt")
                    raise Interrupt  # Which also ends the tracing.
            return on_line

        def on_call(frame, event, argument):
            if self._play.healed or self._closed:
                sys.settrace(usual)
            elif threads.current is self._thread and not self._task:
                return on_line if frame.f_code.co_filename.startswith(_DELIVERY) else None
            return None

        sys.settrace(on_call)

    def order(self, function, *arguments):
        """Between two polls, or from another thread while `run` runs."""

        def obey():
            if not self._closed:
                with suppress(*KAFKAS_ERRORS):
                    function(*arguments)

        if self._in_run:
            self._beside(obey)
        else:
            self._orders.append(obey)

    def commit(self, wait):
        self._client.commit(wait)

    def seek(self, partition, offset):
        if not self._owns(partition):
            return
        self._ledger.may_repeat.add("a seek")
        self._ledger.excuse(partition, range(offset))
        with suppress(self._client.not_assigned):
            self._client.seek(partition, offset)
            self._sought[partition] = offset, self._epoch()

    def pause(self, partition):
        epoch = self._epoch()
        if self._owns(partition) and not self._play.healed:
            with suppress(self._client.not_assigned):
                self._paused[partition] = None
                self._client.pause(partition)
                if partition in self._paused:
                    self._paused[partition] = epoch

    def resume(self, partition):
        self._paused.pop(partition, None)
        with suppress(self._client.not_assigned):
            self._client.resume(partition)

    def _beside(self, function):
        self._cluster.state.threads.start(function, "orders", self.process.threads)

    def _stop_until_closed(self):
        while not self._closed:
            if self._in_run:
                self._client.consumer.stop()
            self._cluster.advance(1)

    def _owns(self, partition):
        return (TOPIC, partition) in self._observed.member.ownership.owned

    def _epoch(self):
        """It changes whenever the consumer may have given a partition up, and got it back."""
        return self._play.changes(self.name), self._play.rewrites

    # The process

    def _main(self, cluster):
        setup = self._play.setup
        self._closed, self._thread = False, cluster.state.threads.current
        self._client = self._flavour(cluster, setup.settings(self.name), setup.strategy)
        (self._observed,) = cluster.process.consumers
        self._observed.reader.records_per_read = setup.records_per_read
        self._producer = None
        if setup.output:
            transactional_id = self.name if setup.delivery == "exactly-once" else None
            self._producer = self._flavour.producer(cluster, transactional_id)
        try:
            self._work()
        finally:
            self._closed = True
            with self._tolerating_kafka():
                self._client.consumer.close()

    def _work(self):
        while not self.closing or self._orders:
            while self._orders:
                self._orders.pop(0)()
            with self._tolerating_kafka():
                try:
                    self._poll() if isinstance(self.mode, Poll) else self._run(self.mode)
                    continue
                except (HandlerError, Interrupt, asyncio.CancelledError):
                    self._cluster.advance(0.2)
                    continue
            return  # A supervisor would restart it.

    @contextmanager
    def _tolerating_kafka(self):
        try:
            yield
        except KAFKAS_ERRORS as error:
            if not self._play.explains(self, error):
                raise
            self._play.graceful = False

    def _poll(self):
        paused = self._still(self._paused)
        sought = {
            p: offset for p, (offset, epoch) in self._sought.items() if epoch == self._epoch()
        }
        epoch = self._epoch()
        serials = self._serials(self._client.poll(*self.mode))
        for serial in serials if epoch == self._epoch() else ():
            record = self._ledger.records[serial]
            before = self._polled.get(record.partition, (-1, None))
            self._polled[record.partition] = record.offset, epoch
            if before[1] == epoch and before[0] >= record.offset and not self._ledger.may_repeat:
                self._ledger.fail(f"poll gave {self._ledger.name(serial)} after offset {before[0]}")
            if record.partition in paused:
                self._ledger.fail(f"{self._ledger.name(serial)} came although it is paused")
            if (offset := sought.pop(record.partition, None)) is not None:
                self._require_first_from(offset, record)
        for serial in serials:
            self._sought.pop(self._ledger.records[serial].partition, None)
        self._ledger.finish(serials)
        if serials:
            self._cluster.advance(self._play.duration([]))

    def _require_first_from(self, offset, record):
        first = next((r for r in self._ledger.in_log(record.partition) if r.offset >= offset), None)
        if first != record and int(record.value) not in self._ledger.excused:
            self._ledger.fail(f"a seek to {offset} gave offset {record.offset}")

    def _still(self, by_partition):
        return {partition for partition, epoch in by_partition.items() if epoch == self._epoch()}

    def _run(self, mode):
        setup = self._play.setup
        options = {"concurrency": mode.concurrency, "order_by": mode.order_by, "batch": mode.batch}
        if setup.delivery != "at-most-once" and mode.attempts != 1:
            options["retry"] = Retry(mode.attempts, max_backoff=1.0)
        if mode.dead_letter:
            options["dead_letter"] = DEAD if setup.output else self._dead_letter
        if setup.output:
            options["output"] = self._producer
        self._ledger.reordered |= mode.order_by is not None
        self._sought.clear()
        self._polled.clear()
        self._in_run, consumer = True, self._client.consumer
        try:
            if mode.asynchronous:
                asyncio.run(self._run_async(setup.delivery, options))
            else:
                consumer.run(self._handle, setup.delivery, **options)
        finally:
            self._in_run = False
            self._sought.clear()

    async def _run_async(self, delivery, options):
        self._task = asyncio.current_task()
        try:
            await self._client.consumer.run_async(self._handle_async, delivery, **options)
        finally:
            self._task = None

    def _handle(self, records, out=None):
        with self._handling(records, out) as seconds:
            self._cluster.advance(seconds)

    async def _handle_async(self, records, out=None):
        with self._handling(records, out) as seconds:
            try:
                await asyncio.sleep(seconds)
            except asyncio.CancelledError:
                raise CleanUpError from None

    @contextmanager
    def _handling(self, handed, out):
        ledger, play = self._ledger, self._play
        serials = self._serials(handed if isinstance(handed, list) else [handed])
        keys = [ledger.records[serial].key for serial in serials]
        for serial in serials:
            if ledger.records[serial].partition in self._still(self._paused):
                ledger.fail(f"{ledger.name(serial)} was begun although it is paused")
        ledger.begin(self, serials)
        try:
            for serial, key in zip(serials, keys, strict=True) if out else ():
                out.send(OUTPUT, b"%d" % serial, key=key)
            yield play.duration(keys)
        finally:
            ledger.end(self, serials)
        if play.fails(keys):
            if play.setup.delivery == "at-most-once":
                ledger.excused.update(serials)
            raise HandlerError
        ledger.finish(serials)

    def _dead_letter(self, record, error):
        if type(error) is not HandlerError:
            self._ledger.fail(f"a dead letter for {error!r}")
        self._ledger.give_up(*self._serials([record]))

    def _serials(self, records):
        return [int(self._flavour.value(record)) for record in records]
