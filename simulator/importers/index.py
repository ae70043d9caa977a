"""One real group, indexed by who owns and who may read each partition."""

from collections import Counter

from simulator.importers.snapshot import SeenGroup, Snapshot


class GroupIndex:
    def __init__(self, group: SeenGroup, snapshot: Snapshot) -> None:
        self.group = group
        self.sizes = {topic: snapshot.topics[topic].partitions for topic in group.topics}
        self.leaderless = {t: snapshot.topics[t].leaderless for t in group.topics}
        self.subscribers: dict[frozenset[str], list[str]] = {}
        """Subscription -> the members that have it."""
        self.owner: dict[str, dict[int, str]] = {topic: {} for topic in self.sizes}
        """Topic -> partition -> its first owner among the subscribers."""
        self.rivals: dict[str, dict[int, list[str]]] = {}
        """Topic -> partition -> all such owners, where there are several."""
        self.strays: dict[tuple[str, str], list[int]] = {}
        """(member, topic) -> partitions that do not exist, or that it does not subscribe to."""
        self.counts: dict[str, int] = {}
        for name, member in group.members.items():
            self.subscribers.setdefault(member.topics, []).append(name)
            self.counts[name] = member.count or sum(map(len, member.owns.values()))
            for topic, held in member.owns.items():
                size = self.sizes[topic] if topic in member.topics else 0
                for partition in held:
                    if not 0 <= partition < size:
                        self.strays.setdefault((name, topic), []).append(partition)
                    elif (first := self.owner[topic].setdefault(partition, name)) is not name:
                        rivals = self.rivals.setdefault(topic, {})
                        rivals.setdefault(partition, [first]).append(name)
        self.readers: Counter[str] = Counter()
        """Topic -> how many members subscribe to it."""
        for topics, names in self.subscribers.items():
            self.readers.update(dict.fromkeys(topics, len(names)))

    def undisputed(self) -> dict[str, dict[str, list[int]]]:
        """What each member owns, less its strays and what an earlier member owns too."""
        if not self.rivals and not self.strays:
            return {name: member.owns for name, member in self.group.members.items()}
        owned: dict[str, dict[str, list[int]]] = {name: {} for name in self.group.members}
        for topic, owners in self.owner.items():
            for partition, name in sorted(owners.items()):
                owned[name].setdefault(topic, []).append(partition)
        return owned

    def lag_of(self, topic: str, partitions: list[int] | range) -> int | None:
        lags = self.group.lag.get(topic, {})
        known = [lags[partition] for partition in partitions if partition in lags]
        return sum(known) if known else None

    def lag_by_member(self) -> dict[str, int]:
        """The lag on each member's partitions, for those with any that is known."""
        totals: dict[str, int] = {}
        for topic, lags in self.group.lag.items():
            owners, rivals = self.owner[topic], self.rivals.get(topic, {})
            for partition, lag in lags.items():
                if partition in owners:
                    for name in rivals.get(partition) or (owners[partition],):
                        totals[name] = totals.get(name, 0) + lag
        return totals
