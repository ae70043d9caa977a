"""Runs our consumers and their peers, each in a process of its own, on topics that it fills."""

import json
import os
import subprocess
import sys
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from confluent_kafka import Producer

from tests.support.broker import Broker, unique
from tests.support.java import CACHE
from tests.support.released import released_source

ROOT = Path(__file__).parents[2]
PROGRAMS = Path(__file__).with_name("programs.py")
# They pin other versions of the clients than we test with, so they get an environment of their own.
FRAMEWORKS = {"quix": "quixstreams==3.28.1", "faststream": "faststream[kafka]==0.7.8"}


@cache
def _frameworks_python() -> Path:
    folder, uv = CACHE / "frameworks", [sys.executable, "-m", "uv", "--quiet"]
    python = folder / "bin" / "python"
    if not python.exists():
        subprocess.run([*uv, "venv", "--python", sys.executable, folder], check=True)
    subprocess.run([*uv, "pip", "install", "--python", python, *FRAMEWORKS.values()], check=True)
    return python


def consume(program: str, broker: Broker, topic: str, **job: object) -> dict[str, float]:
    """The figures of one of the `programs`. See `Meter` there for the `job`."""
    python = _frameworks_python() if program in FRAMEWORKS else sys.executable
    source = released_source() if program.startswith("released") else ROOT
    job |= {"servers": broker.bootstrap, "topic": topic, "group": unique("bench")}
    printed = subprocess.check_output(
        [python, PROGRAMS, program, json.dumps(job)], env=os.environ | {"PYTHONPATH": str(source)}
    )
    return json.loads(printed.splitlines()[-1])


def filled_topic(broker: Broker, partitions: int, keys: Iterable[int], size: int = 100) -> str:
    """A record for each key, on the partition of that key mod `partitions`."""
    topic, value = broker.create_topic(partitions), os.urandom(size)
    producer = Producer({"bootstrap.servers": broker.bootstrap, "linger.ms": 200})
    for key in keys:
        while True:
            try:
                producer.produce(topic, value, b"%d" % key, key % partitions)
                break
            except BufferError:
                producer.poll(0.05)
    assert producer.flush(600) == 0
    return topic
