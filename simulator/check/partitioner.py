"""A partitioner as the subject of a search.

It may refuse a record with `ValueError`, as kafka-python's interface says. Whatever it places
must be in range, and a key must go to one partition: every time, in every producer, and whether or
not partitions have leaders.
"""

import builtins
import itertools
import json
import random
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from unittest.mock import patch

from kafka.cluster import ClusterMetadata

from simulator.check.shared_state import SharedState
from simulator.check.subject import Case, Draw, Flaw, Grade, failure_kind
from simulator.engine.interfaces import CallFailed, ProducerRecord
from simulator.engine.metadata import Metadata, Snapshot
from simulator.engine.records.bursts import message_of, serialized
from simulator.errors import InputError, quote
from simulator.hosts.calls import Calls
from simulator.hosts.clusters import kafka_python_cluster
from simulator.hosts.factory import Factory
from simulator.hosts.partitioners import partition_method
from simulator.hosts.plugins import LOADING_S, PluginLike, guarded, load_plugin
from simulator.scenario.resolved import ScenarioTopic

_TOPIC = "orders"
_BROKERS = 3
_COUNTS = (1, 2, 3, 4, 6, 7, 12, 16, 31, 64, 100)
_PREFIXES = ("", "order-", "é😀", "k" * 99)
_ODD_KEYS = ("", "-1", str(2**31), str(2**64), "a b", None)
_MOST_KEYS = 8
_SKEW_KEYS = 12_000
_SKEW_PARTITIONS = 12
_TO_BE_SURE = 20
_EVEN = 1.25
_BUILTIN_HASH = hash


class _Broken(Exception):
    def __init__(self, flaw: Flaw) -> None:
        self.flaw = flaw


@dataclass
class PartitionerSubject:
    source: PluginLike
    label: str
    records: Sequence[tuple[object, object]] = ()
    """Keys and values to send, in place of made-up ones."""
    kind: str = "partitioner"

    def load(self, calls: Calls) -> None:
        with calls.limited_to(LOADING_S):
            guarded(calls, self.label, lambda: self.shared_state)

    @cached_property
    def factory(self) -> Factory:
        return load_plugin(self.source, "partitioner")

    @cached_property
    def shared_state(self) -> SharedState:
        return SharedState(self.factory.build())

    @cached_property
    def _own(self) -> dict[str | None, list[ProducerRecord]]:
        by_key = defaultdict(list)
        for key, value in self.records:
            by_key[_label(key)].append(message_of(key, value))
        return by_key

    def _producer(self, calls: Calls, count: int, process: int = 1) -> "_Producer":
        return _Producer(self.factory, calls, count, process, self._own)

    def case(self, draw: Draw) -> Case:
        keys = [self._key(draw) for _ in range(1 + draw(_MOST_KEYS))]
        return {"partitions": _COUNTS[draw(len(_COUNTS))], "keys": keys}

    @cached_property
    def _own_keys(self) -> list[str | None]:
        return list(self._own)

    def _key(self, draw: Draw) -> str | None:
        if self.records:
            return self._own_keys[draw(len(self._own_keys))]
        if draw(2):
            return _ODD_KEYS[draw(len(_ODD_KEYS))]
        return f"{_PREFIXES[draw(len(_PREFIXES))]}{draw(100)}"

    def judge(self, case: Case, calls: Calls, time_limit: float) -> list[Flaw]:
        count, keys, state = case["partitions"], case["keys"], self.shared_state

        def resend(times: int) -> None:
            for _ in range(times):
                _compare("stable-key", keys, usual, producer.send(keys), "when it is sent again")

        try:
            with calls.limited_to(time_limit):
                producer = self._producer(calls, count)
                usual = producer.send(keys)
                resend(1)
                state.restore()
                other = self._producer(calls, count, process=2).send(keys[::-1])
                _compare("stable-key", keys, usual, other[::-1], "in another producer process")
                for broker in range(min(count, _BROKERS)):
                    producer.lose(broker)
                    if (moved := producer.send(keys)) != usual:
                        producer.lose(None)
                        resend(_TO_BE_SURE)  # The leader may have had nothing to do with it.
                        when = f"while partition {broker} has no leader"
                        _compare("lost-leader", keys, usual, moved, when)
        except _Broken as broken:
            return [broken.flaw]
        except CallFailed as failure:
            message = f"{failure.call}() {failure.problem}"
            kind = failure_kind(failure.error, failure.where)
            return [Flaw("partitioner-error", kind, message, failure.where)]
        finally:
            state.restore()
        return []

    def grades(self, seed: int, calls: Calls, time_limit: float) -> list[Grade]:
        """Skew on the records, or on ids. Having placed none of them, it cannot be checked."""
        samples: list[Sequence[str | None]] = [[_label(key) for key, _ in self.records]]
        if not self.records:
            samples = [[f"{prefix}{n}" for n in range(_SKEW_KEYS)] for prefix in ("order-", "")]
        for count, keys in itertools.product((_SKEW_PARTITIONS, max(_COUNTS)), samples):
            try:
                with calls.limited_to(time_limit):
                    producer = self._producer(calls, count)
                    if not self.records:  # Refusals are slow, so a few keys stand for all.
                        if set(producer.send(keys[::100])) == {None}:
                            continue
                        producer = self._producer(calls, count)
                    if loads := Counter(n for n in producer.send(keys) if n is not None):
                        return [_skew(loads, count)]
            except (_Broken, CallFailed):
                return []
        problem = f"cannot check {self.label}: it refuses every record ({producer.refusal})"
        if not self.records:
            problem += "; give it some of your own with --records"
        raise InputError(problem)

    def smaller(self, case: Case) -> Iterator[Case]:
        keys = case["keys"]
        for index, key in enumerate(keys):
            yield case | {"keys": keys[:index] + keys[index + 1 :]}
            if key and len(key) > 1 and not self.records:
                for plain in "0123":
                    yield case | {"keys": [*keys[:index], plain, *keys[index + 1 :]]}
        yield from (case | {"partitions": n} for n in _COUNTS if n < case["partitions"])

    def variants(self, case: Case) -> list[Case]:
        return [case]

    def size(self, case: Case) -> tuple[int, int]:
        return len(case["keys"]), case["partitions"]

    def show(self, case: Case) -> str:
        keys = json.dumps(case["keys"], ensure_ascii=False)
        return f"partitions: {case['partitions']}\nkeys: {keys}\n"


class _Producer:
    """One partitioner object, called as `KafkaProducer.send` calls it."""

    def __init__(
        self,
        factory: Factory,
        calls: Calls,
        count: int,
        process: int,
        own: Mapping[str | None, Sequence[ProducerRecord]],
    ) -> None:
        self.count = count
        self.refusal = ""
        self._calls = calls
        self._process = process
        self._cluster = ClusterMetadata()
        self._own = own
        self._sequence = itertools.count(1)
        self._sent: Counter[str | None] = Counter()
        self.lose(None)
        random.seed(process)
        self._choose = partition_method(calls.run("__init__", factory.build))

    def lose(self, broker: int | None) -> None:
        """Every partition has one replica, so a third of them lose their leader."""
        topic = ScenarioTopic(_TOPIC, self.count, [(n,) for n in range(_BROKERS)], 1, False)
        alive = dict.fromkeys(n for n in range(_BROKERS) if n != broker)
        metadata = Metadata(Snapshot({_TOPIC: topic}, alive, {}), frozenset([_TOPIC]))
        kafka_python_cluster(metadata, self._cluster)

    def send(self, keys: Sequence[str | None]) -> list[int | None]:
        """The partition of each key, or None where it is refused."""
        with _hashing_as_in(self._process):
            return [self._send(key) for key in keys]

    def _send(self, key: str | None) -> int | None:
        try:
            chosen = self._calls.run("partition", self._partition, self._message(key))
        except CallFailed as failure:
            lacking = isinstance(failure.error, KeyError) and self._needs_other_records()
            if not (lacking or isinstance(failure.error, ValueError)):
                raise
            self.refusal = failure.problem
            return None
        if not hasattr(chosen, "__index__") or not 0 <= chosen < self.count:
            message = f"key {quote(key)} goes to {quote(chosen)}, in a topic of {self.count}"
            raise _Broken(Flaw("in-range", "", message))
        return int(chosen)

    def _needs_other_records(self) -> bool:
        """Whether every made-up record lacks something that it looks up, as a field of a value."""
        if self._own:
            return False
        for key in "order-1", "1", None:
            try:
                self._calls.run("partition", self._partition, self._message(key))
            except CallFailed as failure:
                if isinstance(failure.error, KeyError):
                    continue
            return False
        return True

    def _message(self, key: str | None) -> ProducerRecord:
        self._sent[key] += 1
        if own := self._own.get(key):
            return own[(self._sent[key] + self._process) % len(own)]
        digits = "".join(filter(str.isdecimal, key or ""))
        return message_of(key, {"id": int(digits or 0), "sequence": next(self._sequence)})

    def _partition(self, sent: ProducerRecord) -> Any:
        key, *rest = sent
        try:
            return self._choose(_TOPIC, key, *rest, self._cluster)
        except (TypeError, AttributeError):
            if key is None:
                raise
        # It may be written for a producer with no key serializer, whose keys are bytes.
        return self._choose(_TOPIC, rest[0], *rest, self._cluster)


def _label(key: object) -> str | None:
    """A key as reports show it."""
    data = serialized(key)
    return None if data is None else data.decode(errors="backslashreplace")


def _hashing_as_in(process: int) -> AbstractContextManager[object]:
    """Python salts `hash()` of text anew in every process."""

    def salted(value: object) -> int:
        if isinstance(value, str | bytes):
            return _BUILTIN_HASH((process, zlib.crc32(ascii(value).encode())))
        return _BUILTIN_HASH(tuple(map(salted, value)) if type(value) is tuple else value)

    return patch.object(builtins, "hash", salted)


def _compare(
    rule: str,
    keys: Sequence[str | None],
    usual: Sequence[int | None],
    other: Sequence[int | None],
    when: str,
) -> None:
    for key, before, after in zip(keys, usual, other, strict=True):
        if key is not None and None not in (before, after) and before != after:
            message = f"key {quote(key)} goes to partition {before}, but to {after} {when}"
            raise _Broken(Flaw(rule, "", message))


def _skew(loads: Counter[int], partitions: int) -> Grade:
    skew = max(loads.values()) * partitions / loads.total()
    text = (
        f"the busiest of {partitions} partitions gets {skew:.2f} times an even share of "
        f"{loads.total():,} keys; {partitions - len(loads)} get none"
    )
    return Grade("skew", skew <= _EVEN, text, {"skew": skew, "unused": partitions - len(loads)})
