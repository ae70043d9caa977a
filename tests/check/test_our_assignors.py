"""The property suite: our own assignors under the search that users get."""

import pytest
from hypothesis import seed, settings
from hypothesis.stateful import run_state_machine_as_test

from simulator.hosts import plugins
from simulator.testing import Space, check_assignor, group_machine

OURS = [name for name in plugins.ASSIGNORS if ":" not in name] + ["id-mod(slots=3)"]
COOPERATIVE = [name for name in OURS if name not in ("range", "roundrobin", "sticky")]
PROMISES = {
    "range": ["order-independent", "copartitioned"],
    "roundrobin": ["order-independent"],
    "id-mod": ["order-independent", "copartitioned"],
    "id-mod(slots=3)": ["order-independent", "copartitioned"],
    "cooperative-sticky": ["order-independent", "balanced", "sticky"],
    "sticky": ["order-independent", "balanced", "sticky"],
    "weighted": ["order-independent"],
    "copartitioned": ["order-independent", "copartitioned"],
}


def drive(machine, examples):
    quick = settings(machine.TestCase.settings, max_examples=examples, database=None)
    run_state_machine_as_test(seed(0)(machine), settings=quick)


class Unattached:
    """An assignor in a client that tells it nothing, so that it remembers what it owns."""

    def __init__(self, assignor):
        self._assignor = assignor

    def __getattr__(self, name):
        if name == "attach":
            raise AttributeError(name)
        return getattr(self._assignor, name)


@pytest.mark.parametrize("client", ["kafka-python", "incremental"])
@pytest.mark.parametrize("name", OURS)
def test_the_state_machine_finds_no_violation(name, client):
    space = Space(arguments=["slot", "weight"], clients=[client])
    drive(group_machine(name, space=space), examples=6)


@pytest.mark.parametrize("name", OURS)
def test_each_keeps_the_rules_and_its_own_promises(name):
    check_assignor(name, require=PROMISES[name], cases=100)


@pytest.mark.parametrize("name", COOPERATIVE)
def test_owned_partitions_from_memory_keep_the_rules(name):
    factory = plugins.load_assignor(name)
    check_assignor(lambda: Unattached(factory.build()), cases=100)


def test_members_may_restart_into_other_assignor_lists():
    def entry(name):
        return {"name": "id-mod", "slots": 3} if "(" in name else name

    # Lists that end in range share a protocol. The rest share one with some members only.
    lists = [[entry(name), "range"] for name in OURS if name != "range"]
    lists += [[entry(name), "cooperative-sticky"] for name in COOPERATIVE if "sticky" not in name]
    lists += [["range"], ["cooperative-sticky"], ["cooperative-sticky", "id-mod"]]
    drive(group_machine(None, space=Space(assignors=lists)), examples=60)
