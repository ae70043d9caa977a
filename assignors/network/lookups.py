"""Questions about offsets, sent in batches and repeated until they are answered.

A lookup is a generator that yields a `Question` and is sent the answer. Closing it cancels it.
"""

import math
from collections import defaultdict
from collections.abc import Generator
from contextlib import suppress
from enum import Enum, auto
from functools import partial
from inspect import GEN_CLOSED, getgeneratorstate
from typing import Any, NamedTuple, TypeAlias

from kafka import errors
from kafka.structs import TopicPartition

from assignors.network import messages
from assignors.network.messages import Address, Request
from assignors.network.metadata import Metadata
from assignors.network.route import TRANSIENT, Backoff, Route


class Ask(Enum):
    COMMITTED = auto()
    """The group's `OffsetAndMetadata`, or None."""
    TOPIC_COMMITS = auto()
    """Those of the whole topic, by partition number."""
    EARLIEST = auto()
    LATEST = auto()
    EPOCH_END = auto()
    """The offset at which a leader epoch ended, or -1."""
    METADATA = auto()
    """None, once metadata that was asked for after this question shows the partition."""


class Question(NamedTuple):
    ask: Ask
    partition: TopicPartition
    epoch: int = -1


Lookup: TypeAlias = Generator[Question, Any, None]
_Askers: TypeAlias = dict[Question, list[Lookup]]


class Lookups:
    def __init__(self, route: Route, metadata: Metadata) -> None:
        self._route, self._metadata = route, metadata
        self._waiting: _Askers = defaultdict(list)
        self._wanted_since: dict[Question, float] = {}
        self._backoffs: dict[Address, Backoff] = defaultdict(Backoff)

    def start(self, lookup: Lookup) -> Lookup:
        self._advance(lookup, None)
        return lookup

    def step(self, now: float) -> None:
        batches: dict[tuple[Address, Ask, int], _Askers] = defaultdict(dict)
        answered = []
        for question, lookups in list(self._waiting.items()):
            if all(getgeneratorstate(lookup) == GEN_CLOSED for lookup in lookups):
                del self._waiting[question]
                self._wanted_since.pop(question, None)
            elif question.ask is Ask.METADATA:
                if self._shows(question, now):
                    answered += self._waiting.pop(question)
            elif (to := self._destination(question, now)) and now >= self._backoffs[to].until:
                batches[to, question.ask, question.epoch][question] = self._waiting.pop(question)
        for (to, ask, epoch), askers in batches.items():
            request = self._request(ask, [question.partition for question in askers], epoch)
            self._route.send(request, to, now, partial(self._on_reply, askers))
        for lookup in answered:
            self._advance(lookup, None)
        if answered:
            self.step(now)

    def next_step_at(self, now: float) -> float:
        waits = (backoff.until for backoff in self._backoffs.values() if backoff.until > now)
        return min(waits, default=math.inf)

    def _shows(self, question: Question, now: float) -> bool:
        topic, number = question.partition
        wanted_since = self._wanted_since.setdefault(question, now)
        if self._metadata.as_of.get(topic, -math.inf) < wanted_since:
            self._metadata.refresh()
        elif not 0 <= number < self._metadata.count(topic):
            self._metadata.keep_trying()
        else:
            del self._wanted_since[question]
            return True
        return False

    def _destination(self, question: Question, now: float) -> Address | None:
        if question.ask in (Ask.COMMITTED, Ask.TOPIC_COMMITS):
            self._route.find_coordinator(now)
            return self._route.coordinator
        if (leader := self._metadata.leader_of(question.partition)) is None:
            self._metadata.keep_trying()
        return leader

    def _request(self, ask: Ask, partitions: list[TopicPartition], epoch: int) -> Request:
        if ask is Ask.EPOCH_END:
            return messages.FindEpochEnds(partitions, epoch)
        if ask in (Ask.EARLIEST, Ask.LATEST):
            which = messages.EARLIEST if ask is Ask.EARLIEST else messages.LATEST
            return messages.ListOffsets(partitions, which)
        if ask is Ask.TOPIC_COMMITS:
            counts = {topic: self._metadata.count(topic) for topic, _ in partitions}
            partitions = [TopicPartition(t, n) for t in counts for n in range(counts[t])]
        return messages.FetchOffsets(partitions)

    def _on_reply(self, askers: _Askers, request: Request, outcome: Any, now: float) -> None:
        again = False
        for question, lookups in askers.items():
            answer = outcome if isinstance(outcome, Exception) else _answer(question, outcome)
            if isinstance(answer, TRANSIENT):
                self._route.note_server_error(request, answer, now)
                self._waiting[question] += lookups
                again = True
            else:
                for lookup in lookups:
                    self._advance(lookup, answer)
        if again:
            self._backoffs[request.to].failed(now)
            self._metadata.keep_trying()
        else:
            self._backoffs[request.to].succeeded()

    def _advance(self, lookup: Lookup, answer: object) -> None:
        if getgeneratorstate(lookup) != GEN_CLOSED:
            with suppress(StopIteration):
                if isinstance(answer, Exception):
                    question = lookup.throw(answer)
                else:
                    question = lookup.send(answer)
                self._waiting[question].append(lookup)


def _answer(question: Question, answers: dict[TopicPartition, Any]) -> object:
    if question.ask is not Ask.TOPIC_COMMITS:
        return answers.get(question.partition, errors.StaleMetadata())
    topic = question.partition.topic
    found = {p.partition: each for p, each in answers.items() if p.topic == topic and each}
    return next((each for each in found.values() if isinstance(each, Exception)), found)
