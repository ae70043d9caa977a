"""The coordinator's own word on a group: its description now, and its records so far."""

import socket
import struct
from contextlib import closing

from kafka import KafkaConsumer, TopicPartition

from tests.conformance.real.schemas import Reader, decode_response, decode_versioned

OFFSETS = TopicPartition("__consumer_offsets", 0)
MEMBER_STATES = ("STABLE", "UNREVOKED_PARTITIONS", "UNRELEASED_PARTITIONS")
_RECORDS = {
    2: "GroupMetadata",
    3: "ConsumerGroupMetadata",
    6: "ConsumerGroupTargetAssignmentMetadata",
    7: "ConsumerGroupTargetAssignmentMember",
    8: "ConsumerGroupCurrentMemberAssignment",
}


class Describer:
    def __init__(self, address):
        host, port = address.split(":")
        self._socket = socket.create_connection((host, int(port)))
        self._replies = self._socket.makefile("rb")

    def close(self):
        self._replies.close()
        self._socket.close()

    def describe(self, group_id, *, may_be_converted):
        """The group's state, and each member id's instance id."""
        if may_be_converted:
            group = self._ask("ConsumerGroupDescribe", 69, 0, group_id)
            if not group.ErrorCode:
                return group.GroupState, {m.MemberId: m.InstanceId for m in group.Members}
        group = self._ask("DescribeGroups", 15, 5, group_id)
        return group.GroupState, {m.MemberId: m.GroupInstanceId for m in group.Members}

    def _ask(self, api, key, version, group_id):
        # Both requests are a list of one name, a flag and no tags.
        name = group_id.encode()
        request = struct.pack(">hhihxBB", key, version, 0, -1, 2, len(name) + 1) + name + bytes(2)
        self._socket.sendall(len(request).to_bytes(4) + request)
        reply = self._replies.read(int.from_bytes(self._replies.read(4)))
        return decode_response(api, version, reply).Groups[0]


def history(bootstrap, group, first_offset):
    """Yield (time, kind, detail) for the group's records in `__consumer_offsets`."""
    targets = {}
    for at, name, key, value in _records(bootstrap, group.id, first_offset):
        match name, value:
            case "GroupMetadata", None:
                yield at, "classic group deleted", {}
            case "ConsumerGroupMetadata", None:
                yield at, "consumer group deleted", {}
            case "ConsumerGroupMetadata", _:
                yield at, "group epoch", {"epoch": value.Epoch}
            case "ConsumerGroupTargetAssignmentMember", None:
                targets.pop(key.MemberId, None)
            case "ConsumerGroupTargetAssignmentMember", _:
                targets[key.MemberId] = group.plain(group.named(value.TopicPartitions))
            case "ConsumerGroupTargetAssignmentMetadata", _ if value:
                detail = {"epoch": value.AssignmentEpoch, "assignments": dict(targets)}
                yield at, "broker target", detail
            case "ConsumerGroupCurrentMemberAssignment", None:
                yield at, "removed", {"member_id": key.MemberId}
            case "ConsumerGroupCurrentMemberAssignment", _:
                detail = {
                    "member_id": key.MemberId,
                    "epoch": value.MemberEpoch,
                    "state": MEMBER_STATES[value.State],
                    "assigned": group.plain(group.named(value.AssignedPartitions)),
                    "revoking": group.plain(group.named(value.PartitionsPendingRevocation)),
                }
                yield at, "member state", detail


def _records(bootstrap, group_id, first_offset):
    with closing(KafkaConsumer(bootstrap_servers=bootstrap, check_crcs=False)) as consumer:
        consumer.assign([OFFSETS])
        consumer.seek(OFFSETS, first_offset)
        end = consumer.end_offsets([OFFSETS])[OFFSETS]
        wanted = len(group_id).to_bytes(2) + group_id.encode()
        while consumer.position(OFFSETS) < end:
            for record in consumer.poll(1000).get(OFFSETS, ()):
                name = _RECORDS.get(int.from_bytes(record.key[:2]))
                if name and record.key.startswith(wanted, 2):
                    key = Reader(record.key[2:]).message(f"{name}Key", 0)
                    value = record.value and decode_versioned(f"{name}Value", record.value)
                    yield record.timestamp / 1000, name, key, value
