"""`python -m tests.support.broker` leaves nothing behind."""

import socket
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.java
def test_sigterm_stops_its_broker():
    command = [sys.executable, "-m", "tests.support.broker"]
    with subprocess.Popen(
        command, cwd=Path(__file__).parents[1], stdout=subprocess.PIPE
    ) as running:
        port = int(running.stdout.readline().rpartition(b":")[2])
        running.terminate()
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))
