"""The adapters in aiokafka's own producer and consumer, on a real broker."""

import asyncio
import threading
from contextlib import asynccontextmanager, closing

import pytest
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from aiokafka.errors import InconsistentGroupProtocolError
from kafka import KafkaConsumer

from assignors import (
    IdModAssignor,
    KeyPartitioner,
    RangeAssignor,
    ReservedPartitioner,
    RoundRobinAssignor,
    StickyAssignor,
)
from assignors.aio import AIOAssignor, AIOPartitioner
from tests.support.broker import unique
from tests.support.waiting import wait_until


class Members:
    """Starts consumers of both libraries in one new group, on a new topic of six partitions."""

    def __init__(self, broker):
        self.topic = broker.create_topic(6)
        self.settings = {
            "bootstrap_servers": broker.bootstrap,
            "group_id": unique("aio"),
            "heartbeat_interval_ms": 200,
            "session_timeout_ms": 30_000,
            "enable_auto_commit": False,
        }

    def _with(self, name, strategy):
        return self.settings | {"client_id": name, "partition_assignment_strategy": [strategy]}

    @asynccontextmanager
    async def aiokafka(self, name, assignor):
        consumer = AIOKafkaConsumer(self.topic, **self._with(name, AIOAssignor(assignor)))
        try:
            await consumer.start()
            yield consumer
        finally:
            await consumer.stop()

    @asynccontextmanager
    async def kafka_python(self, name, assignor):
        stop = threading.Event()

        def poll():
            while not stop.is_set():
                consumer.poll(2000)

        with closing(KafkaConsumer(self.topic, **self._with(name, assignor))) as consumer:
            # A rejoin that new metadata causes is abandoned if a poll times out, so learn it first.
            consumer.partitions_for_topic(self.topic)
            polling = asyncio.create_task(asyncio.to_thread(poll))
            try:
                yield consumer
            finally:
                stop.set()
                await polling


async def settled(*consumers):
    """Each consumer's partitions, once they split the topic evenly."""

    def even_split():
        shares = [sorted(tp.partition for tp in each.assignment()) for each in consumers]
        covered = sorted(number for share in shares for number in share) == list(range(6))
        return covered and len(set(map(len, shares))) == 1 and shares

    return await asyncio.to_thread(wait_until, even_split)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (RangeAssignor, RangeAssignor, [[0, 1, 2], [3, 4, 5]]),
        (RoundRobinAssignor, RoundRobinAssignor, [[0, 2, 4], [1, 3, 5]]),
        (IdModAssignor(slot=1, slots=2), IdModAssignor(slot=0, slots=2), [[1, 3, 5], [0, 2, 4]]),
    ],
    ids=["range", "roundrobin", "id-mod"],
)
def test_a_group_of_aiokafka_consumers(broker, first, second, expected):
    async def run(members):
        async with members.aiokafka("a", first) as a, members.aiokafka("b", second) as b:
            return await settled(a, b)

    assert asyncio.run(run(Members(broker))) == expected


@pytest.mark.parametrize("libraries", [("aiokafka", "kafka_python"), ("kafka_python", "aiokafka")])
def test_sticky_in_a_mixed_group_whichever_library_leads(broker, libraries):
    async def run(members):
        leader, follower = (getattr(members, library) for library in libraries)
        async with leader("b", StickyAssignor) as b:
            await settled(b)
            async with follower("c", StickyAssignor) as c:
                before = await settled(b, c)
                async with members.aiokafka("a", StickyAssignor) as a:
                    return before, await settled(b, c, a)

    before, after = asyncio.run(run(Members(broker)))
    assert all(set(now) < set(then) for then, now in zip(before, after[:2], strict=True))


def test_the_broker_keeps_aiokafka_out_of_a_cooperative_group(broker):
    async def run(members):
        async with members.kafka_python("a", IdModAssignor) as a:
            await settled(a)
            with pytest.raises(InconsistentGroupProtocolError):
                async with members.aiokafka("b", IdModAssignor) as b:
                    await b.getone()

    asyncio.run(run(Members(broker)))


@pytest.mark.parametrize(
    ("partitioner", "expected"),
    [
        (KeyPartitioner(), {b"order-1": 4, b"order-6": 3}),
        (KeyPartitioner("crc32"), {b"order-1": 1, b"order-6": 0}),
        (ReservedPartitioner("audit", partitions=2), {b"audit-1": 1, b"order-1": 0, None: 0}),
    ],
)
def test_producer_places_keys(broker, partitioner, expected):
    async def run(topic):
        async with AIOKafkaProducer(
            bootstrap_servers=broker.bootstrap, partitioner=AIOPartitioner(partitioner)
        ) as producer:
            return {k: (await producer.send_and_wait(topic, b"x", k)).partition for k in expected}

    assert asyncio.run(run(broker.create_topic(6))) == expected
