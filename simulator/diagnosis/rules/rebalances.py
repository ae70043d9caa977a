"""Why a group rebalances with the same members, and why a rebalance takes long."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

from simulator import trace
from simulator.common.wording import listing, plural, seconds
from simulator.diagnosis.findings import Diagnosed
from simulator.diagnosis.history import (
    CAUSED_ELSEWHERE,
    SUBSCRIPTION_CHANGED,
    TOO_LATE,
    SeenRebalance,
)
from simulator.diagnosis.rules.evidence import Evidence, grouped, recurs, times

_OFTEN_FROM_ELSEWHERE = 10
_FOLLOW_UP_MS = 5_000


def resubscriptions(evidence: Evidence) -> Iterator[Diagnosed]:
    if not (often := _requests(evidence, resubscribing=True)):
        return
    most = max(often.values(), key=len)
    memberships = evidence.history.by_name[most[0].member]
    topics = Counter(t for m in memberships for each in m.subscriptions for t in each.topics)
    subscriptions = sum(len(each.subscriptions) for each in memberships)
    varying = sorted(topic for topic, count in topics.items() if count < subscriptions)
    message = f"{listing(often)} changed subscription {times(len(most))}"
    if varying:
        message += f" ({listing(varying)})"
    message += (
        ", and each change is a rebalance. Call subscribe() once; if it takes a pattern, leave "
        "out the topics that come and go."
    )
    lines, at_ms = evidence.lines(often, "subscription"), most[0].at_ms
    yield evidence.finding(
        "resubscribing", at_ms, [*often], message, lines, broken=True, stated=bool(lines)
    )


def hold_ups(evidence: Evidence) -> Iterator[Diagnosed]:
    history = evidence.history
    for delays in grouped(lambda delay: delay.member, history.all(trace.HeldUp)).values():
        name, last = delays[0].member, history.rebalances[-1]
        lasting = _is_stuck(evidence, last) and delays[-1] in last.held_up
        removed = sum(each.removal in TOO_LATE for each in history.by_name[name])
        longest_ms = max(delay.until_ms - delay.since_ms for delay in delays)
        message = f"{name} held up {len(delays):,} of "
        message += plural(len(history.rebalances), "rebalance")
        message += evidence.about(", for up to", [longest_ms])
        if lasting:
            message += ", and still does"
        if removed:
            message += f", and was removed for it {times(removed)}"
        message += (
            ". A member takes part only when it polls, and may take up to "
            f"max.poll.interval.ms. {evidence.smaller_batches(delays[0].member_id)}, or look for "
            "a handler that hangs."
        )
        yield evidence.finding(
            "slow-rebalance",
            delays[0].since_ms,
            [name],
            message,
            evidence.lines([name], "late", *TOO_LATE),
            broken=lasting or recurs(delay.since_ms for delay in delays),
            stated=removed > 0,
        )


def long_rebalance(evidence: Evidence) -> Iterator[Diagnosed]:
    def quiet_ms(rebalance: SeenRebalance) -> int:
        end_ms = evidence.history.end_ms if rebalance.end_ms is None else rebalance.end_ms
        return end_ms - rebalance.changed_ms

    unblamed = (each for each in evidence.history.rebalances if not each.held_up)
    if not (long := [each for each in unblamed if quiet_ms(each) >= evidence.patience_ms]):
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
    lines = evidence.lines_of(long)
    yield evidence.finding("slow-rebalance", long[0].start_ms, [], message, lines, broken=lasting)


def rejoins(evidence: Evidence) -> Iterator[Diagnosed]:
    if not (often := _requests(evidence, resubscribing=False)):
        return
    requests = sorted(request for each in often.values() for request in each)
    ((reason, _),) = Counter(request.reason for request in requests).most_common(1)
    message = (
        f"{listing(often)} asked for {plural(len(requests), 'rebalance')} while staying in the "
        f"group, mostly because {reason}. Look for enforceRebalance() or subscribe() in a "
        "loop, topics that come and go, or an assignor whose user data keeps changing."
    )
    lines, at_ms = evidence.lines(often, "rejoin"), requests[0].at_ms
    yield evidence.finding("rejoin-loop", at_ms, [*often], message, lines, broken=True, stated=True)


def coordinator_failures(evidence: Evidence) -> Iterator[Diagnosed]:
    lines = evidence.lines([None], "storing failed")
    if lines:
        message = (
            f"the coordinator failed {times(len(lines))} to store an assignment, and started "
            "the rebalance again. No member is at fault: look for replicas of "
            "__consumer_offsets that are out of sync, or an assignment above that topic's "
            "max.message.bytes."
        )
        at_ms, broken = lines[0].at_ms, recurs(line.at_ms for line in lines)
        yield evidence.finding("coordinator", at_ms, [], message, lines, broken=broken, stated=True)


def rebalances_without_cause(evidence: Evidence) -> Iterator[Diagnosed]:
    # A new leader may rejoin once more, when it has the metadata of the others' topics.
    rebalances = evidence.history.rebalances[:1] + [
        after
        for before, after in pairwise(evidence.history.rebalances)
        if before.causes in ([], [CAUSED_ELSEWHERE])
        or after.start_ms - (before.end_ms or 0) >= _FOLLOW_UP_MS
    ]
    elsewhere = [each for each in rebalances if each.causes == [CAUSED_ELSEWHERE]]
    if recurs((each.start_ms for each in elsewhere), _OFTEN_FROM_ELSEWHERE):
        message = (
            f"the group rebalanced {times(len(elsewhere))} because of members whose logs are "
            "not here. A deploy of many members looks the same. The coordinator's log names "
            "them, and gives their reasons."
        )
        lines = evidence.lines_of(elsewhere)
        yield evidence.finding("rejoin-loop", elsewhere[0].start_ms, [], message, lines)

    own = [each for each in rebalances if not each.causes]
    if not recurs(each.start_ms for each in own):
        return
    message = (
        f"the group rebalanced {times(len(own))} with no change of members, subscriptions or "
        "partition counts. A member asks for it: by enforceRebalance(), by an assignor whose "
        "user data or result keeps changing, or by leaving and joining unseen. `groupsim "
        "explain` names it, from the coordinator's log."
    )
    if evidence.protocol == "consumer":
        message = (
            f"the group epoch rose {times(len(own))} with no change of members. Either a "
            "subscription or a topic keeps changing, or the vote on group.remote.assignor is "
            "tied, to which Kafka 4.4 reacts in this way: give every member the same. The "
            "coordinator's log gives the reason, at level DEBUG."
        )
    lines = evidence.lines_of(own)
    yield evidence.finding("rejoin-loop", own[0].start_ms, [], message, lines, broken=True)


def _requests(evidence: Evidence, *, resubscribing: bool) -> dict[str, list[trace.RejoinRequested]]:
    """By member, for those that keep asking for a rebalance."""
    requests = evidence.history.all(trace.RejoinRequested)
    chosen = (e for e in requests if (e.reason == SUBSCRIPTION_CHANGED) == resubscribing)
    by_name = grouped(lambda request: request.member, chosen).values()
    return {each[0].member: each for each in by_name if recurs(e.at_ms for e in each)}


def _is_stuck(evidence: Evidence, rebalance: SeenRebalance) -> bool:
    lasted_ms = evidence.history.end_ms - rebalance.start_ms
    return rebalance.end_ms is None and lasted_ms >= evidence.patience_ms
