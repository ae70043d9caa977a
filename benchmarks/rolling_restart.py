"""How long partitions go unread in a deploy, and how long a newcomer waits, on a real broker."""

import argparse
import math
import random
import re
import statistics
import subprocess
import sys
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from confluent_kafka import Producer

from benchmarks._pauses import pauses
from benchmarks.consumer_peers import filled_topic
from benchmarks.harness import duration, print_table, ratio
from tests.support.broker import shared_broker, unique
from tests.support.members import Jvm, start_member, strategy
from tests.support.proxy import Proxy
from tests.support.waiting import wait_until


class Contender(NamedTuple):
    name: str
    league: str
    """The peers that it is ranked with."""
    client: str
    settings: dict

    @property
    def is_ours(self):
        return self.client.startswith("group-consumer")

    @property
    def heartbeat_interval(self):
        return self.settings.get("heartbeat.interval.ms", 5_000) / 1_000


class Conditions(NamedTuple):
    members: int = 4
    handler_ms: int = 0
    round_trip_ms: int = 0
    busy_cores: int = 0

    @property
    def partitions(self):
        return 3 * self.members

    @property
    def tick(self):
        """Between two records of a partition. A member of a full group is at most 60% busy."""
        return max(self.handler_ms * 5 / 1_000, self.members / 60, 0.1)

    def __str__(self):
        handlers = f"{self.handler_ms} ms handlers" if self.handler_ms else "idle handlers"
        network = f"a round trip of {self.round_trip_ms} ms" if self.round_trip_ms else "loopback"
        busy = ", one core kept busy" * self.busy_cores
        return f"{self.members} members, {handlers}, {network}{busy}"


AT_3_S, AT_500_MS, KIP_848 = "classic at 3 s", "classic at 500 ms", "KIP-848"
OURS = {"group-consumer": "kafka-python", "group-consumer-confluent": "confluent-kafka"}
PEERS = {"librdkafka": "librdkafka", "java": "Java"}
CONTENDERS = [
    *(
        Contender(f"**Ours on {name}**, {league}", league, client, settings)
        for league, settings in (
            (
                AT_3_S,
                {
                    "heartbeat.interval.ms": 3_000,
                    "partition.assignment.strategy": "cooperative-sticky",
                },
            ),
            (KIP_848, {"group.protocol": "consumer"}),
        )
        for client, name in OURS.items()
    ),
    *(
        Contender(
            f"{name}, `{assignor}`, {league}",
            league,
            client,
            {"heartbeat.interval.ms": ms, **strategy(client, assignor)},
        )
        for league, ms in ((AT_3_S, 3_000), (AT_500_MS, 500))
        for client, name in PEERS.items()
        for assignor in ("range", "cooperative-sticky")
    ),
    *(
        Contender(f"{name}, {KIP_848}", KIP_848, client, {"group.protocol": "consumer"})
        for client, name in PEERS.items()
    ),
]
MOST_MEMBERS_AT_ONCE = 90  # Most are processes, and some hundreds bring the machine down.
CONDITIONS = {
    "idle": Conditions(),
    "slow": Conditions(handler_ms=100),
    "idle-far": Conditions(round_trip_ms=40),
    "slow-far": Conditions(handler_ms=100, round_trip_ms=40),
    "busy": Conditions(busy_cores=1),
    "large": Conditions(members=30),
}


class Run(NamedTuple):
    """For each restart of a member."""

    leaving: float
    joining: float
    other_waits: float
    requests: float


class Deployment(ExitStack):
    """One contender's group, on a topic of its own."""

    def __init__(self, broker, contender, conditions, jvm):
        super().__init__()
        self.topic = broker.create_topic(conditions.partitions)
        self.sent_at = defaultdict(list)
        self._contender, self._conditions, self._jvm = contender, conditions, jvm
        self._members, self._proxy = [], None
        if conditions.round_trip_ms:
            self._proxy = self.enter_context(Proxy(broker, conditions.round_trip_ms / 2_000))
        self._config = contender.settings | {
            "bootstrap.servers": (self._proxy or broker).bootstrap,
            "group.id": unique("rolling"),
            "auto.offset.reset": "earliest",
        }
        if contender.client == "group-consumer":  # There it is the default, and has no name.
            self._config.pop("partition.assignment.strategy", None)

    def start(self):
        for _ in range(self._conditions.members):
            self._join()
        self._wait_until_settled()

    def restart(self, runs, restarts):
        """The oldest member gets SIGTERM. Once the group has settled, its successor starts."""
        leaves, joins, requests = [], [], [self._requests()]
        self._rest()
        for _ in range(runs):
            for _ in range(restarts):
                leaves.append(time.time())
                oldest = self._running()[0]
                oldest.hand_over()
                wait_until(lambda leaving=oldest: leaving.ended)
                self._wait_until_settled()
                self._rest()
                joins.append(time.time())
                self._join()
                self._wait_until_settled()
                self._rest()
            requests.append(self._requests())
        found = pauses(self._members, self.sent_at, self._conditions.handler_ms / 1_000)
        leaves.append(time.time())

        def paused(starts, ends, run, is_move=True):
            spans = [*zip(starts, ends, strict=False)][run * restarts : (run + 1) * restarts]
            within = [each for each in found if any(a <= each.at < b for a, b in spans)]
            return sum(each.seconds for each in within if each.is_move == is_move) / restarts

        return [
            Run(
                paused(leaves, joins, run),
                paused(joins, leaves[1:], run),
                paused(leaves, leaves[1:], run, is_move=False),
                (requests[run + 1] - requests[run]) / restarts,
            )
            for run in range(runs)
        ]

    def _join(self):
        client, handler_ms = self._contender.client, self._conditions.handler_ms
        member = start_member(client, self._config, handler_ms=handler_ms, jvm=self._jvm)
        self._members.append(self.enter_context(member))
        member.subscribe([self.topic])

    def _running(self):
        return [member for member in self._members if not member.ended]

    def _wait_until_settled(self):
        def settled():
            deaths = [event for member in self._members for event in member.of_kind("died")]
            assert not deaths, (self._contender.name, deaths)
            shares = sorted(len(member.owned) for member in self._running())
            return sum(shares) == self._conditions.partitions and shares[-1] - shares[0] <= 1

        while not settled():
            time.sleep(0.2)

    def _rest(self):
        """The next change comes at any point between two heartbeats."""
        time.sleep(
            1 + self._conditions.tick + random.uniform(0, self._contender.heartbeat_interval)
        )

    def _requests(self):
        counts = self._proxy.requests() if self._proxy else Counter()
        return counts.total() - counts["Fetch"]


@contextmanager
def traffic(broker, deployments, conditions):
    """A record for every partition at each tick. The topics take turns, to spread the load."""

    def send():
        turn = conditions.tick / len(deployments)
        while not done.is_set():
            for deployment in deployments:
                time.sleep(turn - time.time() % turn)
                for number in range(conditions.partitions):
                    deployment.sent_at[number].append(time.time())
                    producer.produce(deployment.topic, b"", partition=number)
                producer.poll(0)

    producer = Producer({"bootstrap.servers": broker.bootstrap, "linger.ms": 1})
    done, thread = threading.Event(), threading.Thread(target=send)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
        producer.flush()


def measure(broker, contenders, conditions, runs, restarts):
    """All groups restart at the same time, each at its own pace."""
    with ExitStack() as stack:
        jvm = stack.enter_context(Jvm()) if any(c.client == "java" for c in contenders) else None
        groups = [stack.enter_context(Deployment(broker, c, conditions, jvm)) for c in contenders]
        threads = stack.enter_context(ThreadPoolExecutor(len(groups)))
        list(threads.map(Deployment.start, groups))
        for _ in range(conditions.busy_cores):
            burner = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: 0"]))
            stack.callback(burner.kill)
        with traffic(broker, groups, conditions):
            time.sleep(3)  # Until every client has fetched, and the JVM has compiled.
            return list(threads.map(lambda group: group.restart(runs, restarts), groups))


def restart_table(broker, contenders, conditions, runs, restarts):
    turns = math.ceil(len(contenders) * conditions.members / MOST_MEMBERS_AT_ONCE)
    results = [None] * len(contenders)
    for turn in range(turns):
        results[turn::turns] = measure(broker, contenders[turn::turns], conditions, runs, restarts)
    totals = [[run.leaving + run.joining for run in each] for each in results]
    best = {}
    for contender, figures in zip(contenders, totals, strict=True):
        if not contender.is_ours:
            mean = statistics.mean(figures)
            best[contender.league] = min(best.get(contender.league, mean), mean)

    def row(contender, its_runs, figures):
        mean = statistics.mean(figures)
        leaving, joining, other_waits, requests = map(statistics.mean, zip(*its_runs, strict=True))
        leagues = [AT_3_S, AT_500_MS] if contender.league == AT_3_S else [contender.league]
        shares = [
            ratio(mean / best[each]) for each in leagues if contender.is_ours and each in best
        ]
        return [
            contender.name,
            f"{leaving:.2f}",
            f"{joining:.2f}",
            f"{mean:.2f} ({min(figures):.2f} to {max(figures):.2f})",
            "; ".join(shares),
            f"{other_waits:.1f}",
            *[round(requests)] * bool(conditions.round_trip_ms),
        ]

    header = ["Consumer", "Leave", "Join", "Both", "To the best peer", "Other waits"]
    header += ["Requests"] * bool(conditions.round_trip_ms)
    title = f"Paused partition-seconds for each restart: {conditions}"
    print_table(title, header, map(row, contenders, results, totals))


def newcomer_rows(broker, runs):
    topic = filled_topic(broker, 6, range(60_000))
    ours = "**`GroupConsumer`**"
    clients = {ours: "group-consumer", "kafka-python": "kafka-python", "Java": "java"}

    def waited(client, jvm, after):
        config = {
            "bootstrap.servers": broker.bootstrap,
            "group.id": unique("newcomer"),
            "auto.offset.reset": "earliest",
        }
        with ExitStack() as stack:
            first, second = (
                stack.enter_context(start_member(client, config, handler_ms=100, jvm=jvm))
                for _ in "ab"
            )
            first.subscribe([topic])
            wait_until(lambda: first.of_kind("handled") and second.ready)
            time.sleep(after)
            second.subscribe([topic])
            began = time.time()
            return wait_until(lambda: second.of_kind("handled"), timeout=400)[0].at - began

    # A stock batch of 500 takes 50 s, so the newcomers arrive at even steps through it.
    moments = [50 * (n + 0.5) / runs for n in range(runs)]
    with Jvm() as jvm, ThreadPoolExecutor(runs * len(clients)) as threads:
        futures = {
            name: [threads.submit(waited, client, jvm, at) for at in moments]
            for name, client in clients.items()
        }
        times = {name: [future.result() for future in each] for name, each in futures.items()}
    for name, each in times.items():
        median = statistics.median(each)
        yield [
            name,
            duration(median),
            duration(min(each)),
            duration(max(each)),
            ratio(median / statistics.median(times[ours])),
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="five runs, under all conditions")
    parser.add_argument("--table", action="append", choices=[*CONDITIONS, "newcomer"])
    parser.add_argument("--runs", type=int)
    parser.add_argument("--restarts", type=int, default=1, help="members restarted in each run")
    parser.add_argument("--only", default="", help="a regular expression for contenders' names")
    arguments = parser.parse_args()
    runs = arguments.runs or (5 if arguments.full else 1)
    contenders = [each for each in CONTENDERS if re.search(arguments.only, each.name)]
    with shared_broker() as broker:
        for table in arguments.table or ([*CONDITIONS, "newcomer"] if arguments.full else ["idle"]):
            if table in CONDITIONS:
                restart_table(broker, contenders, CONDITIONS[table], runs, arguments.restarts)
                continue
            print_table(
                "A newcomer's wait for a record, under a backlog and a 100 ms handler",
                ["Consumer", "Median", "Shortest", "Longest", "Median, to ours"],
                newcomer_rows(broker, runs),
            )


if __name__ == "__main__":
    main()
