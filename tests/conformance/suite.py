"""The scenarios, and playing many of them at once."""

import fnmatch
import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import click

from simulator.scenario import load_scenario
from tests.conformance.real.clusters import Needs, cluster_for
from tests.conformance.real.director import Slipped, Stuck, play
from tests.conformance.recording import Recording
from tests.support.members import Jvm

FOLDER = Path(__file__).parent / "scenarios"


def written(folder=FOLDER):
    return {path.stem: load_scenario(path) for path in sorted(folder.glob("*.yaml"))}


def chosen(scenarios, patterns):
    names = {name for pattern in patterns or ["*"] for name in fnmatch.filter(scenarios, pattern)}
    if not names:
        raise click.UsageError("no scenario has such a name")
    return {name: scenario for name, scenario in scenarios.items() if name in names}


def shared_jvm(stack):
    """A function that gives one JVM, started when it is first wanted."""
    lock, start = threading.Lock(), cache(lambda: stack.enter_context(Jvm()))

    def jvm():
        with lock:
            return start()

    return jvm


def play_all(scenarios, at_once, cluster_for=cluster_for, *, ordered=True):
    """Yield (name, future of its recording) as each ends, one cluster at a time."""
    by_needs = defaultdict(list)
    for name, scenario in scenarios.items():
        by_needs[Needs.of(scenario)].append(name)
    for needs, names in sorted(by_needs.items(), key=lambda entry: len(entry[0].racks)):
        with ExitStack() as stack:
            cluster, jvm = stack.enter_context(cluster_for(needs)), shared_jvm(stack)
            # Scenarios for several brokers crash them, so they take turns.
            pool = ThreadPoolExecutor(at_once if cluster.size == 1 else 1)
            stack.callback(pool.shutdown, cancel_futures=True)
            playing = {
                pool.submit(play, scenarios[name], cluster, jvm, ordered=ordered): name
                for name in names
            }
            for future in as_completed(playing):
                yield playing[future], future


def real_runs(scenarios, at_once, folder, offline, *, ordered=True):
    """Yield each name with its recording, or with the reason that there is none."""
    kept = set()
    if folder:
        folder.mkdir(parents=True, exist_ok=True)
        kept = {path.stem for path in folder.glob("*.json")} & scenarios.keys()
        yield from ((name, Recording.load(folder / f"{name}.json")) for name in kept)
    missing = {} if offline else {n: s for n, s in scenarios.items() if n not in kept}
    for name, played in play_all(missing, at_once, ordered=ordered):
        try:
            recording = played.result()
        except (Slipped, Stuck) as error:
            yield name, error
        else:
            if folder:
                recording.save(folder / f"{name}.json")
            yield name, recording


def keeping_recordings(command):
    """The options for `real_runs`."""
    folder = click.Path(file_okay=False, path_type=Path)
    keep = "Keep the real runs in this folder, and use those that are already there."
    offline = "Leave out the scenarios that have no recording."
    command = click.option("--offline", is_flag=True, help=offline)(command)
    return click.option("--recordings", type=folder, help=keep)(command)
