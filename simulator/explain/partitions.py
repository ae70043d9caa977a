"""Lists of topics and partitions, as each client logs them."""

import re

from simulator.trace import Partitions

_TOPIC = r"(?<![\w.-])[A-Za-z0-9._-]{1,249}"
_NUMBER = r"[0-9]{1,5}(?![0-9])"
_PARTITIONS = re.compile(
    rf"topic='({_TOPIC})', partition=({_NUMBER})"  # kafka-python
    rf"|({_TOPIC}) ?\[({_NUMBER}(?:,{_NUMBER})*)\]"  # librdkafka, and ours
    rf"|({_TOPIC})-({_NUMBER})(?![\w.-])",  # Java
    re.ASCII,
)
_LOGGER = re.compile(r" \((?:kafka|org\.apache)\..*")


def partitions_in(text: str) -> Partitions:
    found = ([part for part in match if part] for match in _PARTITIONS.findall(text))
    return frozenset((topic, int(n)) for topic, numbers in found for n in numbers.split(","))


def topics_in(text: str) -> frozenset[str]:
    return frozenset(re.findall(_TOPIC, _LOGGER.sub("", text), re.ASCII))
