"""The scenarios, and playing many of them at once."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from pathlib import Path

from simulator.scenario import load_scenario
from tests.conformance.real.clusters import Needs, cluster_for
from tests.conformance.real.director import play

FOLDER = Path(__file__).parent / "scenarios"


def written():
    return {path.stem: load_scenario(path) for path in sorted(FOLDER.glob("*.yaml"))}


def play_all(scenarios, at_once, cluster_for=cluster_for):
    """Yield (name, scenario, future of its recording) as each ends, one cluster at a time."""
    by_needs = defaultdict(list)
    for name, scenario in scenarios.items():
        by_needs[Needs.of(scenario)].append(name)
    for needs, names in sorted(by_needs.items(), key=lambda entry: len(entry[0].racks)):
        with ExitStack() as stack:
            cluster = stack.enter_context(cluster_for(needs))
            # Scenarios for several brokers crash them, so they take turns.
            pool = ThreadPoolExecutor(at_once if cluster.size == 1 else 1)
            stack.callback(pool.shutdown, cancel_futures=True)
            playing = {pool.submit(play, scenarios[name], cluster): name for name in names}
            for future in as_completed(playing):
                yield playing[future], scenarios[playing[future]], future
