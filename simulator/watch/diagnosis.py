"""The likely cause of what a group did, and the setting to change."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from statistics import median
from typing import TypeVar

from simulator.analysis.findings import Finding
from simulator.audit.wording import name_partitions
from simulator.common.wording import listing, plural, seconds
from simulator.importers.settings import rounded
from simulator.importers.snapshot import PartitionsByTopic, SeenGroup
from simulator.watch.history import Delay, History, Stay

T = TypeVar("T")

_AGAIN_AND_AGAIN = 3
"""What happens this often will go on happening, so the group is broken and not just warned of."""
_MAX_POLL_INTERVAL_MS = 300_000
_FOLLOW_UP_MS = 5_000
_OVERLOADED = 1.05


def diagnose(history: History, group: SeenGroup, patience_ms: int) -> list[Finding]:
    """`group` is as it stood at the end, with the first sample and the rates of the whole time."""
    return list(_Diagnosis(history, group, patience_ms).findings())


def _by_name(items: Iterable[T], stay_of: Callable[[T], Stay]) -> dict[str, list[T]]:
    named: dict[str, list[T]] = {}
    for item in items:
        named.setdefault(stay_of(item).name, []).append(item)
    return named


def _times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count:,} times")


def _smaller_batches(stay: Stay) -> str:
    if stay.member.client == "librdkafka":
        return "Handle less between two calls of poll()"
    return "Lower max.poll.records"


class _Diagnosis:
    def __init__(self, history: History, group: SeenGroup, patience_ms: int) -> None:
        self._history, self._group, self._patience_ms = history, group, patience_ms
        self._blamed: set[str] = set()
        self._gone = [stay for stay in history.stays if stay.left_ms is not None]

    def findings(self) -> Iterator[Finding]:
        """Causes come before their effects, and a member is blamed once."""
        for check in (
            self._timeouts,
            self._restarts,
            self._churn,
            self._resubscriptions,
            self._slow_rebalances,
            self._rejoins,
            self._overload,
            self._stalls,
        ):
            for finding in check():
                if not (finding.members and self._blamed.issuperset(finding.members)):
                    self._blamed.update(finding.members)
                    yield finding

    def _finding(
        self,
        rule: str,
        at_ms: int | None,
        members: Sequence[str],
        message: str,
        *,
        broken: bool = False,
        partitions: PartitionsByTopic | None = None,
    ) -> Finding:
        pairs = tuple((topic, n) for topic, numbers in (partitions or {}).items() for n in numbers)
        return Finding(
            rule,
            at_ms or 0,
            self._group.name,
            message,
            partitions=pairs,
            members=tuple(members),
            hazard=not broken,
        )

    def _timeouts(self) -> Iterator[Finding]:
        session = "session.timeout.ms"
        if self._group.protocol == "consumer":
            session = "the group's consumer.session.timeout.ms"
        silent = _by_name((stay for stay in self._gone if stay.silent_ms), lambda stay: stay)
        for name, stays in silent.items():
            silent_ms = round(median(stay.silent_ms for stay in stays))
            at_ms = stays[0].left_ms or 0
            returned = any(
                stay.name == name and (stay.joined_ms or 0) >= at_ms for stay in self._history.stays
            )
            fact = (
                f"{name} was removed {_times(len(stays))}, after about {seconds(silent_ms)} "
                "without a commit while records waited"
            )
            fruitless = any(stay.joined_ms is not None and not stay.commits for stay in stays)
            if any(stay.overtaken for stay in stays):
                rule, cause = "crash", (
                    "Its next process had already joined, so it died without leaving, and its "
                    "partitions waited for its session to end. Find what kills it (out of memory, "
                    "a liveness probe), and close the consumer on SIGTERM. A lower "
                    f"{session} shortens the wait"
                )  # fmt: skip
            elif fruitless or abs(silent_ms / _MAX_POLL_INTERVAL_MS - 1) < 0.1:
                sign = "It joins, and never gets as far as a commit" if fruitless else (
                    "That is the default limit between two polls"
                )  # fmt: skip
                rule, cause = "poll-timeout", (
                    f"{sign}: one batch takes longer than max.poll.interval.ms, and is then "
                    f"handled again. {_smaller_batches(stays[0])}, or raise max.poll.interval.ms"
                )  # fmt: skip
            elif returned:
                rule, cause = "timeout", (
                    f"It came back. If {session} is about that long, its process froze or was cut "
                    "off (garbage collection, CPU throttling, the network): cure that, or raise "
                    "it. If max.poll.interval.ms is, a batch was slow. Its log says which"
                )  # fmt: skip
            else:
                rule, cause = "timeout", (
                    "It has not come back, so it died without leaving, or hangs. Look at its "
                    f"process. {session}, or max.poll.interval.ms if it hangs, sets that wait"
                )  # fmt: skip
            broken = len(stays) >= _AGAIN_AND_AGAIN
            yield self._finding(rule, at_ms, [name], f"{fact}. {cause}.", broken=broken)

    def _restarts(self) -> Iterator[Finding]:
        departures = _by_name(self._gone, lambda stay: stay)
        # Two deploys restart everybody twice.
        others_stayed = any(s.joined_ms is None and s.left_ms is None for s in self._history.stays)
        for name, stays in departures.items():
            if len(stays) < _AGAIN_AND_AGAIN - others_stayed:
                continue
            left = [stay.left_ms or 0 for stay in stays]
            period_ms = round(median(after - before for before, after in pairwise(left)))
            message = f"{name} left {_times(len(stays))}, about every {seconds(period_ms)}. "
            if stays[0].member.instance_id:
                message += "Its process keeps restarting: its log says why."
            elif any(stay.commits for stay in stays):
                message += (
                    "Its process restarts, its code closes the consumer and makes another, or some "
                    "batches outlast a low max.poll.interval.ms. Its log says which. With a "
                    "group.instance.id, a restart causes no rebalance."
                )
            else:
                message += (
                    "It never committed, so it may fail at once, or on its first record. A "
                    "max.poll.interval.ms that is too low looks the same. Its log says which."
                )
            broken = len(stays) >= _AGAIN_AND_AGAIN
            yield self._finding("restart-loop", left[0], [name], message, broken=broken)

    def _churn(self) -> Iterator[Finding]:
        counts = Counter(stay.name for stay in self._history.stays)
        brief = [s for s in self._gone if s.joined_ms is not None and counts[s.name] == 1]
        # Each deploy may give everybody a new name, but then no older member outlasts them.
        joins = [stay.joined_ms or 0 for stay in self._history.stays if stay.left_ms is None]
        if len(brief) < _AGAIN_AND_AGAIN * len(joins):
            brief = [stay for stay in brief if (stay.joined_ms or 0) > min(joins)]
        if len(brief) >= _AGAIN_AND_AGAIN:
            stay_ms = round(median((s.left_ms or 0) - (s.joined_ms or 0) for s in brief))
            names, hosts = [s.name for s in brief], {s.member.host.lstrip("/") for s in brief}
            message = (
                f"{plural(len(brief), 'member')} ({listing(names, 3)}, from "
                f"{listing(sorted(hosts), 3)}) joined and left again after about "
                f"{seconds(stay_ms)}. Look for an autoscaler that swings, a process that restarts "
                "under a new name, or a script that borrows this group.id."
            )
            yield self._finding("churn", brief[0].joined_ms, names, message, broken=True)

    def _resubscriptions(self) -> Iterator[Finding]:
        changes = _by_name(self._history.resubscriptions, lambda change: change.stay)
        often = {name: each for name, each in changes.items() if len(each) >= _AGAIN_AND_AGAIN}
        if not often:
            return
        each = max(often.values(), key=len)
        topics = [change.topics for change in each]
        varying = frozenset[str]().union(*topics) - frozenset.intersection(*topics)
        message = (
            f"{listing(often)} changed subscription {_times(len(each))} "
            f"({listing(sorted(varying))}), and each change is a rebalance. Call subscribe() once; "
            "if it takes a pattern, leave out the topics that come and go."
        )
        yield self._finding("resubscribing", each[0].at_ms, list(often), message, broken=True)

    def _slow_rebalances(self) -> Iterator[Finding]:
        history = self._history
        delays = (delay for rebalance in history.rebalances for delay in rebalance.held_up)
        unfinished = [each for each in history.rebalances if each.end_ms is None]
        stuck = [r for r in unfinished if history.end_ms - r.start_ms >= self._patience_ms]
        for name, each in _by_name(delays, lambda delay: delay.stay).items():
            lasting = any(delay is held for r in stuck for held in r.held_up for delay in each)
            longest = max(delay.end_ms - delay.start_ms for delay in each)
            message = (
                f"{name} held up {len(each):,} of {plural(len(history.rebalances), 'rebalance')}, "
                f"for up to {seconds(longest)}{', and still does' * lasting}. A member takes part "
                "only when it polls, and may take up to max.poll.interval.ms. "
                f"{_smaller_batches(each[0].stay)}, or look for a handler that hangs."
            )
            broken = lasting or len(each) >= _AGAIN_AND_AGAIN
            yield self._finding("slow-rebalance", each[0].start_ms, [name], message, broken=broken)
        for rebalance in history.rebalances:
            quiet_ms = (rebalance.end_ms or history.end_ms) - rebalance.changed_ms
            if not rebalance.held_up and quiet_ms >= self._patience_ms:
                lasting = rebalance.end_ms is None
                message = (
                    f"a rebalance {'has lasted' if lasting else 'lasted'} {seconds(quiet_ms)}, and "
                    "the commits do not show whom it waits for. That is a member that does not "
                    "poll (for up to max.poll.interval.ms), one that has died (for up to its "
                    "session timeout), or a leader whose assignor fails. The coordinator's log "
                    "names it."
                )
                at_ms = rebalance.start_ms
                yield self._finding("slow-rebalance", at_ms, [], message, broken=lasting)
                return

    def _rejoins(self) -> Iterator[Finding]:
        rebalances = self._history.rebalances
        # A new leader may rejoin once more, when it has the metadata of the others' topics.
        follow_ups = {
            id(after)
            for before, after in pairwise(rebalances)
            if before.causes and after.start_ms - (before.end_ms or 0) < _FOLLOW_UP_MS
        }
        own = [each for each in rebalances if not each.causes and id(each) not in follow_ups]
        if len(own) >= _AGAIN_AND_AGAIN:
            message = (
                f"the group rebalanced {_times(len(own))} with no change of members, subscriptions "
                "or partition counts. A member asks for it: by enforceRebalance(), by an "
                "assignor whose user data or result keeps changing, or by leaving and joining "
                "between two looks. The coordinator's log gives the member and its reason, after "
                '"Preparing to rebalance".'
            )
            if self._group.protocol == "consumer":
                message = (
                    f"the group epoch rose {_times(len(own))} with no change of members, "
                    "subscriptions or partition counts. Kafka 4.4 does that for as long as the "
                    "vote on group.remote.assignor is tied: give every member the same. The "
                    "coordinator's log gives the reason."
                )
            yield self._finding("rejoin-loop", own[0].start_ms, [], message, broken=True)

    def _stalls(self) -> Iterator[Finding]:
        latest = self._group.latest
        for name, stalls in _by_name(self._history.stalls, lambda stall: stall.stay).items():
            stall: Delay = max(stalls, key=lambda each: each.end_ms - each.start_ms)
            message = (
                f"{name} committed nothing of {name_partitions(stall.partitions)} for "
                f"{seconds(stall.end_ms - stall.start_ms)} while records waited. "
            )
            if not (latest and latest.committed):
                message += (
                    "The group has no commits at all: unless it keeps its offsets elsewhere, "
                    "check enable.auto.commit and the members' logs."
                )
            elif stall.reads_others:
                message += (
                    "It commits its other partitions, so it has paused these, retries one record "
                    "for ever, or reads the others first: for that, lower "
                    "max.partition.fetch.bytes."
                )
            else:
                message += (
                    "It still sends heartbeats, so its handler hangs, its batch is long or its "
                    "commits fail. Take a thread dump. The group removes it only after "
                    "max.poll.interval.ms."
                )
            partitions = stall.partitions
            yield self._finding("stalled", stall.start_ms, [name], message, partitions=partitions)

    def _overload(self) -> Iterator[Finding]:
        rates, earlier = self._group.rates, self._group.earlier
        if not (rates and earlier) or rates.seconds * 1_000 < self._patience_ms / 3:
            return
        was, names, arriving, capacity = earlier.lag(), [], 0.0, 0.0
        for stay in self._history.stays:
            if stay.left_ms is not None or not (
                stay.pace and stay.pace.sure and stay.pace.capacity
            ):
                continue
            owns = stay.member.owns
            before, after = (
                sum(lags.get(topic, {}).get(n, 0) for topic in owns for n in owns[topic])
                for lags in (was, rates.backlog)
            )
            traffic = rates.arriving(owns)
            if traffic > _OVERLOADED * stay.pace.capacity and after > before:
                names.append(stay.name)
                arriving, capacity = arriving + traffic, capacity + stay.pace.capacity
        if names:
            message = (
                f"{listing(names)} cannot keep up: {rounded(arriving):,} records a second arrive, "
                f"and {rounded(capacity):,} are handled. Add members or speed them up; "
                "`groupsim size` says how many, from the scenario that -o writes."
            )
            yield self._finding("overload", 0, names, message)
