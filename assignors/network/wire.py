"""From a member's plain requests to kafka-python's protocol classes, and back from the replies."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeAlias

from kafka import errors
from kafka.cluster import ClusterMetadata
from kafka.protocol import consumer
from kafka.protocol.admin import DescribeGroupsRequest
from kafka.protocol.metadata import FindCoordinatorRequest, MetadataRequest
from kafka.structs import OffsetAndMetadata, TopicPartition

from assignors.network import consumer_group_api, messages
from assignors.network.settings import MemberSettings
from assignors.network.topic_partitions import by_topic
from assignors.protocol.client import NO_GENERATION

Exchange: TypeAlias = tuple[Any, Callable[[Any], object]]
"""A kafka-python request, and a function that reads its response, or gives its error."""

api: Any = consumer  # Its stubs leave out the tuples and nulls that it accepts.
new_api: Any = consumer_group_api
_PROTOCOL_TYPE = "consumer"
_CONSUMER = -1  # The replica id of anything but a broker.
_OF_ONE_PARTITION = (
    errors.InvalidCommitOffsetSizeError,
    errors.OffsetMetadataTooLargeError,
    errors.TopicAuthorizationFailedError,
    errors.UnknownTopicIdError,
    errors.UnknownTopicOrPartitionError,
)


class Wire:
    """Each `max_version` is the last with the layout that is read here."""

    def __init__(self, settings: MemberSettings) -> None:
        self._settings = settings
        self._group = settings.group_id or ""
        self._exchanges: dict[type, Callable[[Any], Exchange]] = {
            messages.FindCoordinator: self._find_coordinator,
            messages.DescribeGroup: self._describe_group,
            messages.Join: self._join,
            messages.Sync: self._sync,
            messages.Heartbeat: self._heartbeat,
            messages.Leave: self._leave,
            messages.ConsumerHeartbeat: self._consumer_heartbeat,
            messages.DescribeConsumerGroup: self._describe_consumer_group,
            messages.CommitOffsets: self._commit,
            messages.FetchOffsets: self._fetch_offsets,
            messages.ListOffsets: self._list_offsets,
            messages.FindEpochEnds: _find_epoch_ends,
            messages.FetchMetadata: _fetch_metadata,
        }

    def exchange(self, request: messages.Request) -> Exchange:
        return self._exchanges[type(request)](request)

    def _checked(self, response: Any) -> Any:
        if error := error_for(response.error_code, f"group {self._group!r}"):
            raise error
        return response

    def _member(self, member_id: str) -> dict[str, Any]:
        instance_id = self._settings.instance_id
        return {"group_id": self._group, "member_id": member_id, "group_instance_id": instance_id}

    def _find_coordinator(self, find: messages.FindCoordinator) -> Exchange:
        def read(response: Any) -> object:
            return error_for(response.error_code, f"group {group!r}") or (
                response.host,
                response.port,
            )

        group = find.group or self._group
        return FindCoordinatorRequest(key=group, key_type=0, max_version=3), read

    def _describe_group(self, _: messages.DescribeGroup) -> Exchange:
        def read(response: Any) -> messages.Described:
            group = self._checked(response.groups[0])
            static = {m.group_instance_id: m.member_metadata for m in group.members}
            assignments = [member.member_assignment or b"" for member in group.members]
            subscriptions = [member.member_metadata or b"" for member in group.members]
            return messages.Described(group.protocol_data or "", static, assignments, subscriptions)

        return DescribeGroupsRequest(groups=[self._group], max_version=5), read

    def _join(self, join: messages.Join) -> Exchange:
        def read(response: Any) -> messages.Joined:
            if response.error_code == errors.MemberIdRequiredError.errno:
                raise errors.MemberIdRequiredError(response.member_id)
            return messages.Joined(
                self._checked(response).generation_id,
                response.member_id,
                response.leader or "",
                response.protocol_name,
                [(m.member_id, m.group_instance_id, m.metadata or b"") for m in response.members],
                bool(response.skip_assignment),
            )

        request = api.JoinGroupRequest(
            session_timeout_ms=round(self._settings.session_timeout * 1000),
            rebalance_timeout_ms=round(self._settings.rebalance_timeout * 1000),
            protocol_type=_PROTOCOL_TYPE,
            protocols=list(join.protocols.items()),
            reason=join.reason,
            max_version=9,
            **self._member(join.member_id),
        )
        return request, read

    def _sync(self, sync: messages.Sync) -> Exchange:
        request = api.SyncGroupRequest(
            generation_id=sync.generation,
            protocol_type=_PROTOCOL_TYPE,
            protocol_name=sync.protocol,
            assignments=list(sync.assignments.items()),
            max_version=5,
            **self._member(sync.member_id),
        )
        return request, lambda response: bytes(self._checked(response).assignment or b"")

    def _heartbeat(self, heartbeat: messages.Heartbeat) -> Exchange:
        member = self._member(heartbeat.member_id)
        request = api.HeartbeatRequest(generation_id=heartbeat.generation, max_version=4, **member)
        return request, self._nothing

    def _leave(self, leave: messages.Leave) -> Exchange:
        identity = api.LeaveGroupRequest.MemberIdentity(
            member_id=leave.member_id,
            group_instance_id=self._settings.instance_id,
            reason=leave.reason,
        )
        request = api.LeaveGroupRequest(
            group_id=self._group, member_id=leave.member_id, members=[identity], max_version=5
        )
        return request, self._nothing

    def _consumer_heartbeat(self, heartbeat: messages.ConsumerHeartbeat) -> Exchange:
        def read(response: Any) -> messages.ConsumerHeartbeatReply:
            subject = response.error_message or f"group {self._group!r}"
            if error := error_for(response.error_code, subject):
                raise error
            assignment = response.assignment
            return messages.ConsumerHeartbeatReply(
                response.member_epoch,
                response.heartbeat_interval_ms / 1000,
                None if assignment is None else _by_id(assignment),
            )

        settings = self._settings
        fields: dict[str, Any] = {"subscribed_topic_names": None, "topic_partitions": None}
        if heartbeat.topics is not None and heartbeat.owned is not None:
            numbers = defaultdict(list)
            for topic_id, number in sorted(heartbeat.owned):
                numbers[topic_id].append(number)
            fields = {
                "rack_id": settings.rack or None,
                "rebalance_timeout_ms": round(settings.rebalance_timeout * 1000),
                "subscribed_topic_names": sorted(heartbeat.topics),
                "server_assignor": settings.remote_assignor,
                "topic_partitions": list(numbers.items()),
            }
        request = new_api.ConsumerGroupHeartbeatRequest(
            group_id=self._group,
            member_id=heartbeat.member_id,
            member_epoch=heartbeat.epoch,
            instance_id=settings.instance_id,
            min_version=1,  # Before Kafka 4.0, the protocol was a preview.
            **fields,
        )
        return request, read

    def _describe_consumer_group(self, _: messages.DescribeConsumerGroup) -> Exchange:
        def read(response: Any) -> messages.ConsumerGroupDescription:
            group = self._checked(response.groups[0])
            members = {
                each.member_id: messages.MemberDescription(
                    each.member_epoch,
                    frozenset(each.subscribed_topic_names),
                    _by_id(each.assignment),
                    _by_id(each.target_assignment),
                    each.member_type == new_api.CLASSIC_MEMBER_TYPE,
                )
                for each in group.members
            }
            return messages.ConsumerGroupDescription(
                group.group_epoch, group.assignment_epoch, members
            )

        return new_api.ConsumerGroupDescribeRequest(group_ids=[self._group]), read

    def _nothing(self, response: Any) -> None:
        self._checked(response)

    def _commit(self, commit: messages.CommitOffsets) -> Exchange:
        topic_class = api.OffsetCommitRequest.OffsetCommitRequestTopic
        numbers = by_topic(commit.offsets)
        ids = {topic: commit.topic_ids.get(topic) for topic in numbers}
        names = {topic_id: topic for topic, topic_id in ids.items()}

        def entry(topic: str, number: int) -> Any:
            offset, metadata, epoch = commit.offsets[TopicPartition(topic, number)]
            return topic_class.OffsetCommitRequestPartition(
                partition_index=number,
                committed_offset=offset,
                committed_leader_epoch=epoch,
                committed_metadata=metadata,
            )

        def read(response: Any) -> messages.Committed:
            by_id, refused = response.API_VERSION >= 10, {}
            for topic in response.topics:
                name = names[topic.topic_id] if by_id else topic.name
                for each in topic.partitions:
                    partition = TopicPartition(name, each.partition_index)
                    if error := error_for(each.error_code, partition):
                        refused[partition] = error
            for error in refused.values():
                if not isinstance(error, _OF_ONE_PARTITION):
                    raise error
            return messages.Committed(refused, by_id)

        member = self._member(commit.member_id)
        if commit.generation == NO_GENERATION:
            member["group_instance_id"] = None
        request = api.OffsetCommitRequest(
            generation_id_or_member_epoch=commit.generation,
            topics=[
                topic_class(name=t, topic_id=ids[t], partitions=[entry(t, n) for n in numbers[t]])
                for t in numbers
            ],
            min_version=10 if commit.by_topic_id else None,
            max_version=9 if None in names else 10,
            **member,
        )
        return request, read

    def _fetch_offsets(self, fetch: messages.FetchOffsets) -> Exchange:
        def found(each: Any) -> OffsetAndMetadata | None:
            epoch = -1 if each.committed_leader_epoch is None else each.committed_leader_epoch
            committed = OffsetAndMetadata(each.committed_offset, each.metadata or "", epoch)
            return committed if committed.offset >= 0 else None

        topic_class = api.OffsetFetchRequest.OffsetFetchRequestTopic
        request = api.OffsetFetchRequest(
            group_id=self._group,
            topics=[
                topic_class(name=topic, partition_indexes=numbers)
                for topic, numbers in by_topic(fetch.partitions).items()
            ],
            require_stable=True,  # The last owner's transaction may be about to commit.
            max_version=7,
        )
        return request, lambda response: dict(_answers(self._checked(response), found))

    def _list_offsets(self, question: messages.ListOffsets) -> Exchange:
        entry = partial(
            api.ListOffsetsRequest.ListOffsetsTopic.ListOffsetsPartition,
            current_leader_epoch=-1,
            timestamp=question.which,
        )
        request = api.ListOffsetsRequest(
            replica_id=_CONSUMER,
            isolation_level=int(self._settings.read_committed),
            topics=[
                (topic, [entry(partition_index=number) for number in numbers])
                for topic, numbers in by_topic(question.partitions).items()
            ],
            min_version=1,
            max_version=7,
        )
        return request, lambda response: dict(_answers(response, lambda each: each.offset))


def _by_id(assignment: Any) -> messages.PartitionsById:
    topics = assignment.topic_partitions
    return frozenset((topic.topic_id, number) for topic in topics for number in topic.partitions)


def _find_epoch_ends(question: messages.FindEpochEnds) -> Exchange:
    def read(response: Any) -> dict[TopicPartition, object]:
        answers = {}
        for topic in response.topics:
            for each in topic.partitions:
                partition = TopicPartition(topic.topic, each.partition)
                answers[partition] = error_for(each.error_code, partition) or each.end_offset
        return answers

    entry = partial(
        api.OffsetForLeaderEpochRequest.OffsetForLeaderTopic.OffsetForLeaderPartition,
        current_leader_epoch=-1,
        leader_epoch=question.epoch,
    )
    topics = [
        (topic, [entry(partition=number) for number in numbers])
        for topic, numbers in by_topic(question.partitions).items()
    ]
    return api.OffsetForLeaderEpochRequest(replica_id=_CONSUMER, topics=topics, max_version=4), read


def _fetch_metadata(question: messages.FetchMetadata) -> Exchange:
    topics = None
    if question.topics is not None:
        topics = [MetadataRequest.MetadataRequestTopic(name=n) for n in sorted(question.topics)]
    request = MetadataRequest(
        topics=topics,
        allow_auto_topic_creation=question.create,
        include_cluster_authorized_operations=False,
        include_topic_authorized_operations=False,
        max_version=12,
    )
    return request, _metadata_reply


def _metadata_reply(response: Any) -> messages.MetadataReply:
    def cluster() -> ClusterMetadata:
        filled = ClusterMetadata()
        filled.update_metadata(response)
        return filled

    if not response.brokers:
        raise errors.MetadataEmptyBrokerList
    return messages.MetadataReply(
        {broker.node_id: (broker.host, broker.port) for broker in response.brokers},
        {broker.node_id: broker.rack for broker in response.brokers if broker.rack},
        {
            topic.name: error_for(topic.error_code, topic.name) or _topic(topic)
            for topic in response.topics
        },
        cluster,
        response.cluster_id,
    )


def _topic(topic: Any) -> messages.TopicMetadata:
    partitions = sorted(topic.partitions, key=lambda each: each.partition_index)
    return messages.TopicMetadata(
        topic.topic_id,
        [each.leader_id for each in partitions],
        [-1 if each.leader_epoch is None else each.leader_epoch for each in partitions],
        [each.replica_nodes for each in partitions],
        bool(topic.is_internal),
    )


def _answers(
    response: Any, read: Callable[[Any], object]
) -> Iterator[tuple[TopicPartition, object]]:
    for topic in response.topics:
        for each in topic.partitions:
            partition = TopicPartition(topic.name, each.partition_index)
            yield partition, error_for(each.error_code, partition) or read(each)


def error_for(code: int | None, subject: object) -> Exception | None:
    return errors.for_code(code)(subject) if code else None
