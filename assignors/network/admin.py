"""A blocking way to ask a cluster about any number of groups and topics, for tools.

kafka-python's admin client cannot describe a group on the consumer protocol, fails on one member's
garbled bytes, never forgets a coordinator, and tells only its log why it could not connect.
"""

import time
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from contextlib import closing
from typing import Any, TypeAlias, TypeVar, cast

from kafka import errors
from kafka.structs import TopicPartition

from assignors.network import admin_messages, messages
from assignors.network.admin_messages import AdminWire, ListedGroup
from assignors.network.connections import Connections, bootstrap_addresses
from assignors.network.messages import Address, Request
from assignors.network.metadata import TOPIC_GONE
from assignors.network.route import TRANSIENT, Backoff, Route
from assignors.network.settings import MemberSettings

K = TypeVar("K", bound=Hashable)
T = TypeVar("T")
OffsetQuestion: TypeAlias = tuple[TopicPartition, int]
"""With `EARLIEST`, `LATEST` or a timestamp."""

_LARGEST_REPLY = 200_000_000
_IN_FLIGHT = 50
_GROUPS_A_REQUEST = 200


class Admin:
    """Each method asks again, for up to `timeout` seconds, while a failure may pass.

    One that is given several groups, topics or partitions has an answer or an exception for each.
    """

    def __init__(self, config: Mapping[str, Any], timeout: float) -> None:
        """`config` holds kafka-python's settings. Nothing connects yet."""
        self.connected = False
        """Whether a broker has ever answered."""
        self.racks: dict[int, str | None] = {}
        """By the id of every live broker, as of the latest `topics`."""
        self._config = {"receive_message_max_bytes": _LARGEST_REPLY, **config}
        self._timeout = timeout
        settings = MemberSettings(group_id=None, bootstrap_servers=bootstrap_addresses(config))
        self._wire = AdminWire(settings)
        self._route = Route(settings, on_error=lambda error: None)
        self._connections = Connections(self._config, self._wire)
        self._brokers: Mapping[int, Address] = {}
        self._coordinators: dict[str, Address] = {}
        self._leaders: dict[str, list[Address | None]] = {}
        self._commits_a_request = _GROUPS_A_REQUEST
        self._deadline = 0.0
        self._tries = self._hang_ups_at_login = 0

    def close(self) -> None:
        self._connections.close()

    def topics(self, names: Collection[str]) -> dict[str, messages.TopicMetadata | Exception]:
        """Those that exist."""

        def ask() -> dict[str, messages.TopicMetadata | Exception]:
            found = self._fetch_metadata(names)
            for topic in found.values():
                if isinstance(topic, Exception) and _may_pass(topic):
                    raise topic
            return found

        return self._retried_whole(ask)

    def groups(self) -> dict[str, ListedGroup]:
        """All that this user may see."""

        def ask() -> dict[str, ListedGroup]:
            self._fetch_metadata(())
            asked = [(address, admin_messages.ListGroups()) for address in self._brokers.values()]
            listed: dict[str, ListedGroup] = {}
            for request, outcome in self._exchange(asked):
                listed |= _value(outcome)
                self._coordinators |= dict.fromkeys(outcome, request.to)
            return listed

        return self._retried_whole(ask)

    def describe(self, groups: Iterable[str], *, consumer_protocol: bool) -> dict[str, Any]:
        """The broker's own descriptions, from DescribeGroups or ConsumerGroupDescribe."""

        def request(batch: list[str]) -> Request:
            return admin_messages.DescribeGroups(batch, consumer_protocol)

        return self._retried(
            groups, lambda left: self._ask_coordinators(left, request, _GROUPS_A_REQUEST)
        )

    def commits(self, groups: Iterable[str]) -> dict[str, dict[str, dict[int, int]] | Exception]:
        """Each group's offsets, by topic and partition."""

        def ask(left: list[str]) -> dict[str, Any]:
            size = self._commits_a_request
            answers = self._ask_coordinators(left, admin_messages.FetchCommits, size)
            too_old = (isinstance(a, errors.IncompatibleBrokerVersion) for a in answers.values())
            if size > 1 and any(too_old):
                self._commits_a_request = 1
                return ask(left)
            return answers

        return self._retried(groups, ask)

    def offsets(
        self, questions: Iterable[OffsetQuestion]
    ) -> dict[OffsetQuestion, int | Exception | None]:
        """Of topics that `topics` has shown.

        For a timestamp, it is the first record that is not older, or -1. It is None for a
        partition that has no leader, or no longer exists.
        """
        moved: set[str] = set()

        def ask(left: list[OffsetQuestion]) -> dict[OffsetQuestion, Any]:
            if moved:
                self._fetch_metadata(moved)
            answers: dict[OffsetQuestion, Any] = dict.fromkeys(left)
            batches = defaultdict(list)
            for partition, which in left:
                leaders = self._leaders.get(partition.topic, ())
                if partition.partition < len(leaders) and (leader := leaders[partition.partition]):
                    batches[leader, which].append(partition)
            asked = [
                (to, messages.ListOffsets(each, which)) for (to, which), each in batches.items()
            ]
            for request, outcome in self._exchange(asked):
                for partition, answer in _each(request.partitions, outcome):
                    answers[partition, request.which] = answer
                    if isinstance(answer, Exception):
                        moved.add(partition.topic)
            return answers

        return self._retried(questions, ask)

    def configs(
        self, topics: Iterable[str], names: list[str]
    ) -> dict[str, dict[str, str] | Exception]:
        """Of those topics that exist."""

        def ask(left: list[str]) -> dict[str, Any]:
            outcome = self._ask_any_broker(admin_messages.DescribeTopicConfigs(left, names))
            return {t: None if isinstance(a, TOPIC_GONE) else a for t, a in _each(left, outcome)}

        return {t: a for t, a in self._retried(topics, ask).items() if a is not None}

    def _retried_whole(self, ask: Callable[[], T]) -> T:
        answers = self._retried(["whole"], lambda left: {"whole": ask()})
        return cast(T, _value(answers["whole"]))

    def _retried(
        self, keys: Iterable[K], ask: Callable[[list[K]], Mapping[K, Any]]
    ) -> dict[K, Any]:
        """`ask` answers for each key, or raises for all."""
        self._deadline, self._tries = time.monotonic() + self._timeout, 0
        answers: dict[K, Any] = dict.fromkeys(keys)
        left, backoff = list(answers), Backoff(longest=1.0)
        while left:
            self._tries += 1
            try:
                answers |= ask(left)
            except errors.KafkaError as error:
                answers |= dict.fromkeys(left, error)
            left = [key for key in left if _may_pass(answers[key])]
            backoff.failed(time.monotonic())
            # The last try gets time to fail with a cause of its own.
            if not left or backoff.until >= self._deadline - self._timeout / 10:
                break
            time.sleep(max(0, backoff.until - time.monotonic()))
        return answers

    def _fetch_metadata(
        self, names: Collection[str]
    ) -> dict[str, messages.TopicMetadata | Exception]:
        reply = _value(self._ask_any_broker(messages.FetchMetadata(frozenset(names))))
        self._brokers = reply.brokers
        self.racks = {broker: reply.racks.get(broker) for broker in reply.brokers}
        self._route.learn(reply.brokers.values())
        for name, topic in reply.topics.items():
            leaders = () if isinstance(topic, Exception) else topic.leaders
            self._leaders[name] = [reply.brokers.get(leader) for leader in leaders]
        return {
            name: each for name, each in reply.topics.items() if not isinstance(each, TOPIC_GONE)
        }

    def _ask_any_broker(self, request: Request) -> Any:
        ((_, outcome),) = self._exchange([(self._route.any_broker, request)])
        return outcome

    def _ask_coordinators(
        self, groups: list[str], request_for: Callable[[list[str]], Request], size: int
    ) -> dict[str, Any]:
        answers = {}
        unknown = [group for group in groups if group not in self._coordinators]
        finding = [(self._route.any_broker, messages.FindCoordinator(g)) for g in unknown]
        for request, outcome in self._exchange(finding):
            if isinstance(outcome, Exception):
                answers[request.group] = outcome
            else:
                self._coordinators[request.group] = outcome
        by_broker = defaultdict(list)
        for group in groups:
            if group not in answers:
                by_broker[self._coordinators[group]].append(group)
        asked = [
            (to, request_for(each[start : start + size]))
            for to, each in by_broker.items()
            for start in range(0, len(each), size)
        ]
        for request, outcome in self._exchange(asked):
            for group, answer in _each(request.groups, outcome):
                answers[group] = answer
                if _may_pass(answer):
                    del self._coordinators[group]
        return answers

    def _exchange(self, asked: Iterable[tuple[Address, Request]]) -> list[tuple[Any, Any]]:
        """Send each request to its address, and give all with their outcomes."""
        unsent, outcomes, in_flight = deque(asked), [], 0
        while unsent or in_flight:
            while unsent and in_flight < _IN_FLIGHT:
                to, request = unsent.popleft()
                self._connections.send(self._addressed(request, to))
                in_flight += 1
            arrived = self._connections.poll(self._timeout)
            in_flight -= len(arrived)
            outcomes += arrived
        for request, outcome in outcomes:
            self._route.observe(request, outcome, time.monotonic())
            if not isinstance(outcome, Exception):
                self.connected = True
            elif not self.connected and "socket disconnected" in str(outcome):
                self._check_login(request.to)
        return outcomes

    def _addressed(self, request: Request, to: Address) -> Request:
        """A silent broker must leave time to ask another, and a slow one gets more each try."""
        request.to, request.sent_at = to, time.monotonic()
        left = max(0, self._deadline - request.sent_at)
        request.timeout = round(min(left, self._tries * self._timeout / 4), 2)
        return request

    def _check_login(self, address: Address) -> None:
        """A broker hangs up after it refuses a login, and kafka-python drops the refusal if both
        arrive at once. So ask the broker something that needs no login."""
        protocol = self._config.get("security_protocol", "")
        if not protocol.startswith("SASL_"):
            return
        config = self._config | {"security_protocol": protocol.removeprefix("SASL_")}
        with closing(Connections(config, self._wire)) as connections:
            handshake = admin_messages.SaslHandshake(self._config["sasl_mechanism"])
            connections.send(self._addressed(handshake, address))
            while not (outcomes := connections.poll(self._timeout)):
                pass
        ((_, outcome),) = outcomes
        if not isinstance(outcome, Exception):
            self._hang_ups_at_login += 1
        if self._hang_ups_at_login > 1:  # Once may be a broker that restarts.
            raise errors.SaslAuthenticationFailedError


def is_untrusted_certificate(error: Exception) -> bool:
    return "CERTIFICATE_VERIFY_FAILED" in str(error)


def _may_pass(answer: object) -> bool:
    return isinstance(answer, TRANSIENT) and not is_untrusted_certificate(answer)


def _value(outcome: Any) -> Any:
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def _each(keys: Iterable[K], outcome: Any) -> Iterator[tuple[K, Any]]:
    """A failure of the whole request is the answer for each of its keys."""
    if isinstance(outcome, Exception):
        return ((key, outcome) for key in keys)
    return ((key, outcome[key] if key in outcome else errors.StaleMetadata()) for key in keys)
