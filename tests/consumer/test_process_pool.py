"""A handler that waits for a process pool, in a program that is told to end."""

import os
import re
import signal
from pathlib import Path

import pytest

from tests.examples.support import Program
from tests.support.waiting import wait_until

PROGRAM = """
import os, sys, time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

def compute(partition, offset):
    time.sleep(0.02)
    os.write(1, b"worker %d did %d %d\\n" % (os.getpid(), partition, offset))

def handle(record):
    pool.submit(compute, record.partition, record.offset).result()

if __name__ == "__main__":
    from assignors import GroupConsumer

    servers, topic, group, start_method = sys.argv[1:]
    settings = {"bootstrap_servers": servers, "auto_offset_reset": "earliest"}
    with ProcessPoolExecutor(2, get_context(start_method)) as pool:
        with GroupConsumer(topic, group_id=group, **settings) as consumer:
            consumer.run(handle, concurrency=4)
"""


def is_running(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


@pytest.mark.parametrize("start_method", ["spawn", "fork"])
@pytest.mark.parametrize("how", ["SIGTERM", "SIGTERM to the workers too", "Ctrl-C"])
def test_the_workers_end_and_nothing_undone_is_committed(rig, tmp_path, how, start_method):
    rig.send(500)
    Path(tmp_path, "pool.py").write_text(PROGRAM)
    arguments = (rig.broker.bootstrap, rig.topic, rig.group, start_method)
    program = Program(rig, tmp_path / "log", "pool.py", *arguments)

    def workers():
        return {int(pid) for pid in re.findall(r"worker (\d+)", program.output())}

    program.wait(lambda: len(workers()) == 2)
    if how == "SIGTERM":
        assert program.terminate() == 143, program.output()
    else:
        program.signal_all(signal.SIGINT if how == "Ctrl-C" else signal.SIGTERM)
        assert program.status() != 0
    wait_until(lambda: not any(map(is_running, workers())))
    committed = rig.committed()
    for (_, partition), end in committed.items():
        assert all(f"did {partition} {offset}\n" in program.output() for offset in range(end))
    if how == "SIGTERM":
        assert sum(committed.values()) == program.output().count(" did ")
