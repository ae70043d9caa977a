"""Runs our consumers and their peers, each in a process of its own, on topics that it fills."""

import json
import os
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from confluent_kafka import Producer

from tests.support.broker import Broker, unique
from tests.support.java import CACHE

ROOT = Path(__file__).parents[2]
PROGRAMS = Path(__file__).with_name("programs.py")
ONWARD = Path(__file__).with_name("onward.py")
# Each pins its own versions of the clients, so it gets an environment: (requirement, Python).
FRAMEWORKS = {
    "quix": ("quixstreams==3.28.1", sys.executable),
    "faststream": ("faststream[kafka,otel]==0.7.8", sys.executable),
    "arroyo": ("sentry-arroyo==2.48.0", sys.executable),
    "pyrallel": ("pyrallel-consumer==1.0.0", "3.12"),
}


@cache
def _python_with(framework: str) -> Path:
    requirement, interpreter = FRAMEWORKS[framework]
    folder, uv = CACHE / framework, [sys.executable, "-m", "uv", "--quiet"]
    python = folder / "bin" / "python"
    if not python.exists():
        subprocess.run([*uv, "venv", "--python", interpreter, folder], check=True)
    subprocess.run([*uv, "pip", "install", "--python", python, requirement], check=True)
    return python


@contextmanager
def started(
    program: str, broker: Broker, topic: str, script: Path = PROGRAMS, **job: object
) -> Iterator[subprocess.Popen]:
    """One of the `programs`, in a new group. See `Meter` there for the `job`."""
    python = _python_with(program) if program in FRAMEWORKS else sys.executable
    job |= {"servers": broker.bootstrap, "topic": topic, "group": unique("bench")}
    command = [python, script, program, json.dumps(job)]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as process:
        try:
            yield process
        finally:
            process.kill()


def figures_of(process: subprocess.Popen) -> dict[str, float]:
    printed, _ = process.communicate()
    assert process.returncode == 0, process.args
    return json.loads(printed.splitlines()[-1])


def consume(program: str, broker: Broker, topic: str, **job: object) -> dict[str, float]:
    with started(program, broker, topic, **job) as process:
        return figures_of(process)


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
