"""Kafka's own assignors miss the optimum on a real broker, just where the simulator says.

`python -m benchmarks.java_findings` replays every finding, on three releases.
"""

import pytest

import simulator
from tests.hosts import jars, replay


@pytest.mark.parametrize(
    ("name", "config", "story"),
    [
        ("uniform", replay.UNIFORM, replay.STORIES[0]),
        ("cooperative-sticky", replay.COOPERATIVE, replay.STORIES[1]),
    ],
)
def test_a_finding_holds_with_real_consumers(broker, story, name, config):
    result = simulator.run(story.scenario(), f"java:{name}", classpath=jars.brokers())
    assert story.rule in [violation.rule for violation in result.violations]
    assert replay.times_worse_than_the_optimum(broker, story, config, copies=4) > 0
