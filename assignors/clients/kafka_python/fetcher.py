"""Sends fetches, on kafka-python's I/O thread.

kafka-python's own fetcher works only inside `poll`, where it visits every partition each time, and
a partition that is added must wait for the end of the long poll that is under way.
"""

import logging
import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Coroutine, Mapping
from functools import partial
from time import monotonic
from typing import Any

from kafka import errors
from kafka.protocol.consumer import FetchRequest, IsolationLevel
from kafka.structs import TopicPartition

from assignors.clients.kafka_python.fetch_session import FetchSession, Wanted
from assignors.clients.kafka_python.leaders import Leaders
from assignors.clients.kafka_python.metrics import FetchMetrics
from assignors.clients.kafka_python.network import ReaderNetwork
from assignors.clients.kafka_python.prefetched import (
    Cursor,
    InvalidPositionError,
    Piece,
    Prefetched,
)
from assignors.clients.kafka_python.record_batches import extent, slices
from assignors.network.route import TRANSIENT

log = logging.getLogger("assignors.consumer")

# The last to name topics, not their ids, and the earliest to tell of a cut log (Kafka 2.7).
_VERSION = 12
_SPARE_WAIT_MS = 50
_OVERDUE_SECONDS = 2.0
_PIECE_OVERHEAD = 1024
_LOST_SESSION = (errors.FetchSessionIdNotFoundError, errors.InvalidFetchSessionEpochError)


class _FetchChannel:
    """A connection to a broker, which answers one fetch at a time."""

    def __init__(self, name: str, session: FetchSession, wait_ms: int) -> None:
        self.name, self.session, self.wait_ms = name, session, wait_ms
        self.cursors: Mapping[TopicPartition, Cursor] = {}
        """Those of the latest fetch."""
        self.busy_since: float | None = None


class FetchSender:
    """Other threads hold `lock` to call it, or to touch its cursors and `prefetched`."""

    def __init__(
        self,
        network: ReaderNetwork,
        config: Mapping[str, Any],
        metrics: FetchMetrics | None,
        on_arrival: Callable[[], None],
    ) -> None:
        self.lock = threading.RLock()
        self.cursors: dict[TopicPartition, Cursor] = {}
        self.prefetched = Prefetched()
        self.failure: Exception | None = None
        """A bug, on the I/O thread."""
        self.read_committed = bool(IsolationLevel.build_from(config["isolation_level"]))
        self._network, self._config = network, config
        self._metrics, self._on_arrival = metrics, on_arrival
        self._leaders = Leaders(network, self._topics)
        self._expected: Collection[str] = ()
        self._channels: dict[int, tuple[_FetchChannel, _FetchChannel]] = {}
        self._by_node: dict[int, dict[TopicPartition, Cursor]] = {}
        self._replan_due = self._refreshing = self._blind_to_cuts = False
        self._start(self._watch)

    def replan(self) -> None:
        """Call it after a change to the cursors, or when there is room again."""
        if not self._replan_due:
            self._replan_due = True
            self._start(self._plan)

    def expect(self, topics: Collection[str]) -> None:
        """Connect to the leaders of these topics."""
        self._expected = topics
        self._start(self._warm_up)

    def _start(self, work: Callable[..., Coroutine[Any, Any, None]], *arguments: Any) -> None:
        async def guarded() -> None:
            try:
                await work(*arguments)
            except Exception as error:
                self.failure = error
                self._on_arrival()

        self._network.start(guarded)

    def _topics(self) -> set[str]:
        with self.lock:
            return {*self._expected, *(name.topic for name in self.cursors)}

    async def _plan(self) -> None:
        with self.lock:
            self._replan_due, self._by_node = False, defaultdict(dict)
            for name, cursor in self.cursors.items():
                if cursor.paused or cursor.stopped:
                    continue
                if (leader := self._leaders.of.get(name)) is None:
                    self._refresh()
                elif cursor.replica is not None and cursor.replica in self._leaders.addresses:
                    self._by_node[cursor.replica][name] = cursor
                else:
                    self._by_node[leader.node][name] = cursor
            for node in self._by_node:
                self._ask(node)

    def _ask(self, node: int) -> None:
        cursors = self._by_node.get(node)
        if self._replan_due or not cursors or not self.prefetched.has_room(node):
            return
        main, spare = self._channels_to(node)
        if main.busy_since is None:
            self._send(node, main, cursors)
        elif spare.busy_since is None:
            # Until the long poll ends. Of two replies from one offset, the later is dropped.
            late = {name: c for name, c in cursors.items() if main.cursors.get(name) is not c}
            if late:
                self._send(node, spare, late)

    def _channels_to(self, node: int) -> tuple[_FetchChannel, _FetchChannel]:
        if node not in self._channels:
            config, wait_ms = self._config, self._config["fetch_max_wait_ms"]
            session = partial(FetchSession, config["max_partition_fetch_bytes"])
            incremental = config["enable_incremental_fetch_sessions"]
            self._channels[node] = (
                _FetchChannel(f"{node}-fetch", session(incremental=incremental), wait_ms),
                _FetchChannel(
                    f"{node}-spare", session(incremental=False), min(wait_ms, _SPARE_WAIT_MS)
                ),
            )
        return self._channels[node]

    def _send(
        self, node: int, channel: _FetchChannel, cursors: Mapping[TopicPartition, Cursor]
    ) -> None:
        before = channel.cursors
        has_moved = (before.get(name, cursor) is not cursor for name, cursor in cursors.items())
        if cursors is not before and any(has_moved):
            channel.session.restart()  # Or the broker would not tell the log's end again.
        leaders, config = self._leaders.of, self._config
        wanted = {name: (c.offset, c.epoch, leaders[name].epoch) for name, c in cursors.items()}
        channel.cursors, channel.busy_since = cursors, monotonic()
        request = FetchRequest(
            max_wait_ms=channel.wait_ms,
            min_bytes=config["fetch_min_bytes"],
            max_bytes=config["fetch_max_bytes"],
            isolation_level=int(self.read_committed),
            rack_id=config["client_rack"] or "",
            min_version=4,
            max_version=_VERSION,
            **channel.session.fields(wanted),
        )
        self._network.name(channel.name, self._leaders.addresses[node])
        self._start(self._exchange, node, channel, request, wanted)

    async def _exchange(
        self,
        node: int,
        channel: _FetchChannel,
        request: Any,
        wanted: Mapping[TopicPartition, Wanted],
    ) -> None:
        sent_at, pause = monotonic(), 0.0
        try:
            reply = await self._network.exchange(request, channel.name)
            if reply.error_code:
                raise errors.for_code(reply.error_code)()
        except _LOST_SESSION:
            channel.session.restart()
        except errors.KafkaError as error:
            log.debug("A fetch from broker %s failed: %r", node, error)
            channel.session.restart()
            with self.lock:
                for cursor in channel.cursors.values():
                    self._find_again(cursor)
        else:
            channel.session.succeeded(reply.session_id)
            self._blind_to_cuts = reply.API_VERSION < _VERSION
            pause = (reply.throttle_time_ms or 0) / 1000
            self._take_reply(node, channel, reply, wanted, sent_at)
        if pause:
            await self._network.loop.sleep(pause)
        with self.lock:
            channel.busy_since = None
            self._ask(node)

    def _take_reply(
        self,
        node: int,
        channel: _FetchChannel,
        reply: Any,
        wanted: Mapping[TopicPartition, Wanted],
        sent_at: float,
    ) -> None:
        with self.lock:
            for topic in reply.responses:
                for data in topic.partitions:
                    name = TopicPartition(topic.topic, data.partition_index)
                    cursor = channel.cursors.get(name)
                    if cursor and not cursor.stopped and cursor.offset == wanted[name][0]:
                        self._take(node, cursor, data)
        self._on_arrival()
        if self._metrics:
            self._metrics.end_reply(monotonic() - sent_at)

    def _take(self, node: int, cursor: Cursor, data: Any) -> None:
        name, error = cursor.name, errors.for_code(data.error_code)
        out_of_range = error is errors.OffsetOutOfRangeError
        if issubclass(error, TRANSIENT) or (out_of_range and cursor.replica is not None):
            self._find_again(cursor)
        elif out_of_range or (data.diverging_epoch and data.diverging_epoch.end_offset >= 0):
            self._fail(cursor, InvalidPositionError())
        elif data.error_code:
            self._fail(cursor, error(f"reading partition {name.partition} of topic {name.topic}"))
        elif data.preferred_read_replica is not None and data.preferred_read_replica >= 0:
            if data.preferred_read_replica not in self._leaders.addresses:
                self._find_again(cursor)
            cursor.replica = data.preferred_read_replica
            self.replan()
        else:
            cursor.high_watermark = data.high_watermark
            cursor.end = data.last_stable_offset if self.read_committed else data.high_watermark
            if data.records and not cursor.paused:
                self._take_records(node, cursor, data)

    def _take_records(self, node: int, cursor: Cursor, data: Any) -> None:
        batches = bytes(data.records)
        if (found := extent(batches)) is None:
            self._fail(cursor, errors.CorruptRecordError(f"{cursor.name} gave no whole batch"))
            return
        aborted = [
            (each.first_offset, each.producer_id) for each in data.aborted_transactions or ()
        ]
        check_crcs = self._config["check_crcs"]
        content = slices(cursor.name, batches, cursor.offset, aborted, check_crcs=check_crcs)
        cursor.offset, cursor.epoch = max(found.next_offset, cursor.offset), found.leader_epoch
        size = len(batches) + _PIECE_OVERHEAD
        self.prefetched.add(cursor, Piece(content, node, size, cursor.offset, cursor.epoch))
        # A broker fills its reply from the front, so those that got nothing go first next time.
        for order in (self.cursors, self._by_node.get(node, {})):
            if order.get(cursor.name) is cursor:
                order[cursor.name] = order.pop(cursor.name)
        if self._metrics:
            lag = data.high_watermark - cursor.position
            self._metrics.add(cursor.name.topic, len(batches), found.records, lag)

    def _fail(self, cursor: Cursor, error: Exception) -> None:
        """A paused partition meets its error again when it is resumed."""
        if not cursor.paused:
            cursor.stopped = True
            self.prefetched.add(cursor, Piece(error))
            self._on_arrival()
            self.replan()

    def _find_again(self, cursor: Cursor) -> None:
        """It waits for the next metadata, which is what spaces out its attempts."""
        cursor.replica = None
        self._leaders.of.pop(cursor.name, None)
        self.replan()

    def _refresh(self) -> None:
        if not self._refreshing:
            self._refreshing = True
            self._start(self._learn_leaders)

    async def _learn_leaders(self) -> None:
        await self._leaders.refresh()
        with self.lock:
            self._refreshing = False
            if self._blind_to_cuts:
                for name, cursor in self.cursors.items():
                    leader = self._leaders.of.get(name)
                    if leader and 0 <= cursor.epoch < leader.epoch and not cursor.stopped:
                        self._fail(cursor, InvalidPositionError())  # The caller checks the epochs.
            self.replan()

    async def _warm_up(self) -> None:
        if not self._refreshing:  # Else it is reading already.
            self._refreshing = True
            await self._learn_leaders()
            for node in {leader.node for leader in self._leaders.of.values()}:
                main, _ = self._channels_to(node)
                self._network.name(main.name, self._leaders.addresses[node])
                self._network.get_connection(main.name)

    async def _watch(self) -> None:
        """A frozen leader sends no error, and a follower is chosen only for a while."""
        longest_wait = self._config["fetch_max_wait_ms"] / 1000 + _OVERDUE_SECONDS
        max_age, renewed_at = self._config["metadata_max_age_ms"] / 1000, monotonic()
        while not self._network.closed:
            await self._network.loop.sleep(_OVERDUE_SECONDS)
            now = monotonic()
            with self.lock:
                if now - renewed_at >= max_age and self.cursors:
                    renewed_at = now
                    for cursor in self.cursors.values():
                        cursor.replica = None
                    self._refresh()
                for main, _ in self._channels.values():
                    if main.busy_since is not None and now - main.busy_since > longest_wait:
                        self._refresh()
