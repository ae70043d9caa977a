"""What a worker needs of the process in which it runs."""

from collections.abc import Collection, Mapping
from typing import NamedTuple, Protocol

from simulator.engine.member.models import ClientModel
from simulator.scenario.settings import Settings
from simulator.trace import Partition


class Guarantee(NamedTuple):
    commits_first: bool = False
    transactional: bool = False
    """A batch's effects and its marker are written together, when the batch ends."""


GUARANTEES = {
    "at-most-once": Guarantee(commits_first=True),
    "at-least-once": Guarantee(),
    "effectively-once": Guarantee(transactional=True),
}


class CommitPath(Protocol):
    @property
    def needs_next_poll(self) -> bool: ...

    def commit(self, offsets: Mapping[Partition, int]) -> bool: ...

    def committed(self, partitions: Collection[Partition]) -> Mapping[Partition, int]: ...

    def commits_will_succeed(self) -> bool: ...

    def note_commits(self, offsets: Mapping[Partition, int], last_at_ms: int) -> None: ...


class WorkerProcess(Protocol):
    name: str
    settings: Settings
    model: ClientModel

    @property
    def membership(self) -> CommitPath: ...

    def poll(self) -> None: ...

    def away_until(self, back_at_ms: int) -> None: ...
