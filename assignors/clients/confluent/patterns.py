"""Topic patterns, as librdkafka reads them: POSIX expressions that may match anywhere in a name."""

import re
import string
from collections.abc import Callable, Sequence

from kafka.util import ensure_valid_topic_name

_CLASSES = {
    "alnum": "a-zA-Z0-9",
    "alpha": "a-zA-Z",
    "blank": r" \t",
    "cntrl": r"\x00-\x1f\x7f",
    "digit": "0-9",
    "graph": "!-~",
    "lower": "a-z",
    "print": " -~",
    "punct": re.escape(string.punctuation),
    "space": r"\s",
    "upper": "A-Z",
    "xdigit": "0-9a-fA-F",
}
_WORD_EDGES = {r"\<": r"\b(?=\w)", r"\>": r"\b(?<=\w)"}
_NOT_PYTHON = re.compile(r"\[:(\w+):\]|\\.")


def compiled(pattern: str) -> re.Pattern[str]:
    r"""Python's own forms, such as `\d`, work too. Raises `ValueError`."""

    def translated(found: re.Match[str]) -> str:
        return _CLASSES[found[1]] if found[1] else _WORD_EDGES.get(found[0], found[0])

    try:
        return re.compile(_NOT_PYTHON.sub(translated, pattern))
    except (re.error, KeyError) as error:
        raise ValueError(f"{pattern!r} is not a regular expression: {error}") from None


def subscription(
    topics: Sequence[str], blacklist: Sequence[re.Pattern[str]]
) -> tuple[list[str], Callable[[str], bool] | None]:
    """The topics that are named, and a test for the rest. Raises `ValueError`."""
    if not topics:
        raise ValueError("the list of topics is empty")
    patterns = [compiled(topic) for topic in topics if topic.startswith("^")]
    named = [topic for topic in topics if not topic.startswith("^")]
    for topic in named:
        ensure_valid_topic_name(topic)

    def allowed(topic: str) -> bool:
        return not any(each.search(topic) for each in blacklist)

    def matches(topic: str) -> bool:
        return any(each.search(topic) for each in patterns) and allowed(topic)

    named = [*filter(allowed, named)]
    return named, matches if patterns or not named else None
