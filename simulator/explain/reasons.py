"""The reasons that clients give for leaving or rejoining, which brokers from 3.2 on log too."""

import re
from typing import Literal

from simulator.explain.logs import Statement
from simulator.explain.messages import StatementKind

_LOGGER = re.compile(r"(?:\)\.?)? \((?:kafka|org\.apache)\.[\w.$]+\).*|\)\.?$")
_DETAILS = re.compile(r" from | with group instance")
_SUBSCRIPTION = re.compile(r"subscription (?:has )?changed|new subscription")
_HAND_OVER = re.compile(
    r"need to revoke|handed over|redistribute|cooperative move|about to leave|followup rebalance"
)
_FOLLOWING = re.compile(
    r"^(?:not provided)?$|already rebalancing|rebalance failed|given member-id|encountered [A-Z]"
    r"|pro-actively|does not match|another member|this member (?:is|was)|last attempt failed"
)
_LONGEST = 80


def reason_of(statement: Statement) -> str:
    """Without the end of the log line, or the lists and ids with which reasons go on."""
    reason = _LOGGER.sub("", statement.fields.get("reason") or "")
    return _DETAILS.split(reason)[0].strip()[:_LONGEST]


def why_it_rejoins(reason: str) -> Literal["subscription", "hand-over", "own"] | None:
    """None if it gives no reason, or only follows the others."""
    if _FOLLOWING.search(reason):
        return None
    if _SUBSCRIPTION.search(reason):
        return "subscription"
    return "hand-over" if _HAND_OVER.search(reason) else "own"


def why_it_leaves(reason: str) -> StatementKind:
    if "poll timeout" in reason:
        return "poll timeout"
    return "close" if "being closed" in reason else "leave"
