"""The requests that we send to a cluster. All of them only describe or list.

kafka-python's admin client cannot describe a group on the consumer protocol, fails on one member's
garbled bytes and never forgets a coordinator, so most requests go through its connection manager.
"""

import time
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any, TypeVar

from kafka import errors
from kafka.protocol.admin import DescribeGroupsRequest
from kafka.protocol.consumer import ListOffsetsRequest, OffsetFetchRequest, OffsetSpec
from kafka.protocol.metadata import FindCoordinatorRequest

from assignors.network.consumer_group_api import ConsumerGroupDescribeRequest
from simulator.errors import InputError, quote, unknown
from simulator.importers.snapshot import OffsetsByTopic, SeenTopic

T = TypeVar("T")

_RETRY_SECONDS = 0.25
_NOT_FOUND = errors.GroupIdNotFoundError.errno


class NoSuchGroupError(InputError):
    pass


class LiveCluster:
    def __init__(self, admin: Any, retry_s: float) -> None:
        """`retry_s` should outlast the 9 seconds in which Kafka takes a dead broker for alive."""
        self._admin, self._retry_s = admin, retry_s
        self._coordinators: dict[str, int] = {}
        self._converted: set[str] = set()
        self._leaders: dict[str, list[int]] = {}
        self._offset_requests: dict[int, dict[int | None, Any]] = {}

    def describe(self, group: str) -> tuple[bool, Any]:
        """Whether the group is on the consumer protocol, and the broker's description of it."""
        for converted in (group in self._converted, group not in self._converted):
            ask = self._describe_consumer if converted else self._describe_classic
            if (described := self._retried(ask, group)) is not None:
                (self._converted.add if converted else self._converted.discard)(group)
                return converted, described
        raise self._not_found(group)

    def commits(self, group: str) -> OffsetsByTopic:
        return self._retried(self._commits, group)

    def topics(self, names: Collection[str]) -> dict[str, SeenTopic]:
        """Those that exist. They are the topics whose offsets `ends` and `starts` then give."""
        return self._retried(self._topics, sorted(names))

    def ends(self) -> OffsetsByTopic:
        return self._retried(self._offsets, OffsetSpec.LATEST)

    def starts(self) -> OffsetsByTopic:
        return self._retried(self._offsets, OffsetSpec.EARLIEST)

    def racks(self) -> dict[int, str | None]:
        brokers = self._retried(lambda _: self._admin.describe_cluster(), None)["brokers"]
        return {broker["broker_id"]: broker["rack"] for broker in brokers}

    def _retried(self, request: Callable[[Any], T], argument: object) -> T:
        deadline = time.monotonic() + self._retry_s
        while time.monotonic() < deadline:
            try:
                return request(argument)
            except errors.KafkaError as error:
                if not (error.retriable or isinstance(error, errors.UnknownBrokerIdError)):
                    raise
            self._coordinators.clear()
            self._offset_requests.clear()
            self._admin._manager.cluster.request_update()
            time.sleep(_RETRY_SECONDS)
            if request == self._offsets:
                self.topics(self._leaders)
        return request(argument)

    def _send(self, requests: dict[int | None, Any]) -> list[Any]:
        """Each request to its broker, or to any for None, all at once."""
        manager = self._admin._manager

        async def send() -> list[Any]:
            futures = [manager.send(request, node_id=node) for node, request in requests.items()]
            return [await future for future in futures]

        responses: list[Any] = manager.run(send)
        return responses

    def _ask_coordinator(self, group: str, request: Any) -> Any:
        if group not in self._coordinators:
            (found,) = self._send({None: FindCoordinatorRequest(key=group, max_version=3)})
            _check(found.error_code, group)
            self._coordinators[group] = found.node_id
        return self._send({self._coordinators[group]: request})[0]

    def _describe_classic(self, group: str) -> Any:
        (described,) = self._ask_coordinator(group, DescribeGroupsRequest(groups=[group])).groups
        if described.error_code != _NOT_FOUND:
            _check(described.error_code, group)
        if described.error_code or described.group_state == "Dead":
            return None
        if described.protocol_type not in ("consumer", ""):
            raise _no_consumers(group, described.protocol_type)
        return described

    def _describe_consumer(self, group: str) -> Any:
        request = ConsumerGroupDescribeRequest(group_ids=[group])  # type: ignore[no-untyped-call]
        try:
            (described,) = self._ask_coordinator(group, request).groups
        except errors.IncompatibleBrokerVersion:
            return None
        if described.error_code in (_NOT_FOUND, errors.UnsupportedVersionError.errno):
            return None
        _check(described.error_code, group)
        return described

    def _not_found(self, name: str) -> InputError:
        known = {}
        with suppress(errors.KafkaError):  # Listing needs more rights, and only adds a hint.
            known = {group["group_id"]: group for group in self._admin.list_groups()}
        if (kind := known.get(name, {}).get("protocol_type")) not in (None, "", "consumer"):
            return _no_consumers(name, kind)
        return NoSuchGroupError(unknown("group", name, sorted(known.keys() - {name})))

    def _commits(self, group: str) -> OffsetsByTopic:
        request = OffsetFetchRequest(group_id=group, topics=None, min_version=2, max_version=7)
        response = self._ask_coordinator(group, request)
        _check(response.error_code, group)
        commits = {
            topic.name: {
                each.partition_index: each.committed_offset
                for each in topic.partitions
                if each.committed_offset >= 0
            }
            for topic in response.topics
        }
        return {topic: offsets for topic, offsets in commits.items() if offsets}

    def _topics(self, names: list[str]) -> dict[str, SeenTopic]:
        topics, leaders = {}, {}
        for topic in self._admin.describe_topics(names) if names else ():
            if topic["error_code"] == errors.TopicAuthorizationFailedError.errno:
                raise errors.TopicAuthorizationFailedError(topic["name"])
            if rows := sorted(topic["partitions"], key=lambda row: row["partition_index"]):
                placement = [tuple(row["replica_nodes"]) for row in rows]
                led = leaders[topic["name"]] = [row["leader_id"] for row in rows]
                leaderless = [number for number, leader in enumerate(led) if leader < 0]
                replicas = max(1, len(placement[0]))
                topics[topic["name"]] = SeenTopic(len(rows), replicas, placement, leaderless)
        if leaders != self._leaders:
            self._leaders, self._offset_requests = leaders, {}
        return dict(sorted(topics.items()))

    def _offsets(self, which: int) -> OffsetsByTopic:
        if which not in self._offset_requests:
            self._offset_requests[which] = self._requests_by_leader(which)
        offsets: OffsetsByTopic = {topic: {} for topic in self._leaders}
        for response in self._send(self._offset_requests[which]):
            for topic in response.topics:
                # UNKNOWN_SERVER_ERROR is -1.
                _check(max((each.error_code for each in topic.partitions), key=abs), topic.name)
                offsets[topic.name] |= {p.partition_index: p.offset for p in topic.partitions}
        return offsets

    def _requests_by_leader(self, which: int) -> dict[int | None, Any]:
        topic_class = ListOffsetsRequest.ListOffsetsTopic
        asked: dict[int, dict[str, list[Any]]] = {}
        for topic, leaders in self._leaders.items():
            for number, leader in enumerate(leaders):
                if leader >= 0:
                    entry = topic_class.ListOffsetsPartition(
                        partition_index=number, timestamp=int(which)
                    )
                    asked.setdefault(leader, {}).setdefault(topic, []).append(entry)
        return {
            leader: ListOffsetsRequest(
                topics=[topic_class(name=name, partitions=each) for name, each in topics.items()],
                min_version=1,
                max_version=5,
            )
            for leader, topics in asked.items()
        }


def _check(error_code: int, subject: str) -> None:
    if error_code:
        raise errors.for_code(error_code)(subject)


def _no_consumers(name: str, kind: str) -> InputError:
    hint = ": its sink connectors' groups are named connect-CONNECTOR" * (kind == "connect")
    return InputError(f"{quote(name)} is a {quote(kind)} group, not a group of consumers{hint}")
