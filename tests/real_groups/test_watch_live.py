"""`watch` on a real broker, where real clients have known problems.

The stories are played at once, and their timeouts are seconds where Kafka's are minutes.
"""

import json
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from kafka.errors import KafkaTimeoutError

import simulator
from assignors.network.admin import Admin
from simulator.diagnosis.replay import replay
from simulator.scenario import dump_scenario, parse_scenario
from simulator.watch import watch
from tests.real_groups.stage import Stage, traffic
from tests.support.members import Jvm, strategy
from tests.support.waiting import wait_until

PATIENCE = 12
COOPERATIVE = strategy("java", "cooperative-sticky")
CONSUMER = {"group.protocol": "consumer"}
SHORT_SESSION = {"session.timeout.ms": 7_000}
STORIES = {}


def story(expected, *members):
    """`members` are there from the start, and the function is what happens while we watch."""
    return lambda play: STORIES.setdefault(play.__name__, (expected, members, play))


@story([], ("a", "java", {}), ("b", "librdkafka", {}), ("c", "kafka-python", {}))
def calm(stage):
    time.sleep(PATIENCE + 3)


def deploy(stage):
    time.sleep(2)
    for name in list(stage.members):
        stage.stop(name)
        time.sleep(1)
        stage.start(name)
        stage.settle()
        time.sleep(1)


for label, client, config in [
    ("eager", "kafka-python", {}),
    ("cooperative", "java", COOPERATIVE),
    ("new protocol", "librdkafka", CONSUMER),
]:
    STORIES[f"{label} deploy"] = [], [(name, client, config) for name in "ab"], deploy


@story([("poll-timeout", "slow")], ("a", "java", {}))
def a_batch_outlasts_the_poll_interval(stage):
    time.sleep(2)
    slow = stage.start(
        "slow", "java", max_poll_interval_ms=9_000, max_poll_records=1, handler_ms=60_000
    )
    wait_until(lambda: slow.owned)
    time.sleep(12)


@story([("crash", "b")], ("a", "librdkafka", {}), ("b", "librdkafka", SHORT_SESSION))
def a_member_is_killed_and_restarted(stage):
    successor = stage.prepare("b")  # Starting a process may take longer than a session.
    wait_until(lambda: successor.ready)
    time.sleep(3)
    stage.members["b"].kill()
    time.sleep(2)
    stage.join("b", successor)
    stage.settle()


@story([("timeout", "b")], ("a", "kafka-python", {}), ("b", "kafka-python", SHORT_SESSION))
def a_member_freezes_past_its_session(stage):
    time.sleep(3)
    stage.members["b"].freeze()
    wait_until(lambda: len(stage.members["a"].owned) == 4)
    time.sleep(1)
    stage.members["b"].thaw()
    stage.settle()


@story([("restart-loop", "b")], ("a", "java", {}), ("b", "kafka-python", {}))
def a_member_keeps_restarting(stage):
    for _ in range(3):
        time.sleep(1.5)
        stage.stop("b")
        time.sleep(1)
        stage.start("b")
        stage.settle()


def hold_up(stage, client, config):
    time.sleep(3)
    stage.members["busy"].sleep()
    time.sleep(1.5)
    stage.start("new", client, **config)
    wait_until(lambda: any(entry.kind == "rebalance" for entry in stage.entries))
    time.sleep(11)
    stage.members["busy"].wake()
    stage.settle()


for label, client, config in [
    ("eager", "librdkafka", {}),
    ("cooperative", "java", COOPERATIVE),
]:
    members = [("a", client, config), ("busy", client, config)]
    STORIES[f"a member holds up {label} rebalances"] = (
        [("slow-rebalance", "busy")],
        members,
        partial(hold_up, client=client, config=config),
    )


@story([("slow-rebalance", "busy")], ("busy", "java", CONSUMER))
def a_member_keeps_what_the_broker_wants_back(stage):
    hold_up(stage, "java", CONSUMER)


@story([("stalled", "stuck")], ("a", "librdkafka", {}), ("stuck", "librdkafka", {}))
def a_handler_hangs(stage):
    time.sleep(1)
    stage.members["stuck"].sleep()
    time.sleep(PATIENCE + 3)


@story([("resubscribing", "b")], ("a", "java", {}), ("b", "java", {}))
def a_member_keeps_changing_its_subscription(stage):
    member = stage.members["b"]
    for topics in [[*stage.topics, stage.other_topic], stage.topics] * 2:
        member.subscribe(topics)
        wait_until(lambda topics=topics: {topic for topic, _ in member.owned} == {*topics})
        time.sleep(2.5)


@story([("overload", "a")], ("a", "java", {"handler_ms": 100, "max_poll_records": 5}))
def records_come_faster_than_they_are_handled(stage):
    time.sleep(PATIENCE)


def watched(broker, topics, jvm, members, play):
    with Stage(broker, topics[:1], jvm) as stage, ThreadPoolExecutor(1) as pool:
        stage.other_topic, stage.entries = topics[1], []
        for name, client, config in members:
            stage.start(name, client, **config)
        stage.settle()
        stop = threading.Event()
        options = {"patience": PATIENCE, "timeout": 120, "on_entry": stage.entries.append}
        watching = pool.submit(watch, broker.bootstrap, stage.name, stop=stop, **options)
        try:
            wait_until(lambda: stage.entries or watching.done())
            play(stage)
            time.sleep(1)
        finally:
            stop.set()
        return watching.result()


def test_each_planted_problem_is_named_and_nothing_else(broker):
    topics = [broker.create_topic(4), broker.create_topic(1)]
    stories = {
        name: (members, play)
        for name, (_, members, play) in STORIES.items()
        if broker.is_at_least("4.0") or all(config != CONSUMER for *_, config in members)
    }
    with Jvm() as jvm, traffic(broker, topics[0], [5] * 4), ThreadPoolExecutor(20) as pool:
        plays = {n: pool.submit(watched, broker, topics, jvm, *s) for n, s in stories.items()}
        watches = {name: play.result() for name, play in plays.items()}
    wrong = {
        name: [*seen.findings, *(entry[::2] for entry in seen.history.entries)]
        for name, seen in watches.items()
        if [(f.rule, *f.members) for f in seen.findings] != STORIES[name][0]
    }
    assert not wrong, json.dumps(wrong, indent=1, default=repr)
    assert not watches["calm"].history.rebalances

    for name, seen in watches.items():
        assert seen.final.name in simulator.to_html(seen)
        result = simulator.run(parse_scenario(dump_scenario(replay(seen)[0])))
        (metrics,) = result.groups.values()
        counts = sorted(sum(map(len, owned.values())) for owned in metrics.final.values())
        assert counts == sorted(member.partitions for member in seen.final.members.values()), name


def test_ctrl_c_ends_a_watch_with_its_judgement_page_and_scenario(broker, tmp_path):
    with Stage(broker, [broker.create_topic(2)], None) as stage:
        stage.start("a", "librdkafka")
        stage.settle()
        page, scenario = tmp_path / "watch.html", tmp_path / "watch.yaml"
        command = [sys.executable, "-m", "simulator", "watch", "--json", "--timeout", "2m"]
        command += ["--bootstrap-server", broker.bootstrap, "--group", stage.name]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen([*command, "--html", page, "-o", scenario], **pipes) as process:
            next(line for line in process.stderr if "is stable: 1 member" in line)
            stage.start("b", "librdkafka")
            next(line for line in process.stderr if "2 members, 1 move" in line)
            process.send_signal(signal.SIGINT)
            printed = json.loads(process.communicate()[0])
    assert (process.returncode, printed["status"], printed["moves"]) == (0, "healthy", 1)
    assert printed["rebalances"][0]["causes"] == ["b joined"]
    assert "may have been missed" in printed["notes"][0]
    assert stage.name in page.read_text()
    assert simulator.run(scenario).groups[stage.name].moves == 1


@pytest.mark.parametrize(("rule", "status"), [("deleted", "broken"), ("unreachable", "warning")])
def test_a_watch_that_ends_blind_is_not_healthy(broker, monkeypatch, rule, status):
    def unreachable(*_, **__):
        raise KafkaTimeoutError("no answer")

    def go_blind(entry):
        if entry.kind == "start" and rule == "unreachable":
            monkeypatch.setattr(Admin, "describe", unreachable)
        elif entry.kind == "start":
            stage.stop("a")
            with broker.admin() as admin:
                admin.delete_groups([stage.name])

    with Stage(broker, [broker.create_topic(2)], None) as stage:
        stage.start("a", "librdkafka")
        stage.settle()
        seen = watch(broker.bootstrap, stage.name, seconds=1, timeout=120, on_entry=go_blind)
    assert ([finding.rule for finding in seen.findings], seen.status) == ([rule], status)
    assert rule in simulator.to_html(seen)
