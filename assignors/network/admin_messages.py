"""The requests that only a tool sends, and their form on the wire. None of them changes anything.

Each is about several groups or topics, and is replied to with an answer or an exception for each.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from kafka.protocol import admin, consumer
from kafka.protocol.sasl import SaslHandshakeRequest

from assignors.network import consumer_group_api
from assignors.network.messages import Request
from assignors.network.wire import Exchange, Wire, error_for

_TOPIC_RESOURCE = 2
# The stubs of these leave out the tuples and nulls that they accept.
_admin: Any = admin
_consumer: Any = consumer
_new: Any = consumer_group_api


class ListedGroup(NamedTuple):
    protocol_type: str
    """Such as "consumer", "connect" or "share". It is empty for a group that only commits."""
    type: str
    """Such as "classic" or "consumer". It is empty before Kafka 3.8."""


@dataclass(eq=False)
class SaslHandshake(Request):
    """What a broker answers before a login. Replied to with None."""

    mechanism: str


@dataclass(eq=False)
class ListGroups(Request):
    """Replied to with a `ListedGroup` for each group that the broker coordinates."""


@dataclass(eq=False)
class DescribeGroups(Request):
    """The answers are the broker's own descriptions."""

    groups: Sequence[str]
    consumer_protocol: bool


@dataclass(eq=False)
class FetchCommits(Request):
    """The answers are offsets by topic and partition. Before Kafka 3.0, it takes only one group."""

    groups: Sequence[str]


@dataclass(eq=False)
class DescribeTopicConfigs(Request):
    """The answers are values by name."""

    topics: Sequence[str]
    names: Sequence[str]


class AdminWire(Wire):
    """Encodes these requests as well as a member's."""

    def exchange(self, request: Request) -> Exchange:
        match request:
            case SaslHandshake(mechanism=mechanism):
                return SaslHandshakeRequest(mechanism=mechanism, max_version=1), lambda _: None
            case ListGroups():
                return _admin.ListGroupsRequest(max_version=5), _listed
            case DescribeGroups(groups=groups, consumer_protocol=True):
                return _new.ConsumerGroupDescribeRequest(group_ids=groups), _described
            case DescribeGroups(groups=groups):
                return _admin.DescribeGroupsRequest(groups=groups, max_version=5), _described
            case FetchCommits(groups=groups):
                return _fetch_commits(groups)
            case DescribeTopicConfigs(topics=topics, names=names):
                resources = [(_TOPIC_RESOURCE, topic, names) for topic in topics]
                return _admin.DescribeConfigsRequest(resources=resources, max_version=4), _configs
        return super().exchange(request)


def _listed(response: Any) -> dict[str, ListedGroup]:
    if error := error_for(response.error_code, "the list of groups"):
        raise error
    return {
        group.group_id: ListedGroup(group.protocol_type or "", (group.group_type or "").lower())
        for group in response.groups
    }


def _described(response: Any) -> dict[str, Any]:
    return {
        group.group_id: error_for(group.error_code, group.group_id) or group
        for group in response.groups
    }


def _fetch_commits(groups: Sequence[str]) -> Exchange:
    request_class = _consumer.OffsetFetchRequest
    if len(groups) == 1:
        request = request_class(group_id=groups[0], topics=None, min_version=2, max_version=7)
        return request, lambda response: {groups[0]: _commits(response, groups[0])}
    asked = [request_class.OffsetFetchRequestGroup(group_id=name, topics=None) for name in groups]
    request = request_class(groups=asked, min_version=8, max_version=8)
    return request, lambda response: {g.group_id: _commits(g, g.group_id) for g in response.groups}


def _commits(reply: Any, group: str) -> dict[str, dict[int, int]] | Exception:
    commits: dict[str, dict[int, int]] = {}
    for topic in reply.topics:
        for each in topic.partitions:
            if each.committed_offset >= 0:
                commits.setdefault(topic.name, {})[each.partition_index] = each.committed_offset
    return error_for(reply.error_code, group) or commits


def _configs(response: Any) -> dict[str, dict[str, str] | Exception]:
    return {
        each.resource_name: error_for(each.error_code, each.resource_name)
        or {config.name: config.value for config in each.configs}
        for each in response.results
    }
