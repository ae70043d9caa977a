"""A leader's work: the bytes of a JoinGroup response in, those of a SyncGroup request out."""

import logging
from abc import abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from kafka.cluster import ClusterMetadata
from kafka.coordinator.assignors.abstract import AbstractPartitionAssignor, RebalanceProtocol
from kafka.protocol.consumer import JoinGroupResponse
from kafka.protocol.consumer.metadata import ConsumerProtocolAssignment

from assignors.protocol import codec
from assignors.protocol.codec import Assignment, Subscription
from assignors.protocol.wire import GarbledError

log = logging.getLogger(__name__)

_NOTHING = Assignment({}, b"")
_MOST_NAMED = 10


class InvalidAssignmentError(Exception):
    """An assignor's result must not be sent to the group."""


class DecodedMember(NamedTuple):
    """With the field names of kafka-python's member, so that our assignors can read either."""

    member_id: str
    group_instance_id: str | None
    metadata: Subscription


class JoinedGroup:
    """The members in a JoinGroup response. A garbled subscription counts as an empty one."""

    def __init__(self, members: Iterable[tuple[str, str | None, bytes]]) -> None:
        """Each member is its id, its instance id and its metadata."""
        self.members = [
            DecodedMember(member_id, instance_id, _subscription(member_id, metadata))
            for member_id, instance_id, metadata in members
        ]
        distinct = {id(m.metadata.topics): m.metadata.topics for m in self.members}
        self.topics: frozenset[str] = frozenset().union(*distinct.values())
        """Those that the leader needs metadata for. A name may be illegal."""


class PlainAssignor(AbstractPartitionAssignor):
    """An assignor that works on plain values, so that our leader needs no kafka-python objects."""

    @abstractmethod
    def _assign(
        self, cluster: ClusterMetadata, members: Sequence[DecodedMember]
    ) -> dict[str, Assignment]: ...

    def assign(
        self, cluster: ClusterMetadata, members: Sequence[Any]
    ) -> dict[str, ConsumerProtocolAssignment]:
        return {
            member_id: ConsumerProtocolAssignment(0, list(assigned.items()), user_data)
            for member_id, (assigned, user_data, _) in self._assign(cluster, members).items()
        }


def assign_group(
    assignor: AbstractPartitionAssignor, cluster: ClusterMetadata, group: JoinedGroup
) -> dict[str, bytes]:
    """Every member's assignment, from anybody's assignor. One that is left out gets an empty one.

    Raises `InvalidAssignmentError` if a partition would have two owners, and whatever the
    assignor raises. Logs a warning if a partition would stay unread.
    """
    assign: Any = assignor.assign
    if getattr(assign, "__func__", None) is PlainAssignor.assign:
        assignments = assign.__self__._assign(cluster, group.members)
        encoded = {member_id: codec.write_assignment(a) for member_id, a in assignments.items()}
    else:
        encoded = _through_objects(assignor, cluster, group)
        try:
            assignments = {m: codec.read_assignment(data) for m, data in encoded.items()}
        except GarbledError as error:
            problem = f"assignor {assignor.name!r} returned an unreadable assignment: {error}"
            raise InvalidAssignmentError(problem) from error
        if RebalanceProtocol.COOPERATIVE in assignor.supported_protocols():
            _check_hand_over(str(assignor.name), assignments, group)
    _check(str(assignor.name), assignments, cluster, group)
    return encoded


def _subscription(member_id: str, metadata: bytes) -> Subscription:
    try:
        return codec.read_subscription(metadata)
    except GarbledError as error:
        log.warning("Member %r gets nothing: its subscription is unreadable: %s", member_id, error)
        return Subscription((), version=0)


def _through_objects(
    assignor: Any, cluster: ClusterMetadata, group: JoinedGroup
) -> dict[str, bytes]:
    members = [
        JoinGroupResponse.JoinGroupResponseMember(
            member_id=member_id,
            group_instance_id=instance_id,
            metadata=codec.subscription_object(subscription),
        )
        for member_id, instance_id, subscription in group.members
    ]
    result = assignor.assign(cluster, members)
    if not isinstance(result, Mapping):
        raise InvalidAssignmentError(
            f"assignor {assignor.name!r} returned {result!r:.100}, not a mapping by member id"
        )
    nothing = codec.write_assignment(_NOTHING)
    return {
        member_id: codec.encode_assignment(result.get(member_id) or nothing)
        for member_id, _, _ in group.members
    }


def _check(
    name: str, assignments: Mapping[str, Assignment], cluster: ClusterMetadata, group: JoinedGroup
) -> None:
    given: dict[str, list[int]] = defaultdict(list)
    for assignment in assignments.values():
        for topic, numbers in assignment.assigned_partitions.items():
            given[topic] += numbers
    unread = {}
    for topic in sorted(group.topics.union(given)):
        distinct = set(given[topic])
        if len(distinct) < len(given[topic]):
            _refuse_two_owners(name, topic, assignments)
        existing = cluster.partitions_for_topic(topic) if topic in group.topics else None
        if existing and (left := existing - distinct):
            unread[topic] = left
    if unread and not _is_handing_over(unread, group):
        names = [f"{topic}-{number}" for topic in unread for number in sorted(unread[topic])]
        more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
        log.warning("Assignor %r gives nobody %s%s", name, ", ".join(names[:_MOST_NAMED]), more)


def _refuse_two_owners(name: str, topic: str, assignments: Mapping[str, Assignment]) -> None:
    """One member that is given a partition twice is still its only owner."""
    owned = {m: set(a.assigned_partitions.get(topic, ())) for m, a in assignments.items()}
    for number, count in Counter(n for numbers in owned.values() for n in numbers).items():
        if count > 1:
            first, second, *_ = (member for member, numbers in owned.items() if number in numbers)
            raise InvalidAssignmentError(
                f"assignor {name!r} gave {topic}-{number} to both {first!r} and {second!r}"
            )


def _check_hand_over(name: str, assignments: Mapping[str, Assignment], group: JoinedGroup) -> None:
    """A partition may go to another member only once its owner has revoked it.

    An owner from an earlier generation was removed from the group, or will find out by itself.
    """
    newest = max((member.metadata.generation_id for member in group.members), default=0)
    owners = defaultdict(list)
    for member_id, _, subscription in group.members:
        if subscription.generation_id == newest:
            for topic, numbers in subscription.owned_partitions.items():
                for number in numbers:
                    owners[topic, number].append(member_id)
    for member_id, assignment in assignments.items():
        for topic, numbers in assignment.assigned_partitions.items():
            for number in numbers:
                if (others := owners.get((topic, number))) and member_id not in others:
                    raise InvalidAssignmentError(
                        f"assignor {name!r} gave {topic}-{number} to {member_id!r} while "
                        f"{others[0]!r} still owns it: a cooperative assignor must give a moving "
                        "partition to nobody for one rebalance"
                    )


def _is_handing_over(unread: Mapping[str, set[int]], group: JoinedGroup) -> bool:
    """Whether some member has to revoke one of these, so that another rebalance follows."""
    return any(
        topic in unread and not unread[topic].isdisjoint(numbers)
        for member in group.members
        for topic, numbers in member.metadata.owned_partitions.items()
    )
