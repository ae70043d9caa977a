"""Makes fetched bytes ready for the handler: deserializes them, and finds each record's lane."""

from collections.abc import Callable, Hashable
from typing import Any, TypeAlias

from assignors.delivery.lane import ALONE
from assignors.delivery.policy import Policy
from assignors.delivery.records import Activity, Fetched, RecordFormat, Rejection, locate
from assignors.runtime.reader import Chunk

Deserialize: TypeAlias = Callable[[Any], Any]
"""From a record of bytes to the handler's record. If it raises, the record is as it was."""


class Preparer:
    """It calls users' code, so it must not hold the lock."""

    def __init__(self, form: RecordFormat, deserialize: Deserialize | None) -> None:
        self._format, self._deserialize = form, deserialize

    def prepare(self, chunk: Chunk, policy: Policy) -> Fetched:
        name, records, size, unparsed = chunk
        if not (self._deserialize or policy.order_by or unparsed):
            return Fetched(name, records, size)
        form, rejected, originals = self._format, {}, {}
        for record in records if unparsed else ():
            if error := unparsed.get(form.offset(record)):
                rejected[form.offset(record)] = self._rejection(record, Activity.PARSING, error)
        keys: list[Hashable] | None = None
        if policy.order_by == "key":
            keys = [*map(form.key, records)]
        if self._deserialize:
            if policy.needs_original_bytes:
                originals = {form.offset(r): (form.key(r), form.value(r)) for r in records}
            records = self._deserialized(self._deserialize, records, rejected)
        if callable(policy.order_by):
            keys = self._keys(policy.order_by, records, rejected)
        if keys is not None and rejected:
            for index, record in enumerate(records):
                if rejection := rejected.get(form.offset(record)):
                    keys[index] = _lane_of(rejection, keys[index], policy)
        return Fetched(name, records, size, keys, rejected, originals)

    def try_again(self, rejection: Rejection, policy: Policy) -> None:
        """Repeat what has failed. Its turn is alone, so its lane no longer matters."""
        try:
            if rejection.activity is Activity.DESERIALIZING:
                assert self._deserialize is not None
                rejection.record = self._deserialize(rejection.record)
                rejection.activity = Activity.ORDERING
            if callable(policy.order_by):
                hash(policy.order_by(rejection.record))
        except Exception as error:
            rejection.error = self._rejection(rejection.record, rejection.activity, error).error
        else:
            rejection.error = None

    def _deserialized(
        self, deserialize: Deserialize, records: list[Any], rejected: dict[int, Rejection]
    ) -> list[Any]:
        offset_of, decoded = self._format.offset, []
        for record in records:
            try:
                if not (rejected and offset_of(record) in rejected):
                    record = deserialize(record)
            except Exception as error:
                rejected[offset_of(record)] = self._rejection(record, Activity.DESERIALIZING, error)
            decoded.append(record)
        return decoded

    def _keys(
        self,
        order_by: Callable[[Any], Hashable],
        records: list[Any],
        rejected: dict[int, Rejection],
    ) -> list[Hashable]:
        offset_of, keys = self._format.offset, []
        for record in records:
            key = None
            try:
                if not (rejected and offset_of(record) in rejected):
                    hash(key := order_by(record))
            except Exception as error:
                rejected[offset_of(record)] = self._rejection(record, Activity.ORDERING, error)
            keys.append(key)
        return keys

    def _rejection(self, record: Any, activity: Activity, error: Exception) -> Rejection:
        locate(error, self._format.position(record), activity.value)
        return Rejection(record, activity, error)


def _lane_of(rejection: Rejection, key: Hashable, policy: Policy) -> Hashable:
    if not policy.dead_letter:
        return ALONE  # Its error must come when all before it is done: the cure is to seek past it.
    if policy.order_by == "key":
        return key
    assert rejection.error is not None
    may_be_handled = not rejection.is_final and policy.retry_for(rejection.error)
    return ALONE if may_be_handled else object()
