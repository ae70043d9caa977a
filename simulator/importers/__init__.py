"""Real consumer groups, read from a cluster or from the output of Kafka's tools.

`paste` and `infer`, or `live` and `sampling`, make a `snapshot`.
`convert` turns that into a scenario.
"""

from collections.abc import Collection, Iterable, Mapping
from os import PathLike

from simulator import limits
from simulator.common.files import display_name, read_text
from simulator.errors import InputError
from simulator.importers.convert import scenario_data
from simulator.importers.infer import Subscriptions, snapshot_of
from simulator.importers.paste import Pastes
from simulator.importers.racks import add_racks
from simulator.importers.snapshot import Advance, Snapshot

__all__ = ["Snapshot", "add_racks", "read_files", "read_live", "read_pastes", "scenario_data"]


def _quietly(done: float) -> None:
    pass


def read_pastes(
    pastes: str | Mapping[str, str],
    *,
    groups: str | Collection[str] = (),
    subscriptions: Subscriptions = "alike",
    sample: float | None = None,
    advance: Advance = _quietly,
) -> Snapshot:
    """Read the tools' output: one text, or several by name. `groups` picks some of the groups.

    If the offsets are there more than once, `sample` is the seconds from one time to the next.
    """
    texts = {"<text>": pastes} if isinstance(pastes, str) else pastes
    gathered = Pastes()
    for name, text in texts.items():
        gathered.read(text, name, lambda done: advance(done / len(texts)))
    return snapshot_of(gathered, _names(groups), subscriptions, sample)


def read_files(
    paths: Iterable[str | PathLike[str]],
    *,
    groups: str | Collection[str] = (),
    subscriptions: Subscriptions = "alike",
    sample: float | None = None,
    advance: Advance = _quietly,
) -> Snapshot:
    """As `read_pastes`, from files; `-` is standard input."""
    texts = {
        display_name(path): read_text(path, limits.PASTE_BYTES) for path in dict.fromkeys(paths)
    }
    return read_pastes(
        texts, groups=groups, subscriptions=subscriptions, sample=sample, advance=advance
    )


def read_live(
    bootstrap_servers: str,
    groups: str | Collection[str] | None,
    *,
    command_config: str | PathLike[str] | None = None,
    timeout: float = 15.0,
    sample: float | None = None,
    longest_sample: float = 0,
    advance: Advance = _quietly,
) -> Snapshot:
    """Read groups from a cluster, changing nothing there. With None for `groups`, read all.

    The cluster has `timeout` seconds for each answer. `sample` is how long to measure rates.
    Without it, the offsets are sampled for a few seconds, and only if one sample leaves a doubt.
    Up to `longest_sample`, sampling goes on while a backlog has yet to show the members' rate.
    """
    from simulator.importers.connection import connect
    from simulator.importers.sampling import SAMPLE_IN_DOUBT_S, Sampling, read_cluster

    names = None if groups is None else _names(groups)
    if names == []:
        raise InputError("say which group to read, with --group")
    seconds = min(SAMPLE_IN_DOUBT_S, timeout / 2) if sample is None else sample
    sampling = Sampling(seconds, sample is None, longest_sample)
    with connect(bootstrap_servers, command_config, timeout) as connection:
        return read_cluster(connection.cluster, names, sampling, advance)


def _names(groups: str | Collection[str]) -> list[str]:
    return [groups] if isinstance(groups, str) else list(dict.fromkeys(groups))
