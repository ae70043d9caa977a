"""The brokers and topics of a scenario, followed through its events."""

from itertools import chain, zip_longest

from simulator import limits
from simulator.errors import InputError, quote, unknown
from simulator.scenario.document import Document
from simulator.scenario.events import CreateEvent
from simulator.scenario.resolved import ScenarioTopic
from simulator.scenario.settings import TopicSettings


class Topology:
    def __init__(self, document: Document) -> None:
        created = [event for event in document.events if isinstance(event, CreateEvent)]
        self.ever = dict.fromkeys([*document.topics, *(event.create for event in created)])
        """Every topic that exists at some time."""
        self.brokers = _brokers(document, [*document.topics.values(), *created])
        self.down: set[int] = set()
        self.partitions: dict[str, int] = {}
        """The size of every topic that exists now."""
        self._total = 0
        self._existing: tuple[str, ...] | None = None
        self._placements: dict[int, list[tuple[int, ...]]] = {}
        self._subscriptions: dict[int, tuple[tuple[str, ...], tuple[str, ...]]] = {}

    def create(self, name: str, settings: TopicSettings) -> ScenarioTopic:
        if name in self.partitions:
            raise InputError(f"topic {quote(name)} already exists: use `grow`, or delete it first")
        for replicas in settings.placement:
            for broker in replicas:
                self.require_broker(broker)
            if len(set(replicas)) < len(replicas):
                raise InputError(f"the placement {list(replicas)} names a broker twice")
        placement = settings.placement or self._spread(settings.replicas)
        if settings.min_insync_replicas > max(map(len, placement)):
            raise InputError("min_insync_replicas is more than the topic has: raise `replicas`")
        self._resize(name, settings.partitions)
        self._existing = None
        return ScenarioTopic(
            name,
            settings.partitions,
            placement,
            settings.min_insync_replicas,
            settings.unclean_election,
        )

    def grow(self, name: str, partitions: int) -> None:
        if partitions <= self.size(name):
            raise InputError(
                f"{quote(name)} already has {self.size(name)} partitions: "
                "`partitions` is the new total, and a topic cannot shrink"
            )
        self._resize(name, partitions)

    def delete(self, name: str) -> None:
        self.size(name)
        del self.partitions[name]
        self._existing = None

    def size(self, name: str) -> int:
        """How many partitions a topic has. It must exist now."""
        self.require_topic(name)
        if name not in self.partitions:
            raise InputError(f"topic {quote(name)} does not exist at this time: create it earlier")
        return self.partitions[name]

    def subscription(self, topics: tuple[str, ...] | None) -> tuple[str, ...]:
        """`topics` checked and sorted, or all that exist now. Members share the result."""
        if topics is None:
            if self._existing is None:
                self._existing = tuple(sorted(self.partitions))
            return self._existing
        if id(topics) not in self._subscriptions:
            for topic in topics:
                self.require_topic(topic)
            # Keeping `topics` alive keeps its id from being used again.
            self._subscriptions[id(topics)] = topics, tuple(sorted(set(topics)))
        return self._subscriptions[id(topics)][1]

    def require_topic(self, name: str) -> None:
        if name not in self.ever:
            raise InputError(unknown("topic", name, self.ever))

    def require_broker(self, broker: int) -> None:
        if broker not in self.brokers:
            known = ", ".join(map(str, self.brokers))
            raise InputError(f"unknown broker {broker}; the brokers are {known}")

    def crash_broker(self, broker: int) -> None:
        self.require_broker(broker)
        if broker in self.down:
            raise InputError(
                f"broker {broker} is already down: start it earlier, or drop this event"
            )
        self.down.add(broker)

    def start_broker(self, broker: int) -> None:
        self.require_broker(broker)
        if broker not in self.down:
            raise InputError(
                f"broker {broker} is already running: crash it earlier, or drop this event"
            )
        self.down.remove(broker)

    def _resize(self, name: str, partitions: int) -> None:
        self._total += partitions - self.partitions.get(name, 0)
        limits.PARTITIONS.check(self._total)
        self.partitions[name] = partitions

    def _spread(self, replicas: int) -> list[tuple[int, ...]]:
        """Leaders take turns, and followers come from other racks first, as in Kafka."""
        limits.REPLICAS.check(replicas)
        if replicas > len(self.brokers):
            raise InputError(
                f"{replicas} replicas need as many brokers, and there are {len(self.brokers)}: "
                "add to `brokers`"
            )
        if replicas not in self._placements:
            racks: dict[str | None, list[int]] = {}
            for broker, rack in self.brokers.items():
                racks.setdefault(rack, []).append(broker)
            ring = [each for each in chain(*zip_longest(*racks.values())) if each is not None]
            self._placements[replicas] = [
                tuple(ring[(first + step) % len(ring)] for step in range(replicas))
                for first in range(len(ring))
            ]
        return self._placements[replicas]


def _brokers(document: Document, topics: list[TopicSettings]) -> dict[int, str | None]:
    if document.brokers is not None:
        return {broker: section.rack for broker, section in sorted(document.brokers.items())}
    replicas = max((topic.replicas for topic in topics if not topic.placement), default=0)
    placed = {broker for topic in topics for row in topic.placement for broker in row}
    limits.REPLICAS.check(replicas)
    limits.BROKERS.check(len(placed))
    return dict.fromkeys(sorted(placed.union(range(1, replicas + 1))) or [1])
