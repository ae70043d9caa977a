"""What `groupsim watch` costs on a large group, and whether that grows as it goes on."""

import argparse
import json
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import confluent_kafka

from benchmarks.harness import print_table
from simulator.importers import read_live
from tests.support.broker import shared_broker, unique
from tests.support.waiting import wait_until

TOPIC_SIZE = 500
MEMBERS = 10
WARM_UP_S = 10


def usage(pid):
    """CPU seconds and resident megabytes."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    cpu_s = (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
    return cpu_s, int(fields[21]) * os.sysconf("SC_PAGE_SIZE") / 1e6


class Members(ExitStack):
    """librdkafka members that fetch nothing, and move every commit on every few seconds."""

    def __init__(self, broker, topics, protocol):
        super().__init__()
        self.name, self._stop = unique("large"), threading.Event()
        config = {"bootstrap.servers": broker.bootstrap, "group.id": self.name}
        config |= {"group.protocol": protocol, "enable.auto.commit": False}
        self._consumers = [confluent_kafka.Consumer(config) for _ in range(MEMBERS)]
        for consumer in self._consumers:
            self.enter_context(closing(consumer)).subscribe(topics)
        thread = threading.Thread(target=self._run)
        thread.start()
        self.callback(thread.join)
        self.callback(self._stop.set)

    def _run(self):
        turn = 0
        while not self._stop.wait(0.5):
            for consumer in self._consumers:
                consumer.poll(0)
                consumer.pause(consumer.assignment())
            turn += 1
            consumer = self._consumers[turn % MEMBERS]
            if owned := consumer.assignment():
                for partition in owned:
                    partition.offset = turn
                consumer.commit(offsets=owned)


def measure(broker, topics, protocol, seconds):
    partitions = len(topics) * TOPIC_SIZE
    with Members(broker, topics, protocol) as members:

        def committed():
            time.sleep(3)
            group = read_live(broker.bootstrap, members.name, timeout=120, sample=0).groups
            return sum(map(len, group[members.name].lag.values())) == partitions

        wait_until(committed, timeout=300)
        command = [sys.executable, "-m", "simulator", "watch", "--json", "--timeout=2m"]
        command += ["--bootstrap-server", broker.bootstrap, "--group", members.name]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as watch:
            time.sleep(WARM_UP_S)
            before, memory = usage(watch.pid)[0], []
            for _ in range(seconds):
                time.sleep(1)
                memory.append(usage(watch.pid)[1])
            after = usage(watch.pid)[0]
            watch.terminate()
            seen = json.loads(watch.stdout.read())
    quarter = seconds // 4
    return [
        partitions,
        protocol,
        f"{(after - before) / seconds:.1%}",
        *(f"{max(part):.0f} MB" for part in (memory[:quarter], memory[-quarter:])),
        *(f"{seen[key] / 1_000:.1f} s" for key in ("look_ms", "sample_ms")),
    ]


def main(arguments=()):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="four minutes each, not one")
    seconds = 240 if parser.parse_args(arguments).full else 60
    with shared_broker() as broker:
        topics = [broker.create_topic(TOPIC_SIZE) for _ in range(10_000 // TOPIC_SIZE)]
        cases = [(topics, "classic"), (topics, "consumer")]
        header = ["Partitions", "Protocol", "Of a core", "Memory, first quarter", "Last quarter"]
        header += ["Members polled every", "Offsets every"]
        with ThreadPoolExecutor(len(cases)) as pool:
            rows = pool.map(lambda case: measure(broker, *case, seconds), cases)
            print_table("`groupsim watch`", header, rows)
        with broker.admin() as admin:
            admin.delete_topics(topics)


if __name__ == "__main__":
    main(sys.argv[1:])
