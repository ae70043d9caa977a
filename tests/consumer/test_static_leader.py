"""A static leader that restarts goes on watching the group's topics, whatever the broker."""

from kafka import TopicPartition

from tests.consumer.support import Handler


def test_a_topic_that_grows_after_its_restart_is_read_whole(rig):
    # Before Kafka 3.2, JoinGroup cannot tell a returning member that it leads.
    settings = {"api_version": (2, 8), "metadata_max_age_ms": 300}
    other_topic = rig.broker.create_topic(1)

    def start(name, topics):
        return rig.start(Handler(), rig.consumer(topics, group_instance_id=name, **settings))

    leader = start("a", [rig.topic])
    rig.wait_for_shares(leader)
    follower = start("b", [other_topic])
    rig.wait(follower.assignment)
    leader.close()
    rig.wait_for_shares(start("a", [rig.topic]))
    rig.broker.grow_topic(other_topic, 2)
    rig.wait(lambda: TopicPartition(other_topic, 1) in follower.assignment())
