"""The messages of coordinators and consumers that tell what happens to a group.

A pattern's named groups are the fields of the statement that it makes. Each pattern begins with
fixed words, which `re` finds quickly.
"""

# ruff: noqa: E501

import re
from typing import Literal, NamedTuple, TypeAlias

from simulator.scenario.settings import ClientKind

StatementKind: TypeAlias = Literal[
    # A member comes. One that `returns` causes no rebalance; of one `present`, no join was logged.
    "join", "never joined", "return", "present", "id",
    # It goes. One that is `away` causes no rebalance.
    "leave", "close", "away", "poll timeout", "session timeout", "timeout", "join timeout",
    "sync timeout", "rebalance timeout", "replaced",
    # It has had no answer to its heartbeats, and may turn out to have been removed.
    "cut off",
    # The group rebalances. A member `hears` that it does, or will `request` it, and then `rejoin`.
    "rebalance", "epoch", "hear", "request", "rejoin", "stable",
    # One that has `kept` a partition was to hand it over, and has done so only now.
    "subscribe", "assign", "revoke", "hold", "kept",
    "protocol", "loaded", "not consumers",
]  # fmt: skip
DEPARTURES: tuple[StatementKind, ...] = (
    "replaced", "poll timeout", "rebalance timeout", "join timeout", "sync timeout",
    "session timeout", "away", "close", "timeout", "leave",
)  # fmt: skip
"""Where several lines tell of one departure, the first of these is its cause."""


class KnownMessage(NamedTuple):
    kind: StatementKind
    pattern: re.Pattern[str]


_FIELDS = {
    "group": r".{1,255}?",
    "member": r".{1,400}?",
    "members": r"[^()\[\]]+",
    "old": r"\S+?",
    "instance": r"\S+?",
    "generation": r"\d{1,10}",
    "count": r"\d{1,6}",
    "seconds": r"\d{1,6}\.\d+",
    "reason": r".*",
    "partitions": r".*?",
    "given_up": r"[^;]*",
    "topics": r'[^"]*',
}


def _table(*rows: tuple[StatementKind, str]) -> list[KnownMessage]:
    def field(match: re.Match[str]) -> str:
        return f"(?P<{match[1]}>{_FIELDS[match[1]]})"

    return [KnownMessage(kind, re.compile(re.sub(r"<(\w+)>", field, text))) for kind, text in rows]


_END = r'\.?(?:[\s"]|$)'
_CLIENT_REASON = r"(?:.*?; client reason: <reason>)?"
_JOINS = r"unknown member id joins group <group> in (?:\w+ state|state \w+)\. "

COORDINATOR = _table(
    ("rebalance", r"Preparing to rebalance group <group> (?:in state \w+ )?with old generation <generation>(?:.*?\(reason: <reason>)?"),
    ("stable", r"Stabilized group <group> generation <generation>(?: \(\S+\))?(?: with <count> member)?"),
    ("join", rf"{_JOINS}Created a new member id <member> (?:and|for) "),
    ("leave", rf"Member MemberMetadata\(memberId=<member>, groupInst.*? has left group <group> through explicit{_CLIENT_REASON}"),
    ("session timeout", r"Member <member> in group <group> has failed, removing"),
    ("leave", r"Member(?:\[group.instance.id \S+, member.id | )<member>\]? in group <group> has left, removing"),
    ("away", rf"{_JOINS}Replacing previously mapped member <member> with this"),
    ("away", r"Static member \S+ of group <group> with unknown member id rejoins, .*? old member id <member> will be"),
    ("stable", r"Group <group> with generation <generation> is now empty"),
    ("join timeout", r"Group <group> removed? dynamic members who haven't joined: \w*[(\[]<members>"),
    ("sync timeout", r"Group <group> removed members who haven't sent their sync requests: \w*[(\[]<members>"),
    ("never joined", r"Pending member <member> in group <group> has been removed"),
    ("loaded", r"Loading group metadata for <group> with generation"),
    ("loaded", r"Loaded (?:classic|consumer) group <group> with \d+ members"),
)  # fmt: skip

GROUP_TAG = re.compile(r"\[Group(?:Id)?[ =](?P<group>[^\]]{1,255})\]")
TAGGED = _table(
    ("epoch", r"Bumped group epoch to <generation>"),
    ("join", r"Member <member> joins the consumer group"),
    ("leave", r"Member <member> left the consumer group"),
    ("never joined", r"Pending member <member> has left group"),
    ("join", r"Static member <member> with instance id <instance> joins the consumer group"),
    ("away", r"Static member <member> with instance id <instance> temporarily left"),
    ("leave", r"Static member <member> with instance id <instance> left the consumer group"),
    ("replaced", r"Static member <member> with instance id <instance> (?:cannot join|is fenced)"),
    ("return", rf"Static member with instance id <instance> re-joins .*? new member <member> to replace the existing member <old>{_END}"),
    ("leave", rf"ember <member> (?:with instance id \S+ )?has left group through explicit{_CLIENT_REASON}"),
    ("session timeout", r"Member <member> fenced from the group because the member session"),
    ("rebalance timeout", r"Member <member> fenced from the group because .*?failed to"),
    ("subscribe", r"Member <member> updated its subscribed topics to: \[<topics>\]"),
    ("protocol", r"Converted the (?:empty )?\w+ group to a <reason> group\."),
    ("not consumers", r" the (?:share|streams) group"),
)  # fmt: skip
"""Of Kafka 4, after `GROUP_TAG`."""

_WHY_IT_REJOINED = r"(?: during \w+| with instance id \S+?)?(?:; client reason: <reason>|\)|$)"
REASONS = _table(
    ("join", r"Adding new member <member> with group instance ?id"),
    ("join", r"Adding new member <member>\)"),
    ("session timeout", r"emoving member <member> on heartbeat expiration"),
    ("leave", rf"emoving member <member> on LeaveGroup{_CLIENT_REASON}"),
    ("leave", r"explicit `LeaveGroup` request for \(<members>\)"),
    ("sync timeout", r"Removing \w*[(\[]<members>[)\]] on pending sync"),
    ("request", rf"Updating metadata for (?:static )?member <member>{_WHY_IT_REJOINED}"),
    ("request", rf"eader <member> re-joining group{_WHY_IT_REJOINED}"),
    ("request", rf"Member <member> (?:is )?joining group{_WHY_IT_REJOINED}"),
)  # fmt: skip
"""Of "Preparing to rebalance"."""

JAVA_TAG = re.compile(
    r"\[Consumer (?:instanceId=(?P<instance>[^,]{1,255}), )?clientId=(?P<client>[^,]{0,255}), "
    r"groupId=(?P<group>[^\]]{1,255})\]"
)
_TRANSITION = r"Member <member> with epoch -?\d+ transitioned (?:from \w+ )?to"
JAVA = _table(
    ("rejoin", r"\(Re-\)joining group"),
    ("join", r"need to re-join with the given member-id: <member>(?<=-[0-9a-f]{12})"),
    ("timeout", r"due to: encountered UNKNOWN_MEMBER_ID|due to UNKNOWN_MEMBER_ID, resetting"),
    ("timeout", r"(?:Group failed|failed on partition .{1,300}): The coordinator is not aware of"),
    ("replaced", r"FENCED_INSTANCE_ID, resetting|Caught fenced group|due to unreleased instance id"),
    ("hear", r"group is (?:already )?rebalancing"),
    ("request", r"Request joining group due to: <reason>"),
    ("request", r"trigger rebalance since the <reason>"),
    ("stable", r"Successfully joined group with generation (?:Generation\{generationId=)?<generation>(?:, memberId='<member>')?"),
    ("assign", r"Adding newly assigned partitions: <partitions>$"),
    ("hold", r"Setting newly assigned partitions:? <partitions>$"),
    ("revoke", r"Revoke previously assigned partitions <partitions>$"),
    ("timeout", r"Lost previously assigned partitions"),
    ("subscribe", r"Subscribed to topic\(s\): <topics>"),
    ("leave", r"Member <member> sending LeaveGroup request(?:.*? due to <reason>)?"),
    ("poll timeout", r"onsumer poll timeout has expired"),
    ("cut off", r"session timed out without receiving a heartbeat response"),
    ("join", rf"{_TRANSITION} JOINING"),
    ("close", rf"{_TRANSITION} PREPARE_LEAVING"),
    ("timeout", rf"{_TRANSITION} FENCED"),
    ("id", rf"{_TRANSITION} (?:RECONCILING|STABLE|STALE)"),
)  # fmt: skip
"""After `JAVA_TAG`."""

LIBRDKAFKA_TAG = re.compile(r"(?P<client>[^\s|\[\"']{1,255})#consumer-\d+")
LIBRDKAFKA = _table(
    ("poll timeout", r"Application maximum poll interval \(\d+ms\) exceeded"),
    ("session timeout", r"Consumer group session timed out \(in join-state [\w-]+\) after .*rejoining group"),
    ("replaced", r"Fatal error: Broker: (?:Static consumer fenced|The instance ID is still used)"),
    ("join", r'Group "<group>": updating member id "(?:\(not-set\))?" -> "(?!")<member>"'),
    ("rejoin", r'Joining group "<group>" with \d+ subscribed'),
    ("stable", r"JoinGroup response: GenerationId <generation>, .*? my MemberId <member>, "),
    ("hear", r'Group "<group>" (?:is rebalancing .*?: [gG]roup is rebalancing|heartbeat error .*rebalance in progress)'),
    ("timeout", r'Group "<group>" .*?\(lost\): (?:member fenced|resetting member-id|Illegal gen|Unknown member)'),
    ("request", r'Group "<group>": (?=subscribe to new .*join-state steady)<reason>'),
    ("request", r'Group "<group>":? (?:Rejoining group with|initiating rebalance .*? with) [1-9]\d* \w+ partition\(s\): (?=Metadata|rejoining group to)<reason>'),
    ("close", r'Terminating group "<group>" in state'),
    ("assign", r'Group "<group>": add <partitions>$'),
    ("revoke", r'Group "<group>": delete <partitions>$'),
    ("id", r'of member id "<member>", group id "<group>", generation id [1-9]'),
)  # fmt: skip
"""All but the first three need debug=cgrp."""

KAFKA_PYTHON = _table(
    ("rejoin", rf"\(Re-\)joining group <group>{_END}"),
    ("join", r"Received member id <member> for group <group>; will retry"),
    ("stable", r"Successfully joined group <group> (?:.Generation|with generation) <generation>(?: \(member_id: <member>, )?"),
    ("hear", r"Group <group> is rebalancing; rejoining"),
    ("hear", r"Heartbeat failed for group <group> because it is rebalancing"),
    ("hold", rf"Setting newly assigned partitions <partitions> for group <group>{_END}"),
    ("hold", r"Cooperative rebalance complete for group <group>: owned=.*?, assigned=<partitions>, revoked="),
    ("revoke", rf"Revoking previously assigned partitions <partitions> for group <group>{_END}"),
    ("request", r"Triggering follow-up rebalance for group <group> to <reason>"),
    ("subscribe", r"Updating subscribed topics to: <topics>"),
    ("poll timeout", r"Consumer poll timeout has expired\. .*?max_poll_interval_ms|Heartbeat poll expired, leaving"),
    ("close", r"Leaving consumer group \(?<group>(?: \(member <member>)?\)\."),
    ("cut off", r"for group <group>: Heartbeat session expired"),
    ("timeout", r"Group <group> lost membership; forcibly"),
    ("timeout", r"Heartbeat: local member_id was not recognized"),
    ("replaced", r"for group <group> (?:failed )?due to fenced id error"),
)  # fmt: skip

OURS = _table(
    ("stable", rf"Group <group>: generation <generation> after <seconds> s, because <reason>; gained <partitions>, gave up <given_up>(?:; member <member>{_END})?"),
    ("poll timeout", r"Group <group>: leaving, as the application has asked for no records"),
    ("poll timeout", r"the poll interval, on .{1,400}?, so this consumer has left group '<group>'"),
    ("close", r"Group <group>: leaving, as (?:the consumer is closing|run\(\) has failed)"),
    ("timeout", r"Group <group>: lost "),
    ("replaced", r"Group <group>: fenced, as another process has the instance id '<instance>'"),
    ("replaced", r"another consumer has joined group '<group>' with the instance id"),
)  # fmt: skip

Author: TypeAlias = ClientKind | Literal["coordinator"]
Fields: TypeAlias = dict[str, str]


def recognise(line: str) -> tuple[Author, StatementKind, Fields] | None:
    """Who wrote the line, and what it states. A field that the line lacks is None."""
    if "Assignment received" in line or "Pending dynamic" in line:
        return None  # A third of a coordinator's lines, which would be tried against every pattern.
    if "groupId=" in line and (tag := JAVA_TAG.search(line)):
        return first_match("java", JAVA, line, tag)
    if "[Group" in line and (tag := GROUP_TAG.search(line)):
        return first_match("coordinator", TAGGED, line, tag)
    if "GroupCoordinator " in line and "[thrd:" not in line:
        return first_match("coordinator", COORDINATOR, line)
    if "[thrd:" in line and (found := first_match("librdkafka", LIBRDKAFKA, line)):
        tag = LIBRDKAFKA_TAG.search(line)
        found[2].update(client=tag["client"] if tag else "", handle=tag[0] if tag else "")
        return found
    return (
        first_match("coordinator", COORDINATOR, line)
        or first_match("kafka-python", KAFKA_PYTHON, line)
        or first_match("group-consumer", OURS, line)
        or first_match("librdkafka", LIBRDKAFKA[:3], line)
    )


def first_match(
    author: Author, table: list[KnownMessage], line: str, tag: re.Match[str] | None = None
) -> tuple[Author, StatementKind, Fields] | None:
    start = tag.end() if tag else 0
    for kind, pattern in table:
        if match := pattern.search(line, start):
            return author, kind, tag.groupdict() | match.groupdict() if tag else match.groupdict()
    return None
