"""A consuming application on each Python client, written as that client's users write one."""

import logging
import os
import queue
import signal
import threading
import time
from collections import deque
from contextlib import suppress

import confluent_kafka
from kafka import ConsumerRebalanceListener, KafkaConsumer, TopicPartition, errors

from assignors import GroupConsumer, confluent

PULSE = 0.25


def main(client, pipe, job):
    logging.basicConfig(level=os.environ.get("PYTHON_MEMBER_LOG", logging.CRITICAL + 1))
    program = {
        "kafka-python": KafkaPython,
        "group-consumer": Ours,
        "group-consumer-confluent": OursOnConfluent,
        "librdkafka": Librdkafka,
    }
    program[client](pipe, **job).run()


class Program(ConsumerRebalanceListener):
    def __init__(self, pipe, config, handler_ms, delivery, database):
        self._pipe = pipe
        self._config = config
        self._handler_ms = handler_ms
        self._delivery = delivery
        self._database = database
        self._commits_first = delivery == "at-most-once"
        self._automatic = config.get("enable.auto.commit", True) and not self._commits_first
        self._telling = threading.Lock()
        self._subscriptions = queue.SimpleQueue()
        self._awake = threading.Event()
        self._awake.set()
        self._leaving = False

    def _tell(self, kind, detail=None):
        with self._telling:
            self._pipe.send((time.time(), kind, detail))

    def run(self):
        for work in self._take_orders, self._report_starvation:
            threading.Thread(target=work, daemon=True).start()
        try:
            self._consumer = self._connect()
            self._tell("ready")
            self._take_subscription()
            while not self._leaving:
                self._wait_while_asleep()
                if self._subscriptions.empty():
                    self._poll()
                else:
                    self._take_subscription()
            self._consumer.close()
        except Exception as error:
            self._tell("died", repr(error))
        self._tell("ended")
        os._exit(0)  # An application that has died does not close its client.

    def _take_subscription(self):
        self._subscribe(self._subscriptions.get())
        self._tell("subscribed")

    def _subscribe(self, topics):
        self._consumer.subscribe(topics, listener=self)

    def _take_orders(self):
        with suppress(EOFError, ConnectionResetError):
            while True:
                match self._pipe.recv():
                    case "subscribe", {"topics": topics}:
                        self._subscriptions.put(topics)
                    case "sleep", _:
                        self._awake.clear()
                    case "wake", _:
                        self._awake.set()
                    case "leave", _:
                        self._leave()
                    case "hand over", _:
                        self._hand_over()
        os.kill(os.getpid(), signal.SIGKILL)  # Whoever started it is gone.

    def _leave(self):
        self._leaving = True
        self._awake.set()

    def _hand_over(self):
        self._leave()

    def _has_orders(self):
        return self._leaving or not self._awake.is_set() or not self._subscriptions.empty()

    def _report_starvation(self):
        while True:
            due = time.time() + PULSE
            time.sleep(PULSE)
            if (late := time.time() - due) > PULSE:
                self._tell("starved", late)

    def _wait_while_asleep(self):
        if not self._awake.is_set():
            self._tell("asleep")
            self._awake.wait()

    def _handle(self, topic, partition, offset, headers, connection=None):
        time.sleep(self._handler_ms / 1000)
        self._wait_while_asleep()
        serial = next((int(value) for name, value in headers or () if name == "serial"), None)
        if connection is not None:
            connection.exec_driver_sql("insert into effects values (?)", (serial,))
        self._tell("handled", (topic, partition, offset, serial))

    def _handle_record(self, record, connection=None):
        self._handle(record.topic, record.partition, record.offset, record.headers, connection)

    def _keywords(self):
        return {name.replace(".", "_"): value for name, value in self._config.items()}

    def _tell_of(self, kind, partitions):
        self._tell(kind, [(each.topic, each.partition) for each in partitions])

    def on_partitions_assigned(self, assigned):
        self._tell_of("assigned", assigned)

    def on_partitions_revoked(self, revoked):
        self._tell_of("revoked", revoked)

    def on_partitions_lost(self, lost):
        self._tell_of("lost", lost)


class _Wakeup(Exception):
    """Ends a long poll between two rebalances, like Java's `wakeup()`."""


class KafkaPython(Program):
    """Its polls are long, because kafka-python mishandles a rebalance that outlasts one."""

    def _connect(self):
        has_orders = self._has_orders

        class Interruptible(KafkaConsumer):
            # Nothing public ends a poll. Should this private name go, no member would ever leave.
            def _poll_once(self, *arguments, **options):
                if has_orders():
                    raise _Wakeup
                return super()._poll_once(*arguments, **options)

        consumer = Interruptible(**self._keywords() | {"enable_auto_commit": self._automatic})
        consumer.topics()  # Its first request for metadata would swallow that of `subscribe`.
        return consumer

    def _poll(self):
        try:
            polled = self._consumer.poll(600_000)
        except _Wakeup:
            return
        in_hand = deque(record for records in polled.values() for record in records)
        if not self._commits_first or self._commit():
            while in_hand and not self._leaving:
                self._handle_record(in_hand.popleft())
        for record in reversed(in_hand):
            self._consumer.seek(TopicPartition(record.topic, record.partition), record.offset)
        if in_hand or not (self._automatic or self._commits_first):
            self._commit()

    def _commit(self):
        try:
            self._consumer.commit()
        except (errors.CommitFailedError, errors.RebalanceInProgressError):
            return False
        return True


class Ours(Program):
    def _connect(self):
        self._processed = self._open_database() if self._delivery == "effectively-once" else None
        consumer = self._new_consumer()
        self._running = self._handing_over = False
        threading.Thread(target=self._stop_for_orders, args=[consumer], daemon=True).start()
        return consumer

    def _new_consumer(self):
        return GroupConsumer(**self._keywords())

    def _hand_over(self):
        self._handing_over = True
        self._consumer.hand_over()

    def _open_database(self):
        # Only these few members pay for the import.
        import sqlalchemy

        from assignors.sql import ProcessedRecords

        engine = sqlalchemy.create_engine(f"sqlite:///{self._database}?timeout=60")
        with engine.begin() as connection:
            connection.exec_driver_sql("create table if not exists effects (serial)")
        return ProcessedRecords(engine)

    def _stop_for_orders(self, consumer):
        while True:
            time.sleep(0.05)
            if self._running and self._has_orders():
                consumer.stop()

    def _poll(self):
        self._running = True
        self._consumer.run(self._handle_record, self._delivery, processed=self._processed)
        self._running = False
        self._leaving |= self._handing_over


class OursOnConfluent(Ours):
    def _new_consumer(self):
        return confluent.GroupConsumer(self._config | {"logger": logging.getLogger("librdkafka")})

    def _subscribe(self, topics):
        self._consumer.subscribe(
            topics,
            on_assign=lambda _, partitions: self.on_partitions_assigned(partitions),
            on_revoke=lambda _, partitions: self.on_partitions_revoked(partitions),
            on_lost=lambda _, partitions: self.on_partitions_lost(partitions),
        )

    def _handle_record(self, message, connection=None):
        where = message.topic(), message.partition(), message.offset()
        self._handle(*where, message.headers(), connection)


class Librdkafka(Program):
    """It stores an offset only once its record is handled. A poll's worth is `max.poll.records`."""

    def _connect(self):
        config = self._config | {"enable.auto.commit": self._automatic}
        self._batch_size = config.pop("max.poll.records", 1)
        self._in_hand = deque()
        ours = {"enable.auto.offset.store": False, "logger": logging.getLogger("librdkafka")}
        return confluent_kafka.Consumer(config | ours)

    def _subscribe(self, topics):
        self._consumer.subscribe(
            topics,
            on_assign=lambda _, partitions: self.on_partitions_assigned(partitions),
            on_revoke=lambda _, partitions: self._give_up("revoked", partitions),
            on_lost=lambda _, partitions: self._give_up("lost", partitions),
        )

    def _give_up(self, kind, partitions):
        gone = {(each.topic, each.partition) for each in partitions}
        self._in_hand = deque(m for m in self._in_hand if (m.topic(), m.partition()) not in gone)
        if kind == "revoked" and not self._automatic:
            self._commit()
        self._tell_of(kind, partitions)

    def _poll(self):
        while len(self._in_hand) < self._batch_size:
            message = self._consumer.poll(0 if self._in_hand else 0.1)
            if message is None:
                break
            if not (error := message.error()):
                self._in_hand.append(message)
            elif error.fatal() or error.code() in _DEADLY:
                raise confluent_kafka.KafkaException(error)
        polled, self._in_hand = self._in_hand, deque()
        if not polled:
            return
        if self._commits_first and not self._commit(_offsets_after(polled)):
            for message in reversed(polled):
                self._consumer.seek(_position(message, message.offset()))
            return
        handled = []
        while polled and not self._leaving:
            handled.append(message := polled.popleft())
            self._handle(message.topic(), message.partition(), message.offset(), message.headers())
        if self._commits_first:
            if polled:
                first = {(m.topic(), m.partition()): m for m in reversed(polled)}
                self._commit([_position(m, m.offset()) for m in first.values()])
        elif handled:
            # It refuses offsets of partitions that it has lost in the meantime.
            with suppress(confluent_kafka.KafkaException):
                self._consumer.store_offsets(offsets=_offsets_after(handled))
            if not self._automatic:
                self._commit()

    def _commit(self, offsets=None):
        try:
            self._consumer.commit(asynchronous=False, **{"offsets": offsets} if offsets else {})
        except confluent_kafka.KafkaException:
            return False
        return True


_DEADLY = (
    confluent_kafka.KafkaError._FATAL,
    confluent_kafka.KafkaError.INCONSISTENT_GROUP_PROTOCOL,
)


def _position(message, offset):
    return confluent_kafka.TopicPartition(message.topic(), message.partition(), offset)


def _offsets_after(messages):
    last = {(message.topic(), message.partition()): message for message in messages}
    return [_position(message, message.offset() + 1) for message in last.values()]
