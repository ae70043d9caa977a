"""The logs that `record.py` has recorded."""

import tarfile
from functools import cache
from pathlib import Path

from simulator.explain import explain

LOGS = Path(__file__).with_name("logs")
RECORDINGS = sorted(path.name.removesuffix(".tar.xz") for path in LOGS.iterdir())


@cache
def recorded(name):
    """By story and file name, the text of each log."""
    stories = {}
    with tarfile.open(LOGS / f"{name}.tar.xz") as archive:
        for entry in archive:
            story, file = entry.name.split("/")
            stories.setdefault(story, {})[file] = archive.extractfile(entry).read().decode()
    return stories


def saved(folder, logs):
    for name, text in logs.items():
        (folder / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return [folder / name for name in logs]


def explained(folder, logs, **options):
    return explain(saved(folder, logs), **options).worst


def found(diagnosis):
    return [(finding.rule, *finding.members) for finding in diagnosis.findings]


def members_only(logs):
    return {name: text for name, text in logs.items() if name != "server.log"}
