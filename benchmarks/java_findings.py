"""Replays on a real broker what `check` finds in Kafka's own assignors.

`--full` first searches the cooperative assignor of each release for ten minutes.
"""

import json
import os
import subprocess
import sys

from benchmarks.harness import print_table
from tests.hosts import jars, replay
from tests.support.broker import shared_broker
from tests.support.java import CACHE

RELEASES = ("2.8.0", "3.9.1", "4.4.0")
COPIES = 10


def client_jars(release: str) -> list[str]:
    jar = CACHE / f"kafka-clients-{release}.jar"
    if not jar.exists():
        artifact = f"-Dartifact=org.apache.kafka:kafka-clients:{release}"
        command = ["mvn", "--quiet", "--batch-mode", "dependency:copy", artifact]
        subprocess.run(
            [*command, f"-DoutputDirectory={CACHE}"], check=True, stdout=subprocess.DEVNULL
        )
    return [str(jar), *jars.kafka("slf4j-api")]


def search(release: str) -> list[object]:
    command = [sys.executable, "-m", "simulator", "check", "java:cooperative-sticky", "--json"]
    command += ["--classpath", os.pathsep.join(client_jars(release)), "--seed=1", "--jobs=1"]
    command += ["--require=balanced", "--require=sticky", "--budget=10m"]
    report = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout)
    rules = sorted({f"`{found['rule']}`" for found in report["violations"]})
    return [release, report["cases"], ", ".join(rules)]


def replays(broker):
    for release in RELEASES:
        classes = client_jars(release)
        counts = [
            replay.times_worse_than_the_optimum(broker, story, replay.COOPERATIVE, COPIES, classes)
            for story in replay.STORIES
        ]
        counts += [count(broker, COPIES, classes) for count in replay.OTHERS]
        yield [f"`CooperativeStickyAssignor` {release}", *counts]
    counts = [
        replay.times_worse_than_the_optimum(broker, story, replay.UNIFORM, COPIES)
        for story in replay.STORIES
    ]
    yield ["`UniformAssignor` 4.4.0", *counts, *("-" for _ in replay.OTHERS)]


def main() -> None:
    if "--full" in sys.argv:
        header = ["`kafka-clients`", "Histories", "Rules broken"]
        print_table("Ten minutes on `CooperativeStickyAssignor`", header, map(search, RELEASES))
    rules = [*(story.rule for story in replay.STORIES), *replay.OTHERS.values()]
    with shared_broker() as broker:
        print_table(
            f"Real groups, out of {COPIES}, that show each finding",
            ["Assignor", *(f"`{rule}`" for rule in rules)],
            replays(broker),
        )


if __name__ == "__main__":
    main()
