"""An incremental fetch session (KIP-227): a request lists only what has changed since the last."""

from collections.abc import Iterable, Mapping
from itertools import groupby
from typing import Any, TypeAlias

from kafka.protocol.consumer import FetchRequest
from kafka.structs import TopicPartition

_NEW, _NO_SESSION, _LAST_EPOCH = 0, -1, 2**31 - 1
_Request: Any = FetchRequest


Wanted: TypeAlias = tuple[int, int, int]
"""The offset, the leader epoch of the batch before it, and the epoch of the leader."""


class FetchSession:
    def __init__(self, partition_bytes: int, *, incremental: bool) -> None:
        self._partition_bytes = partition_bytes
        self._first_epoch = _NEW if incremental else _NO_SESSION
        self._id, self._epoch = 0, self._first_epoch
        self._held: Mapping[TopicPartition, Wanted] = {}

    def fields(self, wanted: Mapping[TopicPartition, Wanted]) -> dict[str, Any]:
        """Those of the next `FetchRequest`. Then call `succeeded` or `restart`."""
        held = self._held if self._epoch > _NEW else {}
        self._held = wanted
        changed = [name for name, each in wanted.items() if held.get(name) != each]
        return {
            "session_id": self._id,
            "session_epoch": self._epoch,
            "topics": [
                _Request.FetchTopic(
                    topic=topic, partitions=[self._partition(name, wanted[name]) for name in names]
                )
                for topic, names in _by_topic(changed)
            ],
            "forgotten_topics_data": [
                _Request.ForgottenTopic(topic=topic, partitions=[name.partition for name in names])
                for topic, names in _by_topic(sorted(held.keys() - wanted.keys()))
            ],
        }

    def succeeded(self, session_id: int | None) -> None:
        """A broker that has no room for the session, or that throttles it, gives no id."""
        if session_id and session_id > 0:
            self._id, self._epoch = session_id, self._epoch % _LAST_EPOCH + 1
        else:
            self.restart()

    def restart(self) -> None:
        """The next request lists everything, and has the broker drop the old session."""
        self._epoch = self._first_epoch

    def _partition(self, name: TopicPartition, wanted: Wanted) -> Any:
        offset, last_fetched_epoch, leader_epoch = wanted
        return _Request.FetchTopic.FetchPartition(
            partition=name.partition,
            current_leader_epoch=leader_epoch,
            fetch_offset=offset,
            last_fetched_epoch=last_fetched_epoch,
            partition_max_bytes=self._partition_bytes,
        )


def _by_topic(names: Iterable[TopicPartition]) -> Iterable[tuple[str, Iterable[TopicPartition]]]:
    return groupby(names, lambda name: name.topic)
