"""Groups and logs in exact states, made without consumers."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager

from kafka import KafkaConsumer, KafkaProducer, TopicPartition
from kafka.net import KafkaNetClient
from kafka.protocol.consumer import JoinGroupRequest, SyncGroupRequest
from kafka.structs import OffsetAndMetadata

from assignors.protocol import codec
from tests.support.waiting import wait_until


def commit(broker, name, topic, offsets):
    with closing(KafkaConsumer(bootstrap_servers=broker.bootstrap, group_id=name)) as consumer:
        consumer.commit(
            {
                TopicPartition(topic, n): OffsetAndMetadata(at, "", -1)
                for n, at in enumerate(offsets)
            }
        )


def write_aged(broker, topic, ages_by_partition):
    """A record for each age, in seconds."""
    now = time.time()
    with closing(KafkaProducer(bootstrap_servers=broker.bootstrap)) as producer:
        for partition, ages in enumerate(ages_by_partition):
            for age in ages:
                producer.send(topic, b"x", partition=partition, timestamp_ms=int(1e3 * (now - age)))
        producer.flush()


def member_of(topic, given, before=()):
    """A subscription and an assignment, for `joined_by_hand`."""
    sent = codec.Subscription([topic], None, {topic: before})
    return codec.write_subscription(sent), codec.write_assignment(codec.Assignment({topic: given}))


@contextmanager
def joined_by_hand(broker, name, protocol_type, members):
    """A stable group whose members send these subscriptions, and get these assignments."""
    with ExitStack() as stack:
        clients = [KafkaNetClient(bootstrap_servers=broker.bootstrap) for _ in members]
        for client in clients:
            stack.callback(client.close)
            client.check_version()
        (node,) = (each.node_id for each in clients[0].cluster.brokers())

        def join(client, member_id, subscription):
            request = JoinGroupRequest[3](
                name, 120_000, 120_000, member_id, protocol_type, [("range", subscription)]
            )
            return client.send_and_receive(node, request, 120_000)

        leader = join(clients[0], "", members[0][0])
        with ThreadPoolExecutor() as pool:
            pairs = zip(clients[1:], members[1:], strict=True)
            others = [pool.submit(join, client, "", sent) for client, (sent, _) in pairs]
            with broker.admin() as admin:
                wait_until(
                    lambda: len(admin.describe_groups([name])[name]["members"]) == len(members)
                )
            leader = join(clients[0], leader.member_id, members[0][0])
            ids = [leader.member_id, *(other.result().member_id for other in others)]
        assignments = [(key, given) for key, (_, given) in zip(ids, members, strict=True)]
        sync = SyncGroupRequest[2](
            name, leader.generation_id, leader.member_id, assignments=assignments
        )
        assert clients[0].send_and_receive(node, sync).error_code == 0
        yield
