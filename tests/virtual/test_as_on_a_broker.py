"""The consumer's real-broker tests, run once more on a `Cluster`. Both must pass them alike."""

import sys
from importlib import import_module

import pytest

from tests.consumer.conftest import how  # noqa: F401
from tests.consumer.support import CLIENTS, Rig
from tests.consumer.test_concurrency import start  # noqa: F401
from tests.consumer.test_polling import mid_rebalance  # noqa: F401
from tests.virtual.stand_ins import Virtually

MODULES = (
    "backlog",
    "cancellation",
    "changing_loops",
    "concurrency",
    "consumer_protocol",
    "guarantees",
    "hand_over",
    "large_records",
    "membership",
    "own_transactions",
    "polling",
    "runtime",
    "serving",
    "topics",
)
# A test that names one of these has a real network or another process in it.
REAL = {
    "proxy",
    "Proxy",
    "reading",
    "old_broker",
    "run_program",
    "subprocess",
    "bytes_received",
}
SHORT_SESSION = "its session is shorter than a broker allows by default"
REAL_THREADS = "it is about real threads"
LEFT_OUT = {
    "test_a_group_that_the_broker_assigns_for": "it has a stock client in the group",
    "test_delivery_goes_on_in_a_rebalance_that_outlasts_the_session_timeout": SHORT_SESSION,
    "test_nothing_is_delivered_once_the_session_may_have_ended": SHORT_SESSION,
    "test_the_leader_outlives_subscriptions_that_make_no_sense": "the trace reads subscriptions",
    "test_a_poll_loop_may_commit_in_transactions": "a stock client reads its output",
    "test_a_backlog_that_takes_longer_than_the_poll_interval_is_handled_once": SHORT_SESSION,
    "test_one_call_that_outlasts_the_poll_interval_is_reported_and_others_take_over": SHORT_SESSION,
    "test_handlers_in_pure_python_leave_room_for_heartbeats_and_commits": REAL_THREADS,
    "test_each_callback_is_called_once_when_many_handlers_commit": REAL_THREADS,
    "test_an_error_on_a_worker_outside_its_handler_is_raised": REAL_THREADS,
    "test_an_extra_is_loaded_only_on_request": "it uses no broker",
    "test_effectively_once_by_key_applies_each_message_once": "PostgreSQL is behind a socket",
    "test_run_ends_on_a_signal": "it sends a real signal",
    "test_the_coordinator_metrics_are_filled": "kafka-python's metrics need its network client",
    "test_time_spent_joining_is_not_idle_time": "it starts a broker of its own",
}


@pytest.fixture
def broker(request):
    with Virtually(sys.modules[request.function.__module__]) as virtually:
        yield virtually.broker


@pytest.fixture
def rig(broker):
    with Rig(broker) as made:
        yield made


@pytest.fixture(params=CLIENTS)
def group(broker, request):
    with Rig(broker, client=request.param) as made:
        yield made


def _can_be_simulated(test):
    code = test.__code__
    return test.__name__ not in LEFT_OUT and REAL.isdisjoint(code.co_names + code.co_varnames)


for module in MODULES:
    for name, test in vars(import_module(f"tests.consumer.test_{module}")).items():
        if name.startswith("test_") and _can_be_simulated(test):
            assert name not in globals(), f"two tests are named {name}"
            globals()[name] = test
