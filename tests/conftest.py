"""Fixtures and policies for the whole suite."""

import gc
import os
import signal
from contextlib import ExitStack

import pytest
from hypothesis import HealthCheck, settings

from tests.support.broker import (
    OLD_VERSION,
    SHARED_BROKER,
    SHARED_OLD_BROKER,
    shared_broker,
    start_cluster,
)
from tests.support.java import why_unavailable
from tests.support.postgres import start_postgres
from tests.support.proxy import Proxy

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
# A shell's background job ignores Ctrl-C, and so would every program that a test starts.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def broker():
    with shared_broker() as running:
        yield running


@pytest.fixture(scope="session")
def old_broker():
    """Kafka 3.6, whichever version `broker` has."""
    with shared_broker(SHARED_OLD_BROKER, OLD_VERSION) as running:
        yield running


@pytest.fixture
def proxy(broker):
    with Proxy(broker) as running:
        yield running


@pytest.fixture(scope="session")
def default_broker():
    """One that holds a new group's first rebalance for 3 s, as Kafka does by default."""
    with start_cluster(settings={"group.initial.rebalance.delay.ms": 3000}) as running:
        yield running


@pytest.fixture(scope="session")
def postgres():
    with start_postgres() as server:
        yield server


def pytest_sessionstart(session):
    """Start the shared brokers for all of xdist's workers, which inherit their addresses."""
    config = session.config
    wanted = config.getoption("numprocesses", None) and "not java" not in config.option.markexpr
    if wanted and SHARED_BROKER not in os.environ and not why_unavailable():
        stack = ExitStack()
        config.add_cleanup(stack.close)
        os.environ[SHARED_BROKER] = stack.enter_context(shared_broker()).bootstrap
        old = stack.enter_context(shared_broker(SHARED_OLD_BROKER, OLD_VERSION))
        os.environ[SHARED_OLD_BROKER] = old.bootstrap


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"broker", "old_broker", "default_broker"} & set(item.fixturenames):
            item.add_marker("java")
        if item.get_closest_marker("java") and (reason := why_unavailable()):
            item.add_marker(pytest.mark.skip(reason=reason))


def pytest_collection_finish():
    """A full collection of all the test modules would stop every consumer's threads for seconds."""
    gc.collect()
    gc.freeze()


def _fail_a_skip_in_ci(report):
    if os.environ.get("CI") and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"no test may skip in CI: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_a_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_a_skip_in_ci((yield))
