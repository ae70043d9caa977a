"""`groupsim check`: histories a second, time to a first finding, and what its shrinker gains.

`--full` also searches on ten seeds for each fault known in kafka-python's assignors, and searches
each of ours.
"""

import json
import os
import sys
import time
from statistics import fmean, median

import hypothesis

from benchmarks.harness import duration, print_table, python, ratio
from simulator import run
from simulator.check.assignor import AssignorSubject
from simulator.check.shrink import shrink
from simulator.check.smaller import size
from simulator.hosts.calls import Calls
from simulator.scenario.plugins import ASSIGNORS
from simulator.testing import histories
from tests.check import zoo
from tests.hosts import jars

# (the command's arguments, {a fault: the rule and the words by which it is known})
SEARCHES = [
    (["kafka-python:roundrobin"], {"round-robin crash": ("assignor-error", "KeyError")}),
    (
        ["kafka-python:cooperative-sticky"],
        {"unsafe hand-over": ("handover", ""), "stranded partition": ("coverage", "")},
    ),
    (
        ["kafka-python:range", "--require=order-independent"],
        {"starved member": ("order-independent", "nothing when")},
    ),
]
CASES = 2_000
# The search of `groupsim check`, in one process, with the JVM's time if it has one.
RATE = """
import gc, os, sys
from simulator import testing
name, cases, *jars = sys.argv[1:]
gc.freeze(), gc.set_threshold(100_000)
before = sum(os.times()[:4])
try:
    report = testing.check_assignor(name, cases=int(cases), **({"classpath": jars} if jars else {}))
except testing.CheckFailed:
    sys.exit(f"{name} has a finding, and the time would include its shrinking")
if jars:
    sys.modules["simulator.hosts.java.jvm"]._close_all()
print(report.cases / (sum(os.times()[:4]) - before))
"""


def check(*arguments: str) -> dict:
    if arguments[0].startswith("java:"):
        arguments += ("--classpath", os.pathsep.join(jars.brokers()))
    return json.loads(python("-m", "simulator", "check", *arguments, "--json").output)


def rate(name: str) -> float:
    classpath = jars.brokers() if name.startswith("java:") else ()
    done = python("-c", RATE, name, CASES, *classpath)
    assert done.status == 0, done.errors
    return float(done.output)


def java_beside_python(in_python: str, in_java: str) -> list[object]:
    ours, theirs = rate(in_python), rate(in_java)
    return [in_python, round(ours), round(theirs), ratio(theirs / ours)]


def first_finding(arguments: list[str]) -> list[object]:
    """The time that the command takes to reach its search, and then the search's own."""
    times = []
    for seed in range(3):
        report = check(*arguments, f"--seed={seed}", "--first", "--jobs=1")
        times.append(report["first_finding_seconds"])
    started = time.perf_counter()
    refused = [arguments[0], "--records=none"]
    if arguments[0].startswith("java:"):
        refused += ["--classpath", os.pathsep.join(jars.brokers())]
    # This is refused just after the assignor has been loaded, where a search would begin.
    assert "is an assignor" in python("-m", "simulator", "check", *refused).errors
    return [" ".join(arguments), duration(time.perf_counter() - started + median(times))]


def both_shrinkers(assignor: type) -> list[tuple[int, ...]]:
    """For hypothesis's and then ours: histories played, and the size of the result."""
    subject = AssignorSubject(assignor, assignor.__name__)
    subject.load(Calls())
    verdicts = []

    def fails(history: dict) -> bool:
        rules = [flaw.rule for flaw in subject.judge(history, Calls(), 5)]
        verdicts.append((history, zoo.ZOO[assignor] in rules))
        return verdicts[-1][1]

    settings = hypothesis.settings(
        max_examples=3_000, database=None, derandomize=True, deadline=None
    )
    theirs = hypothesis.find(histories(), fails, settings=settings)
    start = next(n for n, (_, failed) in enumerate(verdicts) if failed)
    first, their_tries = verdicts[start][0], len(verdicts) - start
    verdicts.clear()
    *_, ours = first, *shrink(subject, first, fails)
    outcomes = (their_tries, size(theirs)), (len(verdicts), size(ours))
    return [(tries, each.members, each.events, each.details) for tries, each in outcomes]


def shrinkers():
    outcomes = zip(*map(both_shrinkers, list(zoo.ZOO)[:32:4]), strict=True)
    for name, each in zip(("hypothesis's", "ours"), outcomes, strict=True):
        yield [name, len(each), *(f"{fmean(column):.1f}" for column in zip(*each, strict=True))]


def search(arguments: list[str], seed: int) -> dict:
    """A number of histories and not a time, so that every machine finds the same."""
    return check(*arguments, f"--seed={seed}", f"--cases={CASES}", "--jobs=1")


def our_assignors():
    for name in ASSIGNORS:
        if ":" not in name:
            report = search([name], seed=0)
            yield [name, report["cases"], len(report["violations"])]


def known_faults(seeds: range):
    for arguments, faults in SEARCHES:
        reports = [search(arguments, seed) for seed in seeds]
        for fault, (rule, words) in faults.items():
            scenarios = [
                found["scenario"]
                for report in reports
                for found in report["violations"]
                if found["rule"] == rule and words in found["message"]
            ]
            sizes = list(map(size, scenarios))
            replays = sum(
                rule in [violation.rule for violation in run(scenario, arguments[0]).violations]
                for scenario in scenarios
            )
            largest = [
                max((getattr(each, part) for each in sizes), default="-")
                for part in ("members", "topics", "events")
            ]
            yield [fault, f"{len(sizes)} of {len(reports)}", replays, *largest]


def speed() -> None:
    print_table(
        "Histories a CPU-second, by assignor",
        ["Assignor", "Histories"],
        ([n, round(rate(n))] for n in ("range", "cooperative-sticky", "kafka-python:range")),
    )
    print_table(
        "Histories a CPU-second, Java beside Python",
        ["Strategy", "Ours, in Python", "Kafka's, in Java", "Ratio"],
        (java_beside_python(n, f"java:{n}") for n in ("range", "roundrobin", "uniform")),
    )


def first_findings() -> None:
    in_java = [
        ["java:cooperative-sticky", "--require=balanced"],
        ["java:uniform", "--require=sticky"],
    ]
    print_table(
        "Time to the first finding, median of three seeds",
        ["Search", "Time"],
        map(first_finding, [*(arguments for arguments, _ in SEARCHES), *in_java]),
    )


def main() -> None:
    speed()
    first_findings()
    print_table(
        "Shrinking, as means over eight broken assignors of the tests",
        ["Shrinker", "Assignors", "Histories played", "Members", "Events", "Values"],
        shrinkers(),
    )
    if "--full" in sys.argv:
        print_table(
            "kafka-python's faults on ten seeds, and the largest shrunk scenario",
            ["Fault", "Seeds that find it", "Replays", "Members", "Topics", "Events"],
            known_faults(range(10)),
        )
        print_table("Our assignors", ["Assignor", "Histories", "Findings"], our_assignors())


if __name__ == "__main__":
    main()
