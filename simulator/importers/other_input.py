"""Text that people paste and that is none of our tables, with what to do instead."""

import re

_LOG = re.compile(
    r"\[(?:GroupCoordinator|GroupMetadataManager|GroupId|Consumer (?:clientId|instanceId))[ =]"
    r"|(?:Abstract|Consumer|Group)Coordinator|\bkafka\.coordinator\b|\bassignors\.consumer\b"
    r"|%[0-7]\|[0-9.]{10,20}\|[A-Z_]+\|"
)
_KAFKACTL = re.compile(r"\b(?:CONSUMER_OFFSET|ASSIGNED_PARTITIONS|(?i:consumerOffset))\b")
_TOOLS = "`kafka-consumer-groups.sh --describe` or `rpk group describe`"


def advice_on(text: str) -> str | None:
    if _KAFKACTL.search(text):
        return (
            "this is kafkactl's output, which does not tell members apart: read the cluster with "
            f"--bootstrap-server and --group, or give the output of {_TOOLS}"
        )
    if _LOG.search(text):
        return "this is a broker's or a consumer's log: give it to `groupsim explain`"
    return None
