"""A throwaway PostgreSQL on loopback."""

import os
import shutil
import signal
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pytest

from tests.support.broker import free_port
from tests.support.waiting import wait_until_accepting

# PostgreSQL refuses to run as root.
AS_USER = {"user": "nobody", "extra_groups": []} if os.geteuid() == 0 else {}


def binaries():
    """The folder of `initdb`, which Debian keeps off the PATH."""
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    if found is None:
        pytest.skip("needs PostgreSQL's initdb: apt-get install postgresql")
    return Path(found).resolve().parent


class Postgres:
    def __init__(self, port):
        self._address = f"postgres@127.0.0.1:{port}"

    def connect(self):
        return psycopg.connect(f"postgresql://{self._address}/postgres", autocommit=True)

    def new_database(self):
        """The SQLAlchemy URL of an empty database."""
        name = f"test_{uuid.uuid4().hex}"
        with self.connect() as connection:
            connection.execute(f"create database {name}")
        return f"postgresql+psycopg://{self._address}/{name}"


@contextmanager
def start_postgres():
    tools, port = binaries(), free_port()
    with tempfile.TemporaryDirectory(prefix="postgres-") as folder:
        if AS_USER:
            shutil.chown(folder, AS_USER["user"])
        data, log = Path(folder, "data"), Path(folder, "log")
        create = [tools / "initdb", "-D", data, "-U", "postgres", "-A", "trust", "-N"]
        serve = [tools / "postgres", "-D", data, "-h", "127.0.0.1", "-p", str(port), "-k", "", "-F"]
        with log.open("w") as output:
            how = {"cwd": folder, "stdout": output, "stderr": output, **AS_USER}
            created = subprocess.run([*create, "-E", "UTF8", "--no-locale"], **how)
            assert created.returncode == 0, log.read_text()
            process = subprocess.Popen(serve, **how)
        try:
            server = Postgres(port)
            wait_until_accepting(server, process, log, psycopg.OperationalError)
            yield server
        finally:
            process.send_signal(signal.SIGQUIT)
            process.wait()
