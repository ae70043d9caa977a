"""A member that hands over, on a real broker, under both protocols."""

import threading
from collections import Counter

from assignors import RangeAssignor
from tests.consumer.protocols import ProtocolRig, either_client, either_protocol
from tests.consumer.support import Handler, field, place
from tests.support.proxy import Proxy


class Exclusive(Handler):
    """Notes a partition that two members are handling at once."""

    def __init__(self):
        super().__init__(seconds=0.005)
        self.clashes, self._in_hand = [], {}

    def __call__(self, record, connection=None):
        partition, thread = field(record, "partition"), threading.get_ident()
        if self._in_hand.setdefault(partition, thread) != thread:
            self.clashes.append(place(record))
        super().__call__(record)
        self._in_hand.pop(partition, None)


def group_of(rig, size, handler, **settings):
    members = [rig.start(handler, rig.consumer(**settings)) for _ in range(size)]
    rig.wait_for_shares(*members)
    return members


def hand_over(*members):
    for member in members:
        member.hand_over()
    for member in members:
        member.outcome.result(60)


@either_protocol
@either_client
def test_hand_overs_that_meet_each_other_and_a_join_repeat_nothing(broker, protocol, client):
    with ProtocolRig(broker, protocol, client) as rig:
        handler = Exclusive()
        first, second, staying = group_of(rig, 3, handler)
        rig.send(150)
        newcomer = rig.start(handler)
        hand_over(first, second)
        rig.wait_for_shares(staying, newcomer)
        rig.wait_until_committed()
        assert Counter(handler.seen) == Counter(rig.sent) and not handler.clashes
        hand_over(staying, newcomer)
        assert not staying.assignment()


@either_protocol
def test_it_handles_records_until_the_others_have_heard(broker, protocol):
    with Proxy(broker) as proxy, ProtocolRig(broker, protocol) as rig:
        handler = Handler()
        leaving = rig.start(handler)
        staying = rig.start(Handler(), rig.consumer(bootstrap_servers=proxy.bootstrap))
        rig.wait_for_shares(leaving, staying)
        own = sorted(leaving.assignment())
        proxy.freeze()
        leaving.hand_over()
        sent = rig.send(1, own)
        rig.wait(lambda: set(sent) <= set(handler.seen))
        proxy.thaw()
        leaving.outcome.result(60)
        rig.wait_for_shares(staying)
        assert all(rig.committed()[each] == 1 for each in own)


@either_protocol
def test_a_hand_over_that_meets_a_crash_ends_and_commits(broker, protocol):
    timers = {"heartbeat_ms": 300, "session_ms": 3_000}
    with Proxy(broker) as proxy, ProtocolRig(broker, protocol, **timers) as rig:
        handler = Handler()
        leaving, staying = (rig.start(handler) for _ in "ab")
        crashing = rig.start(handler, rig.consumer(bootstrap_servers=proxy.bootstrap))
        rig.wait_for_shares(leaving, staying, crashing)
        proxy.freeze()
        rig.send(20)
        hand_over(leaving)
        rig.wait_for_shares(staying)
        rig.wait_until_committed()
        proxy.thaw()
        assert set(handler.seen) == set(rig.sent)


@either_protocol
def test_a_static_member_keeps_its_place_unless_it_gives_it_up(broker, protocol):
    with ProtocolRig(broker, protocol, session_ms=60_000) as rig:

        def start(name):
            return rig.start(Handler(), rig.consumer(group_instance_id=name))

        staying, static = start("a"), start("b")
        rig.wait_for_shares(staying, static)
        own, generation = static.assignment(), staying.group_metadata().generation_id
        static.close()
        rig.wait_for_shares(staying, successor := start("b"))
        assert successor.assignment() == own
        assert staying.group_metadata().generation_id == generation

        for leave in hand_over, lambda member: member.close(leave_group=True):
            leave(successor)
            rig.wait(lambda: len(staying.assignment()) == len(rig.partitions), timeout=45)
            rig.wait_for_shares(staying, successor := start("b"))


def test_an_eager_member_just_leaves(broker):
    with ProtocolRig(broker, "classic") as rig:
        leaving, staying = group_of(rig, 2, Handler(), assignors=[RangeAssignor])
        generation = staying.group_metadata().generation_id
        hand_over(leaving)
        rig.wait_for_shares(staying)
        assert staying.group_metadata().generation_id == generation + 1
