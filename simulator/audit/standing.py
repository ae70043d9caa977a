"""One real group, indexed for the questions that an audit asks."""

from collections import Counter

from simulator.importers.snapshot import SeenGroup, Snapshot


class Standing:
    def __init__(self, group: SeenGroup, snapshot: Snapshot) -> None:
        self.group = group
        self.sizes = {topic: snapshot.topics[topic].partitions for topic in group.topics}
        self.audiences: dict[frozenset[str], list[str]] = {}
        """Subscription -> the members that have it."""
        self.owner: dict[str, dict[int, str]] = {topic: {} for topic in self.sizes}
        """Topic -> partition -> its first owner among the subscribers."""
        self.rivals: dict[str, dict[int, list[str]]] = {}
        """Topic -> partition -> all its owners, where there are several."""
        self.strays: dict[tuple[str, str], list[int]] = {}
        """(member, topic) -> partitions that do not exist, or that it does not subscribe to."""
        self.counts: dict[str, int] = {}
        holders: dict[str, dict[int, str]] = {topic: {} for topic in self.sizes}
        for name, member in group.members.items():
            self.audiences.setdefault(member.topics, []).append(name)
            self.counts[name] = sum(map(len, member.owns.values()))
            for topic, held in member.owns.items():
                size, subscribed = self.sizes.get(topic, 0), topic in member.topics
                for partition in held:
                    exists = 0 <= partition < size
                    if exists and (first := holders[topic].setdefault(partition, name)) != name:
                        self.rivals.setdefault(topic, {}).setdefault(partition, [first]).append(
                            name
                        )
                    if exists and subscribed:
                        self.owner[topic].setdefault(partition, name)
                    else:
                        self.strays.setdefault((name, topic), []).append(partition)
        self.readers: Counter[str] = Counter()
        """Topic -> how many members subscribe to it."""
        for topics, names in self.audiences.items():
            self.readers.update(dict.fromkeys(topics, len(names)))

    def lag_of(self, topic: str, partitions: list[int] | range) -> int | None:
        lags = self.group.lag.get(topic, {})
        known = [lags[partition] for partition in partitions if partition in lags]
        return sum(known) if known else None
