"""Reading a cluster that fails for a moment, or for good."""

import math
import socket

import pytest
from kafka import errors

from simulator.errors import InputError
from simulator.importers import read_live
from tests.real_groups.by_hand import commit, write_aged
from tests.support.proxy import Proxy

APIS = "FindCoordinator", "DescribeGroups", "OffsetFetch", "Metadata", "ListOffsets"


@pytest.fixture(scope="module")
def group(broker):
    topic = broker.create_topic(2)
    write_aged(broker, topic, [[600] * 5, [60] * 2])
    commit(broker, topic, topic, [1, 2])
    return topic


def read(address, group, timeout=120):
    return read_live(address, group, timeout=timeout, sample=0)


def test_every_request_is_tried_again(broker, group):
    with Proxy(broker) as proxy:
        for api in APIS:
            proxy.hang_up_on(api)
        assert read(proxy.bootstrap, group).groups[group].lag == {group: {0: 4, 1: 0}}
        for error in errors.NotCoordinatorError, errors.UnknownError:
            for api in APIS:
                proxy.fail_replies(api, error)
            assert read(proxy.bootstrap, group).groups[group].lag == {group: {0: 4, 1: 0}}


def test_an_error_is_never_taken_for_an_offset_and_configs_are_not_needed(broker, group):
    with Proxy(broker) as proxy:
        proxy.fail_replies("DescribeConfigs", errors.TopicAuthorizationFailedError, math.inf)
        assert read(proxy.bootstrap, group).groups[group].oldest.partition == 0
        proxy.fail_replies("ListOffsets", errors.InvalidRequestError, math.inf)
        with pytest.raises(InputError, match=r"cannot read from .*InvalidRequestError"):
            read(proxy.bootstrap, group)


def test_a_silent_bootstrap_server_leaves_time_for_the_next(broker, group, monkeypatch):
    monkeypatch.setattr("random.shuffle", lambda hosts: None)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        servers = f"127.0.0.1:{silent.getsockname()[1]},{broker.bootstrap}"
        assert group in read(servers, group, timeout=12).groups
        silent.settimeout(0)
        silent.accept()[0].close()  # It was asked.
