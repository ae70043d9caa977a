"""The likely cause of what a real group did, and the setting to change."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, pairwise
from math import inf
from statistics import median
from typing import TypeVar

from simulator import trace
from simulator.audit.wording import name_partitions
from simulator.common.wording import listing, plural, seconds
from simulator.diagnosis.findings import Diagnosed, sample_lines
from simulator.diagnosis.history import (
    CAUSED_ELSEWHERE,
    SUBSCRIPTION_CHANGED,
    TOO_LATE,
    History,
    Membership,
    Rebalance,
)
from simulator.importers.settings import rounded
from simulator.importers.snapshot import PartitionsByTopic, Protocol, SeenMember

T = TypeVar("T")

PATIENCE_S = 30.0
_OFTEN = 3
_HOUR_MS = 3_600_000
_OFTEN_FROM_ELSEWHERE = 10
_MAX_POLL_INTERVAL_MS = 300_000
_FOLLOW_UP_MS = 5_000
_TIMEOUTS = ("poll timeout", "session timeout", "timeout")


def _by(key: Callable[[T], str | None], items: Iterable[T]) -> dict[str | None, list[T]]:
    groups: dict[str | None, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def _recurs(times_ms: Iterable[int | None], count: int = _OFTEN) -> bool:
    """What happens this often within an hour will go on happening."""
    times = sorted(at_ms or 0 for at_ms in times_ms)
    return any(b - a <= _HOUR_MS for a, b in zip(times, times[count - 1 :], strict=False))


def _times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count:,} times")


class Rules:
    """A member may hold up a rebalance for a third of `patience_ms`, and a group for all of it."""

    def __init__(
        self,
        group: str,
        protocol: Protocol,
        history: History,
        members: Mapping[str, SeenMember],
        patience_ms: float,
    ) -> None:
        """`patience_ms` is infinite for logs without times."""
        self._group, self._protocol, self._history = group, protocol, history
        self._members, self._patience_ms = members, patience_ms
        self._logged = _by(lambda line: line.member, history.all(trace.Logged))
        self._sees_commits = bool(history.all(trace.Committed))

    def findings(self) -> Iterator[Diagnosed]:
        """Causes come before their effects, and a member is blamed once."""
        blamed: set[str] = set()
        for rule in (
            self._fencings,
            self._timeouts,
            self._restarts,
            self._churn,
            self._resubscriptions,
            self._hold_ups,
            self._long_rebalance,
            self._rejoins,
            self._coordinator_failures,
            self._rebalances_without_cause,
            self._overload,
            self._stalls,
        ):
            for finding in rule():
                if not (finding.members and blamed.issuperset(finding.members)):
                    blamed.update(finding.members)
                    yield finding

    def _finding(
        self,
        rule: str,
        at_ms: int | None,
        members: Sequence[str],
        message: str,
        lines: Iterable[trace.Logged] = (),
        *,
        broken: bool = False,
        stated: bool = False,
        partitions: PartitionsByTopic | None = None,
    ) -> Diagnosed:
        pairs = tuple((topic, n) for topic, numbers in (partitions or {}).items() for n in numbers)
        return Diagnosed(
            rule,
            at_ms or 0,
            self._group,
            message,
            partitions=pairs,
            members=tuple(members),
            hazard=not broken,
            stated=stated,
            lines=sample_lines(lines),
        )

    def _lines(self, names: Iterable[str | None], *subjects: str) -> list[trace.Logged]:
        lines = (line for name in names for line in self._logged.get(name, ()))
        return [line for line in lines if line.subject in subjects]

    def _lines_of(self, rebalances: Sequence[Rebalance]) -> list[trace.Logged]:
        """Those that start and end the first two, and the last."""
        shown = [*rebalances[:2], rebalances[-1]]
        spans = [(each.start_ms, each.end_ms or self._history.end_ms) for each in shown]
        lines = self._lines(self._logged, "rebalance", "stable")
        return [line for line in lines if any(a <= line.at_ms <= b for a, b in spans)]

    def _about(self, words: str, lengths_ms: Iterable[int]) -> str:
        """Such as ` after about 5.0s`. Nothing for logs without times."""
        return f"{words} {seconds(round(median(lengths_ms)))}" if self._patience_ms < inf else ""

    def _smaller_batches(self, member_id: str) -> str:
        if self._members[member_id].client == "librdkafka":
            return "Handle less between two calls of poll()"
        return "Lower max.poll.records"

    def _fencings(self) -> Iterator[Diagnosed]:
        for name, memberships in self._history.by_name.items():
            if fenced := [each.left_ms for each in memberships if each.removal == "replaced"]:
                message = (
                    f"{name} was fenced {_times(len(fenced))}: two processes ran with its "
                    "group.instance.id at once. Give every consumer an instance id of its own, and "
                    "stop the old process before the new one starts."
                )
                lines, broken = self._lines([name], "replaced"), _recurs(fenced)
                yield self._finding(
                    "fenced", fenced[0], [name], message, lines, broken=broken, stated=True
                )

    def _timeouts(self) -> Iterator[Diagnosed]:
        alike: dict[tuple[str, str, bool], dict[str, list[Membership]]] = {}
        for name, memberships in self._history.by_name.items():
            closed = {line.at_ms for line in self._lines([name], "close")}
            removed = [
                each
                for each in memberships
                if each.removal in _TIMEOUTS
                or (each.resumed and each.removal == "leave" and each.left_ms not in closed)
            ]
            if removed:
                polls = [each for each in removed if each.removal == "poll timeout"]
                removed = polls or removed
                alike.setdefault(self._timeout_cause(removed), {})[name] = removed
        for (rule, cause, stated), by_name in alike.items():
            # What strikes many members is one problem.
            together = len(by_name) > _OFTEN
            for names in [list(by_name)] if together else [[name] for name in by_name]:
                removed = [each for name in names for each in by_name[name]]
                left = sorted(each.left_ms or 0 for each in removed)
                fact = f"{listing(names)} {'were' if together else 'was'} removed "
                fact += _times(len(removed)) + " in all" * together
                if silences := [each.silent_ms for each in removed if each.silent_ms]:
                    fact += self._about(", after about", silences)
                    fact += " without a commit while records waited"
                lines = self._lines(names, *{each.removal or "" for each in removed})
                if rule == "crash":
                    joins = {each.successor.joined_ms for each in removed if each.successor}
                    lines += [line for line in self._lines(names, "join") if line.at_ms in joins]
                broken = any(_recurs(each.left_ms for each in by_name[name]) for name in names)
                message = f"{fact}. {cause}."
                yield self._finding(
                    rule, left[0], names, message, lines, broken=broken, stated=stated
                )

    def _timeout_cause(self, removed: Sequence[Membership]) -> tuple[str, str, bool]:
        """For the removals of one member: the rule, the cause, and whether a log states it."""
        session = "session.timeout.ms"
        if self._protocol == "consumer":
            session = "the group's consumer.session.timeout.ms"
        slow_batch = (
            "one batch takes longer than max.poll.interval.ms, and is then handled again. "
            f"{self._smaller_batches(removed[0].member_id)}, or raise max.poll.interval.ms"
        )
        if removed[0].removal == "poll timeout":
            return "poll-timeout", f"It did not poll in time: {slow_batch}", True
        if all(each.removal == "leave" for each in removed):
            sign = "It left and came back with the same member id, as after a poll timeout"
            return "poll-timeout", f"{sign}: {slow_batch}", False
        if any(each.overtaken for each in removed):
            cause = (
                "Its next process had already joined, so it died without leaving, and its "
                "partitions waited for its session to end. Find what kills it (out of memory, a "
                f"liveness probe), and close the consumer on SIGTERM. Lower {session} to shorten "
                "the wait"
            )
            return "crash", cause, False
        if any(each.removal == "session timeout" for each in removed):
            cause = (
                "Its session expired, so the coordinator got no heartbeats: its process died, "
                "froze or was cut off (garbage collection, CPU throttling, the network). Cure "
                f"that, or raise {session}. A slow handler does not cause this"
            )
            return "timeout", cause, True
        if self._sees_commits and any(e.joined_ms is not None and not e.committed for e in removed):
            return (
                "poll-timeout",
                f"It joins, and never gets as far as a commit: {slow_batch}",
                False,
            )
        if abs(median(each.silent_ms for each in removed) / _MAX_POLL_INTERVAL_MS - 1) < 0.1:
            sign = "That is the default limit between two polls"
            return "poll-timeout", f"{sign}: {slow_batch}", False
        if removed[0].successor:
            cause = (
                "It came back. Either its process froze or was cut off for longer than "
                f"{session} (garbage collection, CPU throttling, the network), or a batch "
                "outlasted max.poll.interval.ms. The coordinator's log says which"
            )
        else:
            cause = (
                "It has not come back, so it died without leaving, or hangs. Look at its process. "
                f"The wait is set by {session}, or by max.poll.interval.ms if it hangs"
            )
        return "timeout", cause, False

    def _restarts(self) -> Iterator[Diagnosed]:
        memberships = self._history.memberships
        for name, own in self._history.by_name.items():
            gone = [each for each in own if each.removal and each.removal not in TOO_LATE]
            left = [each.left_ms or 0 for each in gone]
            if not _recurs(left, 2):
                continue
            # Two deploys restart everybody twice.
            if not _recurs(left) and not _outlasted(memberships, left[0], left[-1]):
                continue
            period = self._about(
                ", about every", (after - before for before, after in pairwise(left))
            )
            message = f"{name} left {_times(len(gone))}{period}. "
            if self._members[gone[0].member_id].instance_id:
                message += "Its process keeps restarting: its log says why."
            elif self._sees_commits and not any(each.committed for each in gone):
                message += (
                    "It never committed, so it may fail at once, or on its first record. A "
                    "max.poll.interval.ms that is too low looks the same. Its log says which."
                )
            elif {line.at_ms for line in self._lines([name], "close")}.issuperset(left):
                message += (
                    "It closed its consumer each time, so its process restarts or its code makes "
                    "a new consumer. With a group.instance.id, a restart causes no rebalance."
                )
            else:
                message += (
                    "Its process restarts, its code closes the consumer and makes another, or some "
                    "batches outlast max.poll.interval.ms. Its log says which. With a "
                    "group.instance.id, a restart causes no rebalance."
                )
            lines = self._lines([name], "leave", "close")
            yield self._finding(
                "restart-loop", left[0], [name], message, lines, broken=_recurs(left)
            )

    def _churn(self) -> Iterator[Diagnosed]:
        history = self._history
        brief = [
            only
            for only, *others in history.by_name.values()
            if not others and only.joined_ms is not None and only.left_ms is not None
            if only.left_ms - only.joined_ms < _HOUR_MS
        ]
        # Each deploy may give everybody a new name, but then no older member outlasts them.
        if len(brief) < _OFTEN * _most_at_once(history.memberships):
            staying = (each.joined_ms or -1 for each in history.memberships if not each.removal)
            oldest_ms = min(staying, default=history.end_ms)
            brief = [each for each in brief if (each.joined_ms or 0) > oldest_ms]
        broken = _recurs(each.left_ms for each in brief)
        if not broken and (
            not _recurs((each.left_ms for each in brief), 2) or _most_at_once(brief) > 1
        ):
            return
        names = [each.name for each in brief]
        hosts = sorted({self._members[each.member_id].host.lstrip("/") for each in brief} - {""})
        length = self._about(" after about", ((e.left_ms or 0) - (e.joined_ms or 0) for e in brief))
        message = (
            f"{plural(len(brief), 'member')} ({listing(names, 3)}"
            f"{f', from {listing(hosts, 3)}' if hosts else ''}) joined and left again{length}. "
            "Look for an autoscaler that swings, a process that restarts under a new name, or a "
            "script that borrows this group.id."
        )
        lines = self._lines(names, "join", "leave", "close")
        yield self._finding("churn", brief[0].joined_ms, names, message, lines, broken=broken)

    def _requests(self, *, resubscribing: bool) -> dict[str, list[trace.RejoinRequested]]:
        """By member, for those that keep asking for a rebalance."""
        requests = self._history.all(trace.RejoinRequested)
        chosen = (e for e in requests if (e.reason == SUBSCRIPTION_CHANGED) == resubscribing)
        by_name = _by(lambda request: request.member, chosen).values()
        return {each[0].member: each for each in by_name if _recurs(e.at_ms for e in each)}

    def _resubscriptions(self) -> Iterator[Diagnosed]:
        if not (often := self._requests(resubscribing=True)):
            return
        most = max(often.values(), key=len)
        memberships = self._history.by_name[most[0].member]
        topics = Counter(t for m in memberships for each in m.subscriptions for t in each.topics)
        subscriptions = sum(len(each.subscriptions) for each in memberships)
        varying = sorted(topic for topic, count in topics.items() if count < subscriptions)
        message = (
            f"{listing(often)} changed subscription {_times(len(most))}"
            f"{f' ({listing(varying)})' if varying else ''}, and each change is a rebalance. Call "
            "subscribe() once; if it takes a pattern, leave out the topics that come and go."
        )
        lines = self._lines(often, "subscription")
        yield self._finding(
            "resubscribing",
            most[0].at_ms,
            [*often],
            message,
            lines,
            broken=True,
            stated=bool(lines),
        )

    def _is_stuck(self, rebalance: Rebalance) -> bool:
        lasted_ms = self._history.end_ms - rebalance.start_ms
        return rebalance.end_ms is None and lasted_ms >= self._patience_ms

    def _hold_ups(self) -> Iterator[Diagnosed]:
        history = self._history
        for delays in _by(lambda delay: delay.member, history.all(trace.HeldUp)).values():
            name, last = delays[0].member, history.rebalances[-1]
            lasting = self._is_stuck(last) and delays[-1] in last.held_up
            removed = sum(each.removal in TOO_LATE for each in history.by_name[name])
            longest_ms = max(delay.until_ms - delay.since_ms for delay in delays)
            message = f"{name} held up {len(delays):,} of "
            message += plural(len(history.rebalances), "rebalance")
            message += self._about(", for up to", [longest_ms]) + ", and still does" * lasting
            message += f", and was removed for it {_times(removed)}" if removed else ""
            message += (
                ". A member takes part only when it polls, and may take up to "
                f"max.poll.interval.ms. {self._smaller_batches(delays[0].member_id)}, or look for "
                "a handler that hangs."
            )
            yield self._finding(
                "slow-rebalance",
                delays[0].since_ms,
                [name],
                message,
                self._lines([name], "late", *TOO_LATE),
                broken=lasting or _recurs(delay.since_ms for delay in delays),
                stated=removed > 0,
            )

    def _long_rebalance(self) -> Iterator[Diagnosed]:
        def quiet_ms(rebalance: Rebalance) -> int:
            end_ms = self._history.end_ms if rebalance.end_ms is None else rebalance.end_ms
            return end_ms - rebalance.changed_ms

        unblamed = (each for each in self._history.rebalances if not each.held_up)
        if not (long := [each for each in unblamed if quiet_ms(each) >= self._patience_ms]):
            return
        lasting = long[-1].end_ms is None
        longest = seconds(max(map(quiet_ms, long)))
        message = f"a rebalance {'has lasted' if lasting else 'lasted'} {longest}"
        if len(long) > 1:
            message = f"{len(long):,} rebalances lasted up to {longest}"
        message += (
            ", and nothing shows whom the group waited for. That is a member that does not poll "
            "(for up to max.poll.interval.ms), one that has died (for up to its session timeout), "
            "or a leader whose assignor fails. The members' logs show which was the last to rejoin."
        )
        lines = self._lines_of(long)
        yield self._finding("slow-rebalance", long[0].start_ms, [], message, lines, broken=lasting)

    def _rejoins(self) -> Iterator[Diagnosed]:
        if not (often := self._requests(resubscribing=False)):
            return
        requests = sorted(request for each in often.values() for request in each)
        ((reason, _),) = Counter(request.reason for request in requests).most_common(1)
        message = (
            f"{listing(often)} asked for {plural(len(requests), 'rebalance')} while staying in the "
            f"group, mostly because {reason}. Look for enforceRebalance() or subscribe() in a "
            "loop, topics that come and go, or an assignor whose user data keeps changing."
        )
        lines, at_ms = self._lines(often, "rejoin"), requests[0].at_ms
        yield self._finding(
            "rejoin-loop", at_ms, [*often], message, lines, broken=True, stated=True
        )

    def _coordinator_failures(self) -> Iterator[Diagnosed]:
        lines = self._lines([None], "storing failed")
        if lines:
            message = (
                f"the coordinator failed {_times(len(lines))} to store an assignment, and started "
                "the rebalance again. No member is at fault: look for replicas of "
                "__consumer_offsets that are out of sync, or an assignment above that topic's "
                "max.message.bytes."
            )
            at_ms, broken = lines[0].at_ms, _recurs(line.at_ms for line in lines)
            yield self._finding(
                "coordinator", at_ms, [], message, lines, broken=broken, stated=True
            )

    def _rebalances_without_cause(self) -> Iterator[Diagnosed]:
        # A new leader may rejoin once more, when it has the metadata of the others' topics.
        rebalances = self._history.rebalances[:1] + [
            after
            for before, after in pairwise(self._history.rebalances)
            if before.causes in ([], [CAUSED_ELSEWHERE])
            or after.start_ms - (before.end_ms or 0) >= _FOLLOW_UP_MS
        ]
        elsewhere = [each for each in rebalances if each.causes == [CAUSED_ELSEWHERE]]
        if _recurs((each.start_ms for each in elsewhere), _OFTEN_FROM_ELSEWHERE):
            message = (
                f"the group rebalanced {_times(len(elsewhere))} because of members whose logs are "
                "not here. A deploy of many members looks the same. The coordinator's log names "
                "them, and gives their reasons."
            )
            lines = self._lines_of(elsewhere)
            yield self._finding("rejoin-loop", elsewhere[0].start_ms, [], message, lines)

        own = [each for each in rebalances if not each.causes]
        if not _recurs(each.start_ms for each in own):
            return
        message = (
            f"the group rebalanced {_times(len(own))} with no change of members, subscriptions or "
            "partition counts. A member asks for it: by enforceRebalance(), by an assignor whose "
            "user data or result keeps changing, or by leaving and joining unseen. `groupsim "
            "explain` names it, from the coordinator's log."
        )
        if self._protocol == "consumer":
            message = (
                f"the group epoch rose {_times(len(own))} with no change of members. Either a "
                "subscription or a topic keeps changing, or the vote on group.remote.assignor is "
                "tied, to which Kafka 4.4 reacts in this way: give every member the same. The "
                "coordinator's log gives the reason, at level DEBUG."
            )
        lines = self._lines_of(own)
        yield self._finding("rejoin-loop", own[0].start_ms, [], message, lines, broken=True)

    def _overload(self) -> Iterator[Diagnosed]:
        if overloaded := self._history.all(trace.Overloaded):
            names = [each.member for each in overloaded]
            arriving = rounded(sum(each.arriving for each in overloaded))
            capacity = rounded(sum(each.capacity for each in overloaded))
            message = (
                f"{listing(names)} cannot keep up: {arriving:,} records a second arrive, and "
                f"{capacity:,} are handled. Add members or speed them up; `groupsim size` says how "
                "many, from the scenario that -o writes."
            )
            yield self._finding("overload", 0, names, message)

    def _stalls(self) -> Iterator[Diagnosed]:
        for stalls in _by(lambda stall: stall.member, self._history.all(trace.Stalled)).values():
            stall = max(stalls, key=lambda each: each.until_ms - each.since_ms)
            message = (
                f"{stall.member} committed nothing of {name_partitions(stall.partitions)} for "
                f"{seconds(stall.until_ms - stall.since_ms)} while records waited. "
            )
            if stall.reads_others:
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
            if not self._sees_commits:
                message += (
                    " Nobody in the group was seen to commit: unless it keeps its offsets "
                    "elsewhere, check enable.auto.commit."
                )
            at_ms, partitions = stall.since_ms, stall.partitions
            yield self._finding("stalled", at_ms, [stall.member], message, partitions=partitions)


def _outlasted(memberships: Iterable[Membership], first_ms: int, last_ms: int) -> bool:
    """Whether some member stayed in the group for all of this time."""
    return any(
        (each.joined_ms is None or each.joined_ms < first_ms)
        and (each.left_ms is None or each.left_ms > last_ms)
        for each in memberships
    )


def _most_at_once(memberships: Sequence[Membership]) -> int:
    steps = [(each.joined_ms or 0, False) for each in memberships]
    steps += [(each.left_ms, True) for each in memberships if each.left_ms is not None]
    return max(accumulate(-1 if leaves else 1 for _, leaves in sorted(steps)), default=0)
