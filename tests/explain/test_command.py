"""`groupsim explain` as a command, and on long logs of many groups."""

import gzip
import json
import uuid
from datetime import datetime, timedelta

import pytest

import simulator
from simulator.explain import explain, logs
from tests.explain.support import explained, found, recorded, saved
from tests.real_groups.support import invoke


def cluster_log():
    return "".join(each["server.log"] for each in recorded("4.4-java").values())


def test_a_looping_group_from_a_pipe(tmp_path):
    log = recorded("3.6-java")["restarts"]["server.log"]
    page, scenario = tmp_path / "page.html", tmp_path / "scenario.yaml"
    done = invoke("explain", "--html", page, "-o", scenario, stdin=gzip.compress(log.encode()))
    assert done.exit_code == 1
    assert done.stdout.endswith("java.restarts is broken: restart-loop\n")
    assert "(the cause is inferred)" in done.stdout and "> <stdin>: [20" in done.stdout
    assert "groupsim explain" in page.read_text()
    assert simulator.run(scenario).groups["java.restarts"].moves >= 6


def test_every_group_is_judged_and_the_worst_comes_first():
    printed = json.loads(invoke("explain", "--json", stdin=cluster_log()).stdout)
    statuses = [group["status"] for group in printed["groups"].values()]
    assert statuses == sorted(statuses, key=["broken", "warning", "healthy"].index)
    assert (printed["status"], printed["group"]) == ("broken", next(iter(printed["groups"])))
    assert len(statuses) == 12 and printed["groups"]["java.deploy"]["status"] == "healthy"
    (slow,) = (each for each in printed["hazards"] if each["group"] == "java.slow_batch")
    assert slow["stated"] and "poll timeout has expired" in slow["lines"][0]["text"]


@pytest.mark.parametrize(
    ("group", "strict", "status"), [("calm", True, 0), ("kill", False, 0), ("kill", True, 1)]
)
def test_one_group(group, strict, status):
    done = invoke("explain", f"--group=java.{group}", *["--strict"] * strict, stdin=cluster_log())
    assert done.exit_code == status and "restarts" not in done.stdout


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        (b"", [], "It looks for lines like these"),
        (b"INFO Kafka Server started\nthe group photo\n", [], "server.log: found no line"),
        (gzip.compress(b"group\n" * 1_000, mtime=0)[:-20], [], "gzip file is damaged"),
        (b"PK\x03\x04", [], "unpack this file first"),
        (b"[GroupId s] Member m joins the share group using the share", [], "share groups"),
        (b"Stabilized group billing generation 3", ["--group=biling"], "did you mean 'billing'"),
        (None, [], "cannot read it"),
    ],
)
def test_bad_input_is_never_healthy(content, options, cause, tmp_path):
    if content is not None:
        saved(tmp_path, {"server.log": content})
    done = invoke("explain", tmp_path / "server.log", *options)
    assert (done.exit_code, done.stdout) == (2, "") and cause in done.stderr


def test_a_log_is_not_overwritten_and_its_text_stays_text(tmp_path):
    line = "Member <b>\x07 in group g has failed, removing it from the group"
    (log,) = saved(tmp_path, {"server.log": line})
    assert invoke("explain", log, "-o", log).exit_code == 2
    done = invoke("explain", log, "--html", tmp_path / "page.html")
    assert "<b>\\x07 was removed" in done.stdout and "\x07" not in done.stdout


def test_what_waits_on_disk_is_judged_alike(tmp_path, monkeypatch):
    paths = saved(tmp_path, {"server.log": cluster_log()})
    expected = explain(paths).to_json()
    monkeypatch.setattr(logs, "_MOST_IN_MEMORY", 7)
    assert explain(paths).to_json() == expected
    monkeypatch.setattr(logs, "MOST_STATEMENTS", 10)
    assert "judged only the last" in explain(paths, group="java.restarts").worst.notes[0]


@pytest.mark.parametrize(("leaves", "rule"), [(True, "restart-loop"), (False, "rejoin-loop")])
def test_one_consumer_s_log_blames_the_others_only_for_what_they_caused(leaves, rule, tmp_path):
    """kafka-python rejoins once after it has joined, and gives no reason."""
    lines = []
    for turn in range(12):
        member = f"a-{uuid.UUID(int=turn * leaves)}"
        lines += [f"Received member id {member} for group g; will retry"] * (leaves or not turn)
        for generation in 3 * turn, 3 * turn + 1:
            lines += ["(Re-)joining group g"]
            lines += [
                f"Successfully joined group g <Generation {generation} (member_id: {member}, "
            ]
        lines += [f"Leaving consumer group g (member {member})."] * leaves
    (finding,) = explained(tmp_path, {"a.log": "\n".join(lines)}).findings
    assert finding.rule == rule


class Coordinator:
    """Writes a coordinator's lines, for what takes days on a real one."""

    def __init__(self, *names):
        self.now, self.lines, self.generation = datetime(2026, 3, 2), [], 1
        self.members = [self.new_id(name) for name in names]

    def new_id(self, name):
        self.serial = getattr(self, "serial", 0) + 1
        return f"{name}-{uuid.UUID(int=self.serial << 96)}"

    def rebalance(self, reason, wait_s=20):
        start = f"Preparing to rebalance group g with old generation {self.generation}"
        self.generation += 1
        end = f"Stabilized group g generation {self.generation} with {len(self.members)} members"
        for line, then_s in (f"{start} (reason: {reason})", 2), (end, wait_s):
            self.lines.append(f"[{self.now}] INFO [GroupCoordinator 1]: {line}\n")
            self.now += timedelta(seconds=then_s)

    def join(self, name):
        self.members.append(self.new_id(name))
        self.rebalance(f"Adding new member {self.members[-1]} with group instance id None")

    def leave(self, place):
        self.rebalance(f"Removing member {self.members.pop(place)} on LeaveGroup")

    def findings(self, folder):
        return found(explained(folder, {"server.log": "".join(self.lines)}))


@pytest.mark.parametrize("name", ["consumer-g-1", "pod-{place}", "pod-{day}-{place}"])
@pytest.mark.parametrize("surge", [False, True])
def test_a_deploy_a_day_is_no_problem(name, surge, tmp_path):
    group = Coordinator(*(name.format(day="first", place=place) for place in range(5)))
    for day in range(7):
        for place in range(5):
            steps = [(group.leave, 0), (group.join, name.format(day=day, place=place))]
            for step, argument in reversed(steps) if surge else steps:
                step(argument)
        group.now += timedelta(days=1)
    assert group.findings(tmp_path) == []


def test_many_sessions_that_expire_are_one_finding(tmp_path):
    group = Coordinator(*"abcde")
    for _ in range(5):
        group.rebalance(f"removing member {group.members.pop(0)} on heartbeat expiration")
    assert group.findings(tmp_path) == [("timeout", *"abcde")]


@pytest.mark.parametrize(
    ("reason", "finding"),
    [
        ("Leader {} re-joining group during Stable; client reason: rebalance enforced by user",
         ("rejoin-loop", "a")),
        ("Error NOT_COORDINATOR when storing group assignment during SyncGroup (member: {})",
         ("coordinator",)),
    ],
)  # fmt: skip
def test_rebalances_with_no_change_of_members(reason, finding, tmp_path):
    group = Coordinator("a", "b")
    for _ in range(3):
        group.rebalance(reason.format(group.members[0]))
    assert group.findings(tmp_path) == [finding]


def test_a_member_that_is_removed_for_holding_up_a_rebalance(tmp_path):
    group = Coordinator("a", "b")
    group.join("c")
    late = f"Group g removed dynamic members who haven't joined: HashSet({group.members[1]})"
    group.lines.insert(1, f"[{group.now - timedelta(seconds=21)}] INFO {late}\n")
    assert group.findings(tmp_path) == [("slow-rebalance", "b")]
