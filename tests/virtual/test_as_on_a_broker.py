"""The consumer's real-broker tests, run once more on a `Cluster`. Both must pass them alike."""

import sys

import pytest

from tests.consumer import (
    test_concurrency,
    test_guarantees,
    test_membership,
    test_polling,
    test_topics,
)
from tests.consumer.conftest import how  # noqa: F401
from tests.consumer.support import CLIENTS, Rig
from tests.consumer.test_concurrency import start  # noqa: F401
from tests.consumer.test_polling import mid_rebalance  # noqa: F401
from tests.virtual.stand_ins import Virtually

SHORT_SESSION = "its session is shorter than a broker allows by default"
LEFT_OUT = {
    "test_a_group_that_the_broker_assigns_for": "it has a stock client in the group",
    "test_delivery_goes_on_in_a_rebalance_that_outlasts_the_session_timeout": SHORT_SESSION,
    "test_nothing_is_delivered_once_the_session_may_have_ended": SHORT_SESSION,
    "test_the_leader_outlives_subscriptions_that_make_no_sense": "the trace reads subscriptions",
    "test_an_extra_is_loaded_only_on_request": "it uses no broker",
    "test_effectively_once_by_key_applies_each_message_once": "PostgreSQL is behind a socket",
    "test_run_ends_on_a_signal": "it sends a real signal",
    "test_the_coordinator_metrics_are_filled": "kafka-python's metrics need its network client",
    "test_time_spent_joining_is_not_idle_time": "it starts a broker of its own",
}


@pytest.fixture
def simulated(request):
    with Virtually(sys.modules[request.function.__module__]) as virtually:
        yield virtually.broker


@pytest.fixture
def rig(simulated):
    with Rig(simulated) as made:
        yield made


@pytest.fixture(params=CLIENTS)
def group(simulated, request):
    with Rig(simulated, client=request.param) as made:
        yield made


for module in (test_concurrency, test_guarantees, test_membership, test_polling, test_topics):
    for name, test in vars(module).items():
        if name.startswith("test_") and name not in LEFT_OUT:
            globals()[name] = test
