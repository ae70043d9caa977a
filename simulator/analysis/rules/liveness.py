"""`assignor-error`, `convergence`, and the `refused` hazard: the group keeps working."""

from collections.abc import Iterator, Sequence

from simulator.analysis.findings import Finding
from simulator.trace import (
    AssignorFailed,
    ConversionRefused,
    Diverged,
    Event,
    GenerationFormed,
    Inherited,
    Spinning,
    Stopped,
)

_FATAL = {
    "FENCED_INSTANCE_ID": "another process has joined with its instance id",
    "INCONSISTENT_GROUP_PROTOCOL": "none of its assignors is listed by every member of the group",
    "HandlerTimeoutError": "one record takes longer than its max_poll_interval",
    "BrokerAssignsError": (
        "the group uses the consumer protocol, under which the broker ignores its strategy, and "
        "GroupConsumer will not deliver from partitions that its strategy did not choose"
    ),
    "UNRELEASED_INSTANCE_ID": (
        "the last process with its instance id has not left, and under the consumer protocol the "
        "id stays taken until that session expires"
    ),
}


def check(events: Sequence[Event]) -> Iterator[Finding]:
    heirs: set[str] = set()
    reasons: dict[str, str] = {}
    for event in events:
        if type(event) is GenerationFormed:
            heirs.clear()
        elif type(event) is Inherited:
            heirs.add(event.member_id)
        elif type(event) is ConversionRefused:
            reasons[event.member] = event.reason
        elif type(event) is Stopped:
            reason = reasons.pop(event.member, None) or _FATAL.get(event.cause)
            if reason and event.cause not in ("leave", "crash"):
                message = f"{event.member} dies of {event.cause}: {reason}"
                members = (event.member,)
                yield Finding(
                    "refused", event.at_ms, event.group, message, members=members, hazard=True
                )
        elif type(event) is Spinning:
            yield _spinning(event, inherited=event.member_id in heirs)
        elif type(event) is Diverged:
            message = (
                f"the group is still not at rest after {event.rebalances} rebalances with "
                f"nothing else happening; the last time, {event.reason}"
            )
            yield Finding("convergence", event.at_ms, event.group, message, event.epoch)
        elif type(event) is AssignorFailed:
            message = f"{event.call}() on {event.member} {event.problem}"
            message += f" ({event.where})" if event.where else ""
            generation = event.epoch if event.epoch > 0 else None
            yield Finding(
                "assignor-error", event.at_ms, event.group, message, generation, (), (event.member,)
            )


def _spinning(event: Spinning, *, inherited: bool) -> Finding:
    message = (
        f"{event.member} rejoins without end because {event.reason}: its metadata is unchanged, "
        "so the classic protocol sends it the same assignment again"
    )
    return Finding(
        "unread" if inherited else "convergence",
        event.at_ms,
        event.group,
        message,
        event.epoch,
        members=(event.member,),
        hazard=inherited,
    )
