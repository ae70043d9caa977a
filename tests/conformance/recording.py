"""What was seen of one real run, as plain data."""

import json
from typing import Any, NamedTuple


class Seen(NamedTuple):
    """A step at the wire, a call to a listener or handler, or a record of the coordinator."""

    act: int
    at_ms: int
    member: str | None
    kind: str
    detail: dict[str, Any]


class Recording(NamedTuple):
    seen: dict[str, list[Seen]]
    """By group, in order of time."""
    sent: list[tuple[int, str, int]]
    """Serial number, topic and time of each record that its producer believes delivered."""
    seconds: float
    """From the first cue until all was at rest."""
    slips: list[str] | tuple[()] = ()
    """Why earlier attempts were abandoned."""

    def save(self, path):
        path.write_text(json.dumps(self))

    @classmethod
    def load(cls, path):
        seen, *rest = json.loads(path.read_text())
        return cls({group: [Seen(*each) for each in log] for group, log in seen.items()}, *rest)
