"""Recorded logs cannot notice that our own consumer's lines have changed. This does."""

import logging

import pytest
from kafka import errors

from assignors import GroupConsumer
from tests.consumer.protocols import ProtocolRig
from tests.consumer.support import Handler
from tests.explain.support import explained, found
from tests.real_groups.stage import fill
from tests.support.broker import unique


def keep_log(caplog):
    caplog.set_level(logging.INFO, "assignors.consumer")
    caplog.handler.setFormatter(logging.Formatter("%(asctime)s %(name)s %(message)s"))


def test_a_consumer_that_is_made_again_and_again(broker, tmp_path, caplog):
    topic, group = broker.create_topic(2), unique("group")
    keep_log(caplog)
    settings = {"group_id": group, "client_id": "a", "auto_offset_reset": "earliest"}
    for _ in range(3):
        fill(broker, topic, [1])
        with GroupConsumer(topic, bootstrap_servers=broker.bootstrap, **settings) as consumer:
            consumer.run(lambda record, stop=consumer.stop: stop())
    diagnosis = explained(tmp_path, {"app.log": caplog.text})
    assert (diagnosis.group, found(diagnosis)) == (group, [("restart-loop", "a")])
    assert "It closed its consumer each time" in diagnosis.findings[0].message
    assert diagnosis.start.topics[topic].partitions == 2


@pytest.mark.parametrize(
    ("protocol", "error"),
    [("classic", errors.FencedInstanceIdError), ("consumer", errors.UnreleasedInstanceIdError)],
)
def test_two_consumers_with_one_instance_id(broker, tmp_path, caplog, protocol, error):
    """The classic coordinator fences the earlier one, and KIP-848's refuses the later."""
    keep_log(caplog)
    with ProtocolRig(broker, protocol) as rig:
        earlier = rig.start(Handler(), rig.consumer(group_instance_id="pod-0"))
        rig.wait_for_shares(earlier)
        soon = {"session_timeout_ms": 1_000} if protocol == "consumer" else {}
        later = rig.start(Handler(), rig.consumer(group_instance_id="pod-0", **soon))
        loser = later if protocol == "consumer" else earlier
        assert isinstance(loser.outcome.exception(60), error)
        diagnosis = explained(tmp_path, {"app.log": caplog.text})
    (finding,) = diagnosis.findings
    assert (finding.rule, finding.stated) == ("fenced", True)
    assert "the instance id 'pod-0'" in finding.lines[0].line
