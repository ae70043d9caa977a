"""From a series of descriptions of a group, and samples of its offsets, to its trace. No I/O.

The broker says who is in the group, but not why a member left or whom a rebalance waits for. The
commits tell both: a member that closes commits as it goes, and one that times out has been silent.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace

from simulator import trace
from simulator.audit.wording import name_lag, name_partitions
from simulator.common.wording import plural, seconds
from simulator.diagnosis import Entry
from simulator.diagnosis.recorder import RecordedMember, Recorder
from simulator.importers.rates import RateMeter
from simulator.importers.snapshot import Pace, Rates, Sample, SeenGroup, SeenMember, SeenTopic
from simulator.watch.commits import CommitStall, CommitTracker
from simulator.watch.lag import LagSeries

_AUTO_COMMIT_MS = 5_000
_CONSUMER_HEARTBEAT_MS = 5_000
_SHORTEST_TIMEOUT_MS = 3_000
_OVERLOADED = 1.05
_MOST_EVENTS = 100_000
_MOST_PARTITIONS_KEPT = 2_000_000


class LiveTracker:
    def __init__(self, group: str, patience_ms: int, tell: Callable[[Entry], None]) -> None:
        self.recorder = Recorder(group, tell)
        self.lag = LagSeries()
        self.patience_ms, self._tell = patience_ms, tell
        self._meter, self._commits = RateMeter(), CommitTracker()
        self._paces: dict[str, Pace | None] = {}
        """By member id, of those that have gone."""
        self._sampled_ms = self._sample_gap_ms = 0
        self._first_sample: Sample | None = None
        self._group: SeenGroup | None = None
        self._sizes: dict[str, int] = {}
        self._epoch: int | None = None
        self._awaited: dict[RecordedMember, tuple[int, int]] = {}
        """Those for whom the rebalance may be waiting: since when, and until when."""
        self._rejoined: set[RecordedMember] = set()
        self._stalls: list[CommitStall] = []
        self._unseen_since: int | None = None
        self._partitions_kept = 0

    @property
    def full(self) -> bool:
        """The trace has as much as is worth keeping in memory."""
        many = len(self.recorder.events) > _MOST_EVENTS
        return many or self._partitions_kept > _MOST_PARTITIONS_KEPT

    def see(
        self, at_ms: int, group: SeenGroup, topics: Mapping[str, SeenTopic], sample: Sample | None
    ) -> None:
        """`sample`, if there is one, was taken just after `group` was described."""
        recorder = self.recorder
        recorder.now_ms = at_ms
        if self._unseen_since is not None:
            self._end_unseen()
            recorder.say("unreachable", "the cluster answers again")
        # Commits since the last sample were made by those who owned the partitions then.
        committed = self._commits.see(at_ms, sample) if sample else set()
        for member in committed:
            if member not in self._commits.committed_ms:
                recorder.events.append(trace.Committed(*self._now_for(member)))
            self._commits.committed_ms[member] = at_ms
        for member in self._awaited.keys() - self._rejoined:
            self._awaited[member] = self._awaited[member][0], at_ms
        if self._rebalancing and group.protocol == "classic":
            self._rejoined |= committed
        if group is not self._group:
            self._describe(group, topics, committed)
        if sample:
            self._sample(group, sample, committed)

    def miss(self, at_ms: int, problem: str) -> None:
        last_seen_ms, self.recorder.now_ms = self.recorder.now_ms, at_ms
        if self._unseen_since is None:
            self._unseen_since = last_seen_ms
            self.recorder.say("unreachable", problem)

    def finish(self) -> tuple[trace.Trace, Rates | None]:
        """The trace, and the rates of the whole time."""
        recorder = self.recorder
        rates = self._meter.rates()
        self._paces |= {key: self._meter.pace(key) for key in recorder.present}
        if self._rebalancing:
            self._blame()
        if self._unseen_since is not None:
            self._end_unseen()
        for stall in self._stalls:
            member, times = stall.member, (stall.since_ms, stall.until_ms)
            head = stall.until_ms, recorder.group, member.name, member.seen.id, *times
            recorder.events.append(trace.Stalled(*head, stall.partitions, stall.reads_others))
        if rates:
            rates = replace(rates, members={k: pace for k, pace in self._paces.items() if pace})
            self._find_overload(rates)
        return recorder.finish(), rates

    @property
    def _rebalancing(self) -> bool:
        return self.recorder.rebalancing_since is not None

    def _now_for(self, member: RecordedMember) -> tuple[int, str, str, str]:
        """The fields with which an event about this member begins."""
        return self.recorder.now_ms, self.recorder.group, member.name, member.seen.id

    def _end_unseen(self) -> None:
        recorder = self.recorder
        recorder.events.append(
            trace.Unseen(recorder.now_ms, recorder.group, self._unseen_since or 0)
        )
        self._unseen_since = None
        self._commits.restart_clocks()
        self._meter.interrupt()

    def _describe(
        self, group: SeenGroup, topics: Mapping[str, SeenTopic], committed: set[RecordedMember]
    ) -> None:
        recorder, before, self._group = self.recorder, self._group, group
        members = {seen.id: seen for seen in group.members.values() if not seen.away}
        # In its join and sync phases, a classic group shows only who is in it.
        hidden = group.state == "rebalancing" and not any(seen.owns for seen in members.values())
        hidden &= group.protocol == "classic"
        if before is None:
            self._start(group)
        else:
            self._membership(group, members, committed, hidden)
            if group.protocol != before.protocol:
                recorder.cause("protocol", f"the group changed to the {group.protocol} protocol")
        self._topics({topic: topics[topic].partitions for topic in group.topics}, before is None)
        reassigned = not hidden and self._assignments(members, group.epoch)
        self._commits.assign(recorder.present.values())

        advanced = group.epoch is not None and self._epoch is not None and group.epoch > self._epoch
        self._epoch = self._epoch if group.epoch is None else group.epoch
        unnoticed = before is not None and (advanced or reassigned or recorder.causes)
        if group.state == "rebalancing" or unnoticed:
            self._rebalance(group, committed)
        if group.state != "rebalancing":
            self._settle(group)

    def _start(self, group: SeenGroup) -> None:
        for name, seen in group.members.items():
            if not seen.away:
                self.recorder.find(replace(seen, owns={}), name)
        strategy = f", {group.strategy}" if group.strategy else ""
        size = plural(len(self.recorder.present), "member")
        self.recorder.say(
            "start", f"{group.name} is {group.state}: {size}, {group.protocol} protocol{strategy}"
        )

    def _membership(
        self,
        group: SeenGroup,
        members: dict[str, SeenMember],
        committed: set[RecordedMember],
        hidden: bool,
    ) -> None:
        recorder = self.recorder
        arrivals = [seen for key, seen in members.items() if key not in recorder.present]
        returning = {seen.instance_id: seen for seen in arrivals if seen.instance_id}
        away = {seen.id for seen in group.members.values() if seen.away}
        departed = [each for key, each in recorder.present.items() if key not in members]
        for member in departed:
            self._paces[member.seen.id] = self._meter.pace(member.seen.id)
            if successor := returning.get(member.seen.instance_id or ""):
                arrivals.remove(successor)
                recorder.replace(member, replace(successor, owns=member.seen.owns))
            elif member.seen.id in away:
                recorder.remove(member, "leave")
                text = f"{member.name} left for now, and keeps its partitions"
                recorder.say("leave", text, member)
            elif silent_ms := self._silence(member, member in committed, hidden):
                self._time_out(member, silent_ms)
            else:
                recorder.remove(member, "leave")
                recorder.cause("leave", f"{member.name} left", member)
        for seen in arrivals:
            member, again = recorder.admit(replace(seen, owns={}))
            text = f"{member.name} joined again" if again else f"{member.name} joined"
            if seen.instance_id and seen.owns and again and group.epoch == self._epoch:
                self._hold(member, seen, group.epoch)
                recorder.say("join", f"{text}, with no rebalance", member)
            else:
                origin = "" if again else f" from {seen.host.lstrip('/')}"
                recorder.cause("join", text, member, origin)

    def _silence(self, member: RecordedMember, committed: bool, hidden: bool) -> int:
        """For how long a member that has gone had committed nothing, if that means a timeout."""
        pace, latest = self._paces[member.seen.id], self._commits.latest
        usual_ms = _AUTO_COMMIT_MS
        if pace and pace.commit_interval_s:
            usual_ms = round(1_000 * pace.commit_interval_s)
        # Outside a classic join phase, a last commit may be the first of the next owner.
        closed = hidden if committed else member in self._rejoined
        if closed or not (latest and latest.committed):
            return 0
        now_ms = self.recorder.now_ms
        silent_ms = now_ms - self._commits.waiting_ms.get(member, now_ms)
        least_ms = max(_SHORTEST_TIMEOUT_MS, usual_ms * (1.5 if committed else 1) + 1_000)
        return silent_ms if silent_ms >= least_ms + self._sample_gap_ms else 0

    def _time_out(self, member: RecordedMember, silent_ms: int) -> None:
        recorder = self.recorder
        since_ms = recorder.now_ms - silent_ms
        recorder.events.append(trace.Silent(*self._now_for(member), since_ms))
        recorder.remove(member, "timeout")
        detail = f", after {seconds(silent_ms)} without a commit"
        detail += recorder.pass_name_on(member, since_ms + 1)
        recorder.cause("timeout", f"{member.name} was removed", member, detail)

    def _topics(self, sizes: dict[str, int], first: bool) -> None:
        recorder = self.recorder
        for topic, size in sizes.items():
            if size != (known := self._sizes.get(topic)):
                recorder.events.append(trace.TopicChanged(recorder.now_ms, None, topic, size))
                if not first and known:
                    recorder.cause("topic", f"{topic} went from {known:,} to {size:,} partitions")
        self._sizes |= sizes

    def _assignments(self, members: dict[str, SeenMember], epoch: int | None) -> bool:
        """Take in what each member subscribes to and owns. Say whether any owns something else."""
        changed = False
        for key, member in self.recorder.present.items():
            seen = members[key]
            if seen.topics or member.topics is not None:
                self.recorder.subscribe(member, seen.topics)
            if seen.owns != member.seen.owns:
                changed = True
                self._hold(member, seen, epoch)
            member.seen = seen
        return changed

    def _hold(self, member: RecordedMember, seen: SeenMember, epoch: int | None) -> None:
        member.seen = seen
        owned = frozenset((topic, n) for topic, numbers in seen.owns.items() for n in numbers)
        self.recorder.hold(member, owned, seen.epoch or epoch)
        self._partitions_kept += len(owned)

    def _rebalance(self, group: SeenGroup, committed: set[RecordedMember]) -> None:
        recorder, begins = self.recorder, not self._rebalancing
        from_now = recorder.now_ms, recorder.now_ms
        recorder.rebalance()
        if begins and group.state == "rebalancing":
            recorder.say("rebalance", "rebalancing")
        if group.protocol == "consumer":  # Here the broker says whom it waits for.
            revoking = [member for member in recorder.present.values() if member.seen.revoking]
            self._awaited = dict.fromkeys(revoking, from_now) | self._awaited
            for member in [each for each in self._awaited if each not in revoking]:
                if self._is_long(member, group):
                    recorder.held_up(member, *self._awaited[member])
                del self._awaited[member]
        elif begins:
            busy = self._commits.waiting_ms.keys() - committed
            self._awaited = {each: from_now for each in recorder.present.values() if each in busy}

    def _is_long(self, member: RecordedMember, group: SeenGroup) -> bool:
        since_ms, until_ms = self._awaited[member]
        # Under the consumer protocol, a member hears what to give up only at its next heartbeat.
        unaware_ms = _CONSUMER_HEARTBEAT_MS if group.protocol == "consumer" else 0
        return until_ms - since_ms - unaware_ms >= self.patience_ms / 3

    def _blame(self) -> None:
        """A classic member commits as it rejoins, so the last to commit was the last to rejoin."""
        assert self._group
        awaited, waiting_ms = self._awaited, self._commits.waiting_ms
        late = [member for member in awaited if self._is_long(member, self._group)]
        if late and self._group.protocol == "classic":
            last_ms = max(awaited[member][1] for member in late) - self._sample_gap_ms
            late = [member for member in late if awaited[member][1] >= last_ms]
            late = [min(late, key=lambda member: waiting_ms.get(member, awaited[member][1]))]
        for member in late:
            self.recorder.held_up(member, *awaited[member])
        self._awaited, self._rejoined = {}, set()

    def _settle(self, group: SeenGroup) -> None:
        recorder = self.recorder
        moves = recorder.count_moves()
        if recorder.rebalancing_since is None:
            return
        self._blame()
        self._meter.interrupt()
        if group.protocol == "classic":
            self._commits.restart_clocks()
        length_ms = recorder.now_ms - recorder.rebalancing_since
        text = f"{group.state} after {seconds(length_ms)}" if length_ms else "rebalanced unseen"
        text += f": {plural(len(recorder.present), 'member')}, {plural(moves, 'move')}"
        recorder.end_rebalance(moves, text)

    def _sample(self, group: SeenGroup, sample: Sample, committed: set[RecordedMember]) -> None:
        recorder, now_ms = self.recorder, self.recorder.now_ms
        self._first_sample = self._first_sample or sample
        self._sample_gap_ms, self._sampled_ms = now_ms - self._sampled_ms, now_ms
        self._commits.update_waits(now_ms, committed)
        if self._rebalancing and group.protocol == "classic":
            self._meter.interrupt()
        else:
            for stall in self._commits.new_stalls(now_ms, self.patience_ms):
                self._stalls.append(stall)
                text = (
                    f"{stall.member.name} has committed nothing of "
                    f"{name_partitions(stall.partitions)} for {seconds(now_ms - stall.since_ms)}"
                )
                recorder.say("stalled", text, stall.member)
        self._meter.add(sample, (member.seen for member in recorder.present.values()))
        lag = sum(sum(lags.values()) for lags in sample.lag().values())
        self.lag.add(now_ms, lag)
        # These lines stay out of the trace, which they would fill in a calm group.
        if (news := self.lag.news(now_ms, lag)) is not None:
            self._tell(Entry(now_ms, "lag", name_lag(news, partial=sample.lacks_commits())))

    def _find_overload(self, rates: Rates) -> None:
        if not self._first_sample or rates.seconds * 1_000 < self.patience_ms / 3:
            return
        first_lag = self._first_sample.lag()
        for key, member in self.recorder.present.items():
            pace, owns = rates.members.get(key), member.seen.owns
            if not (pace and pace.sure and pace.capacity):
                continue
            before, after = (
                sum(lags.get(topic, {}).get(n, 0) for topic in owns for n in owns[topic])
                for lags in (first_lag, rates.backlog)
            )
            arriving = rates.arriving(owns)
            if arriving > _OVERLOADED * pace.capacity and after > before:
                event = trace.Overloaded(*self._now_for(member)[:3], arriving, pace.capacity)
                self.recorder.events.append(event)
