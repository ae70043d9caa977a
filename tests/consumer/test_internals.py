"""The private side of kafka-python that `GroupConsumer` stands on."""

import ast
import inspect

import pytest
from kafka import KafkaConsumer
from kafka.coordinator.base import BaseCoordinator
from kafka.coordinator.consumer import ConsumerCoordinator

from assignors.internals import consumer, coordinator, leader

# What we override, and the method of kafka-python's that must go on calling it.
OVERRIDES = {
    "poll": KafkaConsumer._poll_once,
    "time_to_next_poll": KafkaConsumer._poll_once,
    "close": KafkaConsumer.close,
    "commit_offsets_sync": KafkaConsumer.commit,
    "refresh_committed_offsets_if_needed": KafkaConsumer._refresh_committed_offsets,
    "group_protocols": BaseCoordinator._do_join_and_sync_async,
    "_do_join_and_sync_async": BaseCoordinator.join_group_async,
    "_process_sync_group_response": BaseCoordinator._do_join_and_sync_async,
    "reset_generation": BaseCoordinator.maybe_leave_group_async,
    "_handle_heartbeat_response": BaseCoordinator._send_heartbeat_request,
    "_handle_offset_commit_response": ConsumerCoordinator._send_offset_commit_request,
    "_send_offset_commit_request": ConsumerCoordinator._do_commit_offsets_async,
    "_invoke_rebalance_listener_async": ConsumerCoordinator._on_join_complete_async,
}


def paths_from_self(cls):
    """Every `self.a.b` in the source of `cls`."""
    nodes = ast.walk(ast.parse(inspect.getsource(cls)))
    texts = {ast.unparse(node) for node in nodes if isinstance(node, ast.Attribute)}
    return [
        path
        for name, *path in (text.split(".") for text in sorted(texts))
        if name == "self" and all(map(str.isidentifier, path))
    ]


def test_we_hide_nothing_of_the_coordinator_by_accident(rig):
    stock = rig.member(KafkaConsumer)._coordinator
    defined = vars(coordinator.MendedCoordinator) | vars(leader.InformedLeader)
    ours = [name for name in defined if not name.startswith("__")]
    assert {name for name in ours if hasattr(stock, name)} - {"_abc_impl"} == set(OVERRIDES)


@pytest.mark.parametrize("name", OVERRIDES)
def test_an_override_is_still_called_in_the_same_way(name):
    ours, theirs = getattr(coordinator.MendedCoordinator, name), getattr(ConsumerCoordinator, name)
    assert list(inspect.signature(ours).parameters) == list(inspect.signature(theirs).parameters)
    assert inspect.iscoroutinefunction(ours) == inspect.iscoroutinefunction(theirs)
    assert f".{name}" in inspect.getsource(OVERRIDES[name])


def test_every_attribute_that_we_read_or_write_exists(rig):
    """On a member that has not polled, so that none of them is one that we made by writing it."""
    member = rig.member(topics=[])
    member.assign(rig.partitions)
    batch = consumer.Batch(rig.partitions[0], [], member._coordinator)
    checked = 0
    for cls, root in [
        (coordinator.MendedCoordinator, member._coordinator),
        (leader.InformedLeader, member._coordinator),
        (consumer.MendedConsumer, member),
        (consumer.Batch, batch),
    ]:
        for path in paths_from_self(cls):
            value = root
            for name in path:
                value = value if value is None else getattr(value, name)
            checked += 1
    assert checked > 60


def test_a_poll_can_leave_positions_alone(rig):
    member = rig.member(KafkaConsumer, topics=[])
    member.assign(rig.partitions[:1])
    rig.send(2)
    assert member.poll(60_000, update_offsets=False)
    assert member.position(rig.partitions[0]) == 0


def test_watches_are_tended_inside_a_long_poll():
    ours, theirs = consumer.MendedConsumer._poll_once, KafkaConsumer._poll_once
    assert list(inspect.signature(ours).parameters) == list(inspect.signature(theirs).parameters)
    assert "._poll_once" in inspect.getsource(KafkaConsumer.poll)


def test_a_watch_is_shown_positions_and_log_ends(rig):
    seen = []
    member = rig.member()
    member._for_assignors.watch(0.01, lambda now, offsets: seen.append(offsets))
    rig.send(2)
    rig.read_everything(member)
    member.pause(*rig.partitions)
    rig.send(3)
    rig.poll_until(lambda: dict.fromkeys(rig.partitions, (2, 5)) in seen, member)
