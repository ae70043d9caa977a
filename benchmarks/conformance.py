"""The simulator against a real broker: the same scenarios, and records a second.

`--full` plays every conformance scenario instead of a sample.
"""

import json
import sys
import time
from contextlib import closing
from functools import partial

from kafka import KafkaConsumer, KafkaProducer

import simulator
from benchmarks.harness import duration, print_table, ratio, side_by_side
from tests.conformance.compare import disagreement, simulate
from tests.conformance.generate import generated
from tests.conformance.suite import play_all, written
from tests.support.broker import shared_broker, unique

SAMPLE = (
    "cooperative",
    "crash-at-least-once",
    "eager-range",
    "generated-0",
    "growth-cooperative",
    "hand-over-incremental",
    "migration",
    "static-fenced-incremental",
    "subscribe-incremental",
    "vote",
)
PARTITIONS = 12
KEYS = 1_000
REAL_RECORDS = 50_000
SIMULATED_RECORDS = 200_000


def scenario_rows(full: bool) -> list[list[str]]:
    scenarios = written() | generated(range(60))
    chosen = scenarios if full else {name: scenarios[name] for name in SAMPLE}
    runs = {name: (each, played.result()) for name, each, played in play_all(chosen, at_once=10)}
    times = {}
    for name, (scenario, recording) in sorted(runs.items()):
        difference = disagreement(scenario, recording)
        assert not difference, f"{name} differs from the broker:\n{difference}"
        contenders = {name: partial(simulate, scenario, recording)}
        best = side_by_side(contenders, seconds=0.2, clock=time.perf_counter)
        times[name] = recording.seconds, best[name]
    real, simulated = zip(*times.values(), strict=True)
    times[f"all {len(runs)}"] = sum(real), sum(simulated)
    return [[name, duration(r), duration(s), ratio(r / s)] for name, (r, s) in times.items()]


def real_rates() -> tuple[float, float]:
    """Records a second that kafka-python produces, and then consumes."""
    with shared_broker() as broker:
        topic = broker.create_topic(PARTITIONS)
        records = [(str(key).encode(), json.dumps({"id": key}).encode()) for key in range(KEYS)]
        with closing(KafkaProducer(bootstrap_servers=broker.bootstrap, linger_ms=20)) as producer:
            producer.partitions_for(topic)
            began = time.process_time()
            for key, value in records * (REAL_RECORDS // KEYS):
                producer.send(topic, value, key)
            producer.flush()
            producing = time.process_time() - began
        settings = {"group_id": unique("group"), "auto_offset_reset": "earliest"}
        with KafkaConsumer(topic, bootstrap_servers=broker.bootstrap, **settings) as consumer:
            next(consumer)  # Joining the group is not timed.
            began = time.process_time()
            for _ in range(REAL_RECORDS - 1):
                next(consumer)
            consuming = time.process_time() - began
    return REAL_RECORDS / producing, REAL_RECORDS / consuming


def simulated_rate(rate: int) -> float:
    """Records a second that are produced, consumed, and judged by the rules."""
    scenario = {
        "topics": {"orders": PARTITIONS},
        "groups": {"billing": {"members": 3, "rate": rate}},
        "producers": {"shop": {"topic": "orders", "rate": rate, "keys": KEYS}},
        "until": f"{SIMULATED_RECORDS // rate}s",
    }
    began = time.process_time()
    result = simulator.run(scenario)
    seconds = time.process_time() - began
    assert result.groups["billing"].records.processed == SIMULATED_RECORDS
    return SIMULATED_RECORDS / seconds


def main() -> None:
    print_table(
        "The same scenario (target: 100x)",
        ["Scenario", "Broker", "Simulator", "Faster by"],
        scenario_rows("--full" in sys.argv),
    )
    produced, consumed = real_rates()
    moved = min(produced, consumed)
    rows = [
        ["kafka-python, producing", round(produced), ""],
        ["kafka-python, consuming", round(consumed), ""],
    ]
    for rate in (100, 1_000, 20_000):
        simulated = simulated_rate(rate)
        label = f"simulator, scenario at {rate:,} a second"
        rows.append([label, round(simulated), ratio(simulated / moved)])
    print_table(
        "Records a second (target: 5x)", ["Who", "Records a second", "Against the slower"], rows
    )


if __name__ == "__main__":
    main()
