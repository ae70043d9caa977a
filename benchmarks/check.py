"""`groupsim check`: histories a second, the gain from more cores, and time to a first finding.

`--full` runs the default search on ten seeds for each fault known in kafka-python's assignors.
"""

import json
import subprocess
import sys
from statistics import median

from benchmarks.harness import duration, print_table, ratio
from simulator import run
from simulator.check.smaller import size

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


def check(*arguments: str) -> dict:
    command = [sys.executable, "-m", "simulator", "check", *arguments, "--json"]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout)


def throughput(name: str, seconds: int) -> list[object]:
    reports = (check(name, "--seed=1", f"--budget={seconds}s", f"--jobs={n}") for n in (1, 2))
    one, two = (report["cases"] / report["seconds"] for report in reports)
    return [name, round(one), round(two), ratio(two / one), "1.7x"]


def first_finding(arguments: list[str]) -> list[object]:
    reports = [check(*arguments, f"--seed={seed}", "--first") for seed in range(3)]
    seconds = median(report["first_finding_seconds"] for report in reports)
    return [" ".join(arguments), duration(seconds)]


def known_faults(seeds: range):
    for arguments, faults in SEARCHES:
        reports = [check(*arguments, f"--seed={seed}") for seed in seeds]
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


def main() -> None:
    print_table(
        "Histories a second",
        ["Assignor", "1 job", "2 jobs", "Ratio", "Target"],
        (throughput(name, 10) for name in ("range", "cooperative-sticky")),
    )
    print_table(
        "Time to the first finding, median of three seeds",
        ["Search", "Time"],
        (first_finding(arguments) for arguments, _ in SEARCHES),
    )
    if "--full" in sys.argv:
        print_table(
            "kafka-python's faults under default settings, and the largest shrunk scenario",
            ["Fault", "Seeds that find it", "Replays", "Members", "Topics", "Events"],
            known_faults(range(10)),
        )


if __name__ == "__main__":
    main()
