"""The source of the last release, for tests of upgrades."""

import fcntl
import subprocess
from functools import cache
from pathlib import Path

from tests.support.java import CACHE

RELEASE = "a338325"
RELEASE_0_2 = "85bc7c6"


@cache
def released_source(release=RELEASE):
    """A folder that holds the release's `assignors` and `simulator`. Run Python with it as cwd."""
    CACHE.mkdir(parents=True, exist_ok=True)
    folder = CACHE / f"release-{release}"
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            (partial := folder.with_suffix(".partial")).mkdir(exist_ok=True)
            archive = ["git", "archive", release, "assignors", "simulator"]
            tar = subprocess.check_output(archive, cwd=Path(__file__).parents[2])
            subprocess.run(["tar", "-x", "-C", partial], input=tar, check=True)
            partial.rename(folder)
    return folder
