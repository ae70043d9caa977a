"""Records tests/explain/logs/: what real brokers and clients log while a group has a known problem.

    python -m tests.explain.record 4.4 java librdkafka

Each archive has a folder for each story, with `server.log` and the members' logs. Only the lines of
the story's group are kept. Session and poll timeouts are seconds where Kafka's are minutes.
"""

import logging
import os
import re
import signal
import sys
import tarfile
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from io import BytesIO
from pathlib import Path

from tests.real_groups.stage import Stage, traffic
from tests.support.broker import start_cluster
from tests.support.members import Jvm, strategy
from tests.support.waiting import wait_until

LOGS = Path(__file__).with_name("logs")
FOLDER = "RECORDED_LOGS"
DEBUG = {"debug": "consumer,cgrp"}
CONSUMER = {"group.protocol": "consumer"}
CLIENTS = {
    "java": ("java", {}),
    "java-cooperative": ("java", strategy("java", "cooperative-sticky")),
    "java-kip-848": ("java", CONSUMER),
    "librdkafka": ("librdkafka", DEBUG),
    "librdkafka-cooperative": ("librdkafka", DEBUG | strategy("librdkafka", "cooperative-sticky")),
    "librdkafka-kip-848": ("librdkafka", DEBUG | CONSUMER),
    "kafka-python": ("kafka-python", {}),
    "group-consumer": ("group-consumer", {}),
    "group-consumer-kip-848": ("group-consumer", CONSUMER),
}
CLASSIC_TIMEOUTS = {"heartbeat.interval.ms": 2_000, "session.timeout.ms": 12_000}
BROKER_TIMEOUTS = {
    "group.consumer.heartbeat.interval.ms": 2_000,
    "group.consumer.session.timeout.ms": 12_000,
}
JAVA_LOG = (
    "-Dorg.slf4j.simpleLogger.showDateTime=true "
    '"-Dorg.slf4j.simpleLogger.dateTimeFormat=yyyy-MM-dd HH:mm:ss.SSS" '
    "-Dorg.slf4j.simpleLogger.logFile="
)


class Group(Stage):
    """A group whose members all run one client."""

    def __init__(self, broker, jvm, kind, story):
        self.client, config = CLIENTS[kind]
        super().__init__(broker, ["orders"], jvm, CLASSIC_TIMEOUTS | config)
        self.name = f"{kind}.{story}"

    def add(self, *names, **config):
        for name in names:
            member = self.start(name, self.client, **config)
        return member

    def settle(self):
        def shared():
            owned = [member.owned for member in self.members.values()]
            return all(owned) and sorted(n for each in owned for _, n in each) == [0, 1, 2, 3]

        wait_until(shared, timeout=60)
        time.sleep(7)

    def restart(self, name, **config):
        self.stop(name)
        time.sleep(3)
        self.add(name, **config)
        self.settle()


def calm(group):
    time.sleep(20)


def deploy(group):
    group.restart("a")
    group.restart("b")


def slow_batch(group):
    limits = {"max_poll_interval_ms": 13_000, "max_poll_records": 1}
    slow = group.add("slow", handler_ms=20_000, **limits)
    wait_until(lambda: slow.owned)
    time.sleep(28)


def kill(group):
    successor = group.prepare("b")
    wait_until(lambda: successor.ready)
    os.kill(group.members["b"].pid, signal.SIGKILL)
    time.sleep(1)
    group.join("b", successor)
    time.sleep(12)
    group.settle()


def freeze(group):
    os.kill(group.members["b"].pid, signal.SIGSTOP)
    wait_until(lambda: len(group.members["a"].owned) == 4)
    time.sleep(3)
    os.kill(group.members["b"].pid, signal.SIGCONT)
    group.settle()


def restarts(group):
    for _ in range(3):
        group.restart("b")


def hold_up(group):
    group.members["b"].sleep()
    time.sleep(2)
    newcomer = group.add("c", "d")
    wait_until(lambda: newcomer.of_kind("subscribed"))
    time.sleep(40)
    group.members["b"].wake()
    group.settle()


def hang(group):
    group.members["b"].sleep()
    time.sleep(40)


def resubscribe(group):
    member = group.members["b"]
    for topics in [["orders", "refunds"], ["orders"]] * 2:
        member.subscribe(topics)
        wait_until(lambda topics=topics: {topic for topic, _ in member.owned} == {*topics})
        time.sleep(7)


def overload(group):
    group.add("slow", handler_ms=1_000, max_poll_records=1)
    time.sleep(30)


def static_restarts(group):
    group.add("c", group_instance_id="pod-c")
    group.settle()
    for _ in range(3):
        group.restart("c", group_instance_id="pod-c")


def same_instance_id(group):
    group.add("c", group_instance_id="pod-c")
    group.settle()
    group.add("d", group_instance_id="pod-c")
    time.sleep(15)


STORIES = [
    *(calm, deploy, slow_batch, kill, freeze, restarts, hold_up, hang, resubscribe, overload),
    *(static_restarts, same_instance_id),
]


def lines_with(path, pattern):
    text = path.read_text() if path.exists() else ""
    return "".join(line for line in text.splitlines(True) if re.search(pattern, line))


def play(broker, jvms, kind, story):
    """The story's logs, by file name."""
    folder = Path(os.environ[FOLDER])
    with Group(broker, jvms[0], kind, story.__name__) as group:
        group.add("a")
        group._jvm = jvms[{freeze: 1, kill: 2}.get(story, 0)]  # A signal hits a whole JVM.
        group.add("b")
        group._jvm = jvms[0]
        group.settle()
        story(group)
        named = rf"{re.escape(group.name)}\b"
        logs = {"server.log": lines_with(broker.nodes[0].log, rf"[ =]{named}")}
        for number, (name, member) in enumerate(group.everyone):
            if group.client == "java":
                own = rf"^\d.*clientId={name}, groupId={named}"
                found = (lines_with(folder / f"jvm-{n}.log", own) for n in range(len(jvms)))
                logs[f"{name}.log"] = "".join(found)
            else:
                logs[f"{name}.{number}.log"] = lines_with(folder / f"{member.pid}.log", r"^\d")
    return logs


def start_jvm(number):
    os.environ["JAVA_TOOL_OPTIONS"] = f"{JAVA_LOG}{os.environ[FOLDER]}/jvm-{number}.log"
    try:
        return Jvm()
    finally:
        del os.environ["JAVA_TOOL_OPTIONS"]


def record(broker, version, kind):
    with ExitStack() as stack, ThreadPoolExecutor(len(STORIES)) as pool:
        java = CLIENTS[kind][0] == "java"
        jvms = [stack.enter_context(start_jvm(n)) if java else None for n in range(3)]
        plays = {story: pool.submit(play, broker, jvms, kind, story) for story in STORIES}
        wait(plays.values())
    with tarfile.open(LOGS / f"{version}-{kind}.tar.xz", "w:xz") as archive:
        for story, played in plays.items():
            if played.exception():
                print(f"left out {story.__name__} of {kind}: {played.exception()!r}")
                continue
            for name, text in played.result().items():
                entry = tarfile.TarInfo(f"{story.__name__}/{name}")
                entry.size = len(text.encode())
                archive.addfile(entry, BytesIO(text.encode()))


def main(version, *kinds):
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update({FOLDER: folder, "JAVA_MEMBER_LOG": "info", "TZ": "UTC"})
        with start_cluster(1, BROKER_TIMEOUTS, version=version, log_level="info") as broker:
            broker.create_topic(4, name="orders")
            broker.create_topic(1, name="refunds")
            with traffic(broker, "orders", [2] * 4):
                for kind in kinds:
                    record(broker, version, kind)


if __name__ == "__main__":
    main(*sys.argv[1:])
elif __name__ == "__mp_main__":  # In the process of each Python member.
    logging.basicConfig(
        filename=Path(os.environ[FOLDER], f"{os.getpid()}.log"),
        format="%(asctime)s %(levelname)s %(name)s %(message)s",
        level=logging.INFO,
    )
    logging.getLogger("librdkafka").setLevel(logging.DEBUG)
