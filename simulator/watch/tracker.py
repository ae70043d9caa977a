"""From a series of looks at a group to its history. No I/O, and no clock.

The broker says who is in the group, but not why a member left or whom a rebalance waits for. The
commits tell both: a member that closes commits as it goes, and one that times out has been silent.
"""

from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import chain, count

from simulator.audit.wording import name_lag, name_partitions
from simulator.common.wording import listing, plural, seconds
from simulator.importers.rates import Meter
from simulator.importers.snapshot import Sample, SeenGroup, SeenMember, SeenTopic, spellings
from simulator.watch.commits import CommitTracker
from simulator.watch.history import (
    Delay,
    Entry,
    Growth,
    History,
    Kind,
    Ownership,
    Rebalance,
    Resubscription,
    Stay,
)

_AUTO_COMMIT_MS = 5_000
_CONSUMER_HEARTBEAT_MS = 5_000
_SHORTEST_TIMEOUT_MS = 3_000
_LAG_WINDOW_MS = 6_000
_LAG_TOLD_EVERY_MS = 60_000
_LAG_CHANGE_TOLD = 100
_MOST_ENTRIES = 20_000
_MOST_PARTITIONS_KEPT = 2_000_000


class Tracker:
    def __init__(self, patience_ms: int, tell: Callable[[Entry], None]) -> None:
        self.history = History()
        self.meter = Meter()
        self.present: dict[str, Stay] = {}
        """By member id."""
        self._patience_ms, self._tell = patience_ms, tell
        self._now = self._sampled_ms = self._sample_gap_ms = 0
        self._group: SeenGroup | None = None
        self._sizes: dict[str, int] = {}
        self._epoch: int | None = None
        self._commits = CommitTracker()
        self._absent: dict[str, Stay] = {}
        """By name, the last stay of each that is not in the group."""
        self._causes: list[str] = []
        self._rebalance: Rebalance | None = None
        self._awaited: dict[Stay, Delay] = {}
        self._rejoined: set[Stay] = set()
        self._settled: dict[tuple[str, int], Stay] = {}
        self._recent_lags: deque[tuple[int, int]] = deque()
        self._lag_told: tuple[int, int] | None = None
        self._blind_since: int | None = None
        self._partitions_kept = 0

    @property
    def full(self) -> bool:
        """The history has as much as is worth keeping in memory."""
        many = len(self.history.entries) > _MOST_ENTRIES
        return many or self._partitions_kept > _MOST_PARTITIONS_KEPT

    def see(
        self, at_ms: int, group: SeenGroup, topics: Mapping[str, SeenTopic], sample: Sample | None
    ) -> None:
        """`sample`, if there is one, was taken just after `group` was described."""
        self._now = self.history.end_ms = at_ms
        if self._blind_since is not None:
            self.history.unseen.append((self._blind_since, at_ms))
            self._blind_since = None
            self._say("unreachable", "the cluster answers again")
            self._commits.forgive()
            self.meter.interrupt()
        # Commits since the last look were made by those who owned the partitions then.
        committed, behind = self._commits.see(at_ms, sample) if sample else (set(), set())
        for stay in committed:
            stay.commits, stay.committed_ms = stay.commits + 1, at_ms
        for stay, delay in self._awaited.items():
            if stay not in self._rejoined:
                delay.end_ms = at_ms
        if self._rebalance and group.protocol == "classic":
            self._rejoined |= committed
        if group is not self._group:
            self._describe(group, topics, committed)
        if sample:
            self._sample(group, sample, committed, behind)

    def miss(self, at_ms: int, problem: str) -> None:
        self._now = at_ms
        if self._blind_since is None:
            self._blind_since = self.history.end_ms
            self._say("unreachable", problem)
        self.history.end_ms = at_ms

    def finish(self) -> None:
        if self._blind_since is not None:
            self.history.unseen.append((self._blind_since, self._now))
        if self._rebalance:
            self._rebalance.held_up = self._culprits()
        for stay in self.present.values():
            stay.pace = self.meter.pace(stay.member.id)

    def _say(self, kind: Kind, text: str, stay: Stay | None = None) -> None:
        entry = Entry(self._now, kind, text, stay.name if stay else None)
        if kind != "lag":
            self.history.entries.append(entry)
        self._tell(entry)

    def _cause(self, kind: Kind, text: str, stay: Stay | None = None, detail: str = "") -> None:
        self._causes.append(text)
        self._say(kind, text + detail, stay)

    def _describe(
        self, group: SeenGroup, topics: Mapping[str, SeenTopic], committed: set[Stay]
    ) -> None:
        before, self._group = self._group, group
        members = {member.id: member for member in group.members.values() if not member.away}
        # In its join and sync phases, a classic group shows only who is in it.
        hidden = group.state == "rebalancing" and not any(m.owns for m in members.values())
        hidden &= group.protocol == "classic"
        if before is None:
            self._start(group, members)
        else:
            self._membership(group, members, committed, hidden)
            if group.protocol != before.protocol:
                self._cause("protocol", f"the group changed to the {group.protocol} protocol")
        self._topics({topic: topics[topic].partitions for topic in group.topics}, before is None)
        reassigned = not hidden and self._assignments(members, group.epoch)
        self._commits.assign({stay: stay.member.owns for stay in self.present.values()})

        advanced = group.epoch is not None and self._epoch is not None and group.epoch > self._epoch
        self._epoch = self._epoch if group.epoch is None else group.epoch
        unnoticed = before is not None and (advanced or reassigned or self._causes)
        if not self._rebalance and (group.state == "rebalancing" or unnoticed):
            self._open_rebalance(group, committed)
        if self._rebalance:
            self._continue_rebalance(self._rebalance, group)
        if group.state != "rebalancing":
            self._settle(group)

    def _start(self, group: SeenGroup, members: dict[str, SeenMember]) -> None:
        for name, member in group.members.items():
            if member.id in members:
                self._admit(Stay(name, replace(member, owns={}), None))
        strategy = f", {group.strategy}" if group.strategy else ""
        facts = f"{plural(len(members), 'member')}, {group.protocol} protocol{strategy}"
        self._say("start", f"{group.name} is {group.state}: {facts}")

    def _admit(self, stay: Stay) -> Stay:
        self.present[stay.member.id] = stay
        self.history.stays.append(stay)
        self._absent.pop(stay.name, None)
        return stay

    def _membership(
        self, group: SeenGroup, members: dict[str, SeenMember], committed: set[Stay], hidden: bool
    ) -> None:
        arrivals = [member for key, member in members.items() if key not in self.present]
        returning = {member.instance_id: member for member in arrivals if member.instance_id}
        away = {member.id for member in group.members.values() if member.away}
        for stay in [stay for key, stay in self.present.items() if key not in members]:
            successor = returning.get(stay.member.instance_id or "")
            self._depart(stay, stay in committed, hidden or successor is not None)
            if successor:
                arrivals.remove(successor)
                self._inherit(stay, successor)
            elif stay.member.id in away:
                self._say("leave", f"{stay.name} left for now, and keeps its partitions", stay)
            elif stay.silent_ms:
                self._time_out(stay)
            else:
                self._cause("leave", f"{stay.name} left", stay)
        for member in arrivals:
            name = self._name(member)
            earlier = self._absent.get(name)
            stay = self._admit(Stay(name, replace(member, owns={}), self._now))
            text = f"{name} joined{' again' * bool(earlier)}"
            if member.instance_id and member.owns and earlier and group.epoch == self._epoch:
                stay.member = member
                self._record(stay, group.epoch)
                self._say("join", f"{text}, with no rebalance", stay)
            else:
                self._cause("join", text, stay, f" from {member.host.lstrip('/')}" * (not earlier))

    def _depart(self, stay: Stay, committed: bool, surely_its_own: bool) -> None:
        del self.present[stay.member.id]
        self._absent[stay.name] = stay
        stay.left_ms, stay.pace = self._now, self.meter.pace(stay.member.id)
        self.history.ownerships.append(Ownership(self._now, stay, {}, None))
        usual_ms = _AUTO_COMMIT_MS
        if stay.pace and stay.pace.commit_interval_s:
            usual_ms = round(1_000 * stay.pace.commit_interval_s)
        silent_ms = 0 if stay.waiting_ms is None else self._now - stay.waiting_ms
        # A last commit may also be the first of the partitions' next owner.
        least_ms = max(_SHORTEST_TIMEOUT_MS, usual_ms * (1.5 if committed else 1) + 1_000)
        latest = self._commits.latest
        closed = (committed and surely_its_own) or (stay in self._rejoined and not committed)
        if (
            silent_ms >= least_ms + self._sample_gap_ms
            and not closed
            and latest
            and latest.committed
        ):
            stay.silent_ms = silent_ms

    def _inherit(self, stay: Stay, member: SeenMember) -> None:
        """A static member's next process takes its place, and its partitions, at once."""
        stay.silent_ms = 0
        successor = Stay(stay.name, replace(member, owns=stay.member.owns), self._now)
        self._record(self._admit(successor), self._epoch)
        self._say("restart", f"{stay.name} restarted, as a static member", stay)

    def _time_out(self, stay: Stay) -> None:
        detail = f", after {seconds(stay.silent_ms)} without a commit"
        for other in self.present.values():
            newer = (other.joined_ms or 0) > self._now - stay.silent_ms
            if newer and _origin(other.member) == _origin(stay.member):
                detail += f"; {other.name} is its next process, and takes its name"
                other.name, stay.overtaken = stay.name, True
                del self._absent[stay.name]
                break
        self._cause("timeout", f"{stay.name} was removed", stay, detail)

    def _name(self, member: SeenMember) -> str:
        """That of a member that has gone from the same place, or else a new one."""
        for name, stay in reversed(self._absent.items()):
            if _origin(stay.member) == _origin(member):
                return name
        taken = {stay.name for stay in self.present.values()} | self._absent.keys()
        names = chain(spellings(member), (f"{member.id}-{number}" for number in count(2)))
        return next(name for name in names if name not in taken)

    def _topics(self, sizes: dict[str, int], first: bool) -> None:
        for topic, size in sizes.items():
            if size != (known := self._sizes.get(topic)):
                self.history.growths.append(Growth(self._now, topic, size))
                if not first and known:
                    self._cause("topic", f"{topic} went from {known:,} to {size:,} partitions")
        self._sizes |= sizes

    def _assignments(self, members: dict[str, SeenMember], epoch: int | None) -> bool:
        """Take in what each member subscribes to and owns. Say whether any owns something else."""
        changed = False
        for key, stay in self.present.items():
            before, stay.member = stay.member, members[key]
            topics = stay.member.topics
            if stay.joined_with is None:
                stay.joined_with = topics or None
            elif topics != before.topics:
                self.history.resubscriptions.append(Resubscription(self._now, stay, topics))
                text = f"{stay.name} subscribed to {listing(sorted(topics)) or 'nothing'}"
                self._cause("subscription", text, stay)
            if stay.member.owns != before.owns:
                changed = True
                self._record(stay, epoch)
        return changed

    def _record(self, stay: Stay, epoch: int | None) -> None:
        owns = stay.member.owns
        self.history.ownerships.append(Ownership(self._now, stay, owns, stay.member.epoch or epoch))
        self._partitions_kept += sum(map(len, owns.values()))

    def _open_rebalance(self, group: SeenGroup, committed: set[Stay]) -> None:
        self._rebalance = Rebalance(self._now, changed_ms=self._now)
        self.history.rebalances.append(self._rebalance)
        if group.state == "rebalancing":
            self._say("rebalance", "rebalancing")
        if group.protocol == "classic":
            busy = (stay for stay in self.present.values() if stay.waiting_ms is not None)
            self._awaited = {
                stay: Delay(stay, self._now, self._now) for stay in busy if stay not in committed
            }

    def _continue_rebalance(self, rebalance: Rebalance, group: SeenGroup) -> None:
        if self._causes:
            rebalance.causes += self._causes
            rebalance.changed_ms, self._causes = self._now, []
        if group.protocol == "classic":
            return
        # Here the broker says whom it waits for.
        revoking = {stay for stay in self.present.values() if stay.member.revoking}
        for stay in self._awaited.keys() - revoking:
            if self._is_long(delay := self._awaited.pop(stay)):
                rebalance.held_up.append(delay)
        for stay in revoking - self._awaited.keys():
            self._awaited[stay] = Delay(stay, self._now, self._now, stay.member.revoking)

    def _is_long(self, delay: Delay) -> bool:
        # Under the consumer protocol, a member hears what to give up only at its next heartbeat.
        unaware_ms = _CONSUMER_HEARTBEAT_MS if delay.partitions else 0
        return delay.end_ms - delay.start_ms - unaware_ms >= self._patience_ms / 3

    def _culprits(self) -> list[Delay]:
        """A classic member commits as it rejoins, so the last to commit was the last to rejoin."""
        assert self._rebalance and self._group
        delays = [delay for delay in self._awaited.values() if self._is_long(delay)]
        if delays and self._group.protocol == "classic":
            last_ms = max(delay.end_ms for delay in delays) - self._sample_gap_ms
            delays = [delay for delay in delays if delay.end_ms >= last_ms]
            delays = [min(delays, key=lambda delay: delay.stay.waiting_ms or delay.end_ms)]
        return self._rebalance.held_up + delays

    def _settle(self, group: SeenGroup) -> None:
        owners = {
            (topic, number): stay
            for stay in self.present.values()
            for topic, numbers in stay.member.owns.items()
            for number in numbers
        }
        before, self._settled = self._settled, self._settled | owners
        if not (rebalance := self._rebalance):
            return
        rebalance.moves = sum(before.get(p, stay).name != stay.name for p, stay in owners.items())
        rebalance.end_ms, rebalance.held_up = self._now, self._culprits()
        self._rebalance, self._awaited, self._rejoined = None, {}, set()
        self.meter.interrupt()
        if group.protocol == "classic":
            self._commits.forgive()
        length_ms = self._now - rebalance.start_ms
        text = f"{group.state} after {seconds(length_ms)}" if length_ms else "rebalanced unseen"
        text += f": {plural(len(self.present), 'member')}, {plural(rebalance.moves, 'move')}"
        if late := [delay.stay.name for delay in rebalance.held_up]:
            text += f"; it waited for {listing(dict.fromkeys(late))}"
        self._say("stable", text)

    def _sample(
        self, group: SeenGroup, sample: Sample, committed: set[Stay], behind: set[Stay]
    ) -> None:
        now = self._now
        self._sample_gap_ms, self._sampled_ms = now - self._sampled_ms, now
        for stay in self.present.values():
            if stay not in behind:
                stay.waiting_ms = None
            elif stay in committed or stay.waiting_ms is None:
                stay.waiting_ms = now
        if self._rebalance and group.protocol == "classic":
            self.meter.interrupt()
        else:
            for stall in self._commits.new_stalls(now, self._patience_ms):
                self.history.stalls.append(stall)
                text = (
                    f"{stall.stay.name} has committed nothing of "
                    f"{name_partitions(stall.partitions)} for {seconds(now - stall.start_ms)}"
                )
                self._say("stalled", text, stall.stay)
        self.meter.add(sample, (stay.member for stay in self.present.values()))
        self._lag(sample)

    def _lag(self, sample: Sample) -> None:
        """Commits move in steps, so tell the lowest lag of the last few seconds."""
        now, recent = self._now, self._recent_lags
        lag = sum(sum(lags.values()) for lags in sample.lag().values())
        self.history.lag.add(now, lag)
        recent.append((now, lag))
        while recent[0][0] < now - _LAG_WINDOW_MS:
            recent.popleft()
        lowest = min(each for _, each in recent)
        if self._lag_told:
            told_ms, told = self._lag_told
            change = abs(lowest - told)
            news = change >= max(_LAG_CHANGE_TOLD, min(lowest, told))
            if now - told_ms < (_LAG_WINDOW_MS if news else _LAG_TOLD_EVERY_MS):
                return
        self._lag_told = now, lowest
        self._say("lag", name_lag(lowest, partial=sample.lacks_commits()))


def _origin(member: SeenMember) -> tuple[str, str]:
    """What stays the same when a process restarts."""
    return (member.instance_id, "") if member.instance_id else (member.client_id, member.host)
