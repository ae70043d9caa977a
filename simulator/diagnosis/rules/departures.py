"""Why members leave a group, or are removed from it."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from statistics import median

from simulator.common.wording import listing, plural
from simulator.diagnosis.findings import Diagnosed
from simulator.diagnosis.history import TOO_LATE, Membership
from simulator.diagnosis.rules.evidence import HOUR_MS, OFTEN, Evidence, recurs, times

_MAX_POLL_INTERVAL_MS = 300_000
_TIMEOUTS = ("poll timeout", "session timeout", "timeout")


def fencings(evidence: Evidence) -> Iterator[Diagnosed]:
    for name, memberships in evidence.history.by_name.items():
        if fenced := [each.left_ms for each in memberships if each.removal == "replaced"]:
            message = (
                f"{name} was fenced {times(len(fenced))}: two processes ran with its "
                "group.instance.id at once. Give every consumer an instance id of its own, and "
                "stop the old process before the new one starts."
            )
            lines, broken = evidence.lines([name], "replaced"), recurs(fenced)
            yield evidence.finding(
                "fenced", fenced[0], [name], message, lines, broken=broken, stated=True
            )


def timeouts(evidence: Evidence) -> Iterator[Diagnosed]:
    alike: dict[tuple[str, str, bool], dict[str, list[Membership]]] = {}
    for name, memberships in evidence.history.by_name.items():
        closed = {line.at_ms for line in evidence.lines([name], "close")}
        removed = [
            each
            for each in memberships
            if each.removal in _TIMEOUTS
            or (each.resumed and each.removal == "leave" and each.left_ms not in closed)
        ]
        if removed:
            polls = [each for each in removed if each.removal == "poll timeout"]
            removed = polls or removed
            alike.setdefault(_timeout_cause(evidence, removed), {})[name] = removed
    for (rule, cause, stated), by_name in alike.items():
        # What strikes many members is one problem.
        together = len(by_name) > OFTEN
        subjects = [list(by_name)] if together else [[name] for name in by_name]
        for names in subjects:
            removed = [each for name in names for each in by_name[name]]
            left = sorted(each.left_ms or 0 for each in removed)
            if together:
                fact = f"{listing(names)} were removed {times(len(removed))} in all"
            else:
                fact = f"{listing(names)} was removed {times(len(removed))}"
            if silences := [each.silent_ms for each in removed if each.silent_ms]:
                fact += evidence.about(", after about", silences)
                fact += " without a commit while records waited"
            lines = evidence.lines(names, *{each.removal or "" for each in removed})
            if rule == "crash":
                joins = {each.successor.joined_ms for each in removed if each.successor}
                lines += [line for line in evidence.lines(names, "join") if line.at_ms in joins]
            broken = any(recurs(each.left_ms for each in by_name[name]) for name in names)
            message = f"{fact}. {cause}."
            yield evidence.finding(
                rule, left[0], names, message, lines, broken=broken, stated=stated
            )


def restarts(evidence: Evidence) -> Iterator[Diagnosed]:
    memberships = evidence.history.memberships
    for name, own in evidence.history.by_name.items():
        gone = [each for each in own if each.removal and each.removal not in TOO_LATE]
        left = [each.left_ms or 0 for each in gone]
        if not recurs(left, 2):
            continue
        # Two deploys restart everybody twice.
        if not recurs(left) and not _outlasted(memberships, left[0], left[-1]):
            continue
        period = evidence.about(
            ", about every", (after - before for before, after in pairwise(left))
        )
        message = f"{name} left {times(len(gone))}{period}. "
        if evidence.members[gone[0].member_id].instance_id:
            message += "Its process keeps restarting: its log says why."
        elif evidence.sees_commits and not any(each.committed for each in gone):
            message += (
                "It never committed, so it may fail at once, or on its first record. A "
                "max.poll.interval.ms that is too low looks the same. Its log says which."
            )
        elif {line.at_ms for line in evidence.lines([name], "close")}.issuperset(left):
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
        lines = evidence.lines([name], "leave", "close")
        yield evidence.finding("restart-loop", left[0], [name], message, lines, broken=recurs(left))


def churn(evidence: Evidence) -> Iterator[Diagnosed]:
    history = evidence.history
    brief = [
        only
        for only, *others in history.by_name.values()
        if not others and only.joined_ms is not None and only.left_ms is not None
        if only.left_ms - only.joined_ms < HOUR_MS
    ]
    # Each deploy may give everybody a new name, but then no older member outlasts them.
    if len(brief) < OFTEN * _most_at_once(history.memberships):
        staying = (each.joined_ms or -1 for each in history.memberships if not each.removal)
        oldest_ms = min(staying, default=history.end_ms)
        brief = [each for each in brief if (each.joined_ms or 0) > oldest_ms]
    broken = recurs(each.left_ms for each in brief)
    if not broken and (not recurs((each.left_ms for each in brief), 2) or _most_at_once(brief) > 1):
        return
    names = [each.name for each in brief]
    hosts = sorted({evidence.members[each.member_id].host.lstrip("/") for each in brief} - {""})
    length = evidence.about(" after about", ((e.left_ms or 0) - (e.joined_ms or 0) for e in brief))
    who = listing(names, 3)
    if hosts:
        who += f", from {listing(hosts, 3)}"
    message = (
        f"{plural(len(brief), 'member')} ({who}) joined and left again{length}. "
        "Look for an autoscaler that swings, a process that restarts under a new name, or a "
        "script that borrows this group.id."
    )
    lines = evidence.lines(names, "join", "leave", "close")
    yield evidence.finding("churn", brief[0].joined_ms, names, message, lines, broken=broken)


def _timeout_cause(evidence: Evidence, removed: Sequence[Membership]) -> tuple[str, str, bool]:
    """For the removals of one member: the rule, the cause, and whether a log states it."""
    session = "session.timeout.ms"
    if evidence.protocol == "consumer":
        session = "the group's consumer.session.timeout.ms"
    slow_batch = (
        "one batch takes longer than max.poll.interval.ms, and is then handled again. "
        f"{evidence.smaller_batches(removed[0].member_id)}, or raise max.poll.interval.ms"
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
    if evidence.sees_commits and any(e.joined_ms is not None and not e.committed for e in removed):
        return "poll-timeout", f"It joins, and never gets as far as a commit: {slow_batch}", False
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
