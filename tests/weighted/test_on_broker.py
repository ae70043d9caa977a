from functools import partial

import pytest

from assignors import CooperativeStickyAssignor, CopartitionedAssignor, WeightedAssignor
from tests.consumer.support import CLIENTS, Rig
from tests.support.waiting import wait_until
from tests.weighted.race import HOT, Race


@pytest.mark.parametrize("client", CLIENTS)
def test_two_hot_partitions_on_one_member_are_parted_and_the_group_catches_up(broker, client):
    with (
        Race(broker, partial(WeightedAssignor, load="rate", cooldown=2), client) as ours,
        Race(broker, CooperativeStickyAssignor) as sticky,
    ):
        ours.wait_until_even()
        sticky.wait_until_even()

        def caught_up():
            ours.feed()
            sticky.feed()
            return ours.parted() and ours.lag() < HOT and ours.peak_lag <= sticky.peak_lag / 2

        wait_until(caught_up, explain=lambda: (ours.shares(), ours.peak_lag, sticky.peak_lag))
        assert not sticky.parted()
        wait_until(lambda: len(set(ours.handled)) == ours.sent.total())
        assert len(ours.handled) == ours.sent.total()


def test_joined_topics_stay_on_one_member(broker):
    with Rig(broker) as rig:
        topics = [rig.topic, broker.create_topic(4)]
        everything = [(topic, number) for topic in topics for number in range(4)]

        def join():
            return rig.member(topics=topics, partition_assignment_strategy=[CopartitionedAssignor])

        def settle(*members):
            rig.settle(*members, partitions=everything)
            for member in members:
                numbers = {partition.partition for partition in member.assignment()}
                assert member.assignment() == {(topic, n) for topic in topics for n in numbers}

        first, second, third = join(), join(), join()
        settle(first, second, third)
        second.close()
        settle(first, third)
