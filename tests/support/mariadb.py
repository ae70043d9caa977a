"""A throwaway MariaDB on loopback, with its default collation, which ignores letter case."""

import os
import shutil
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import pymysql
import pytest

from tests.support.broker import free_port
from tests.support.waiting import wait_until_accepting


class MariaDB:
    def __init__(self, port):
        self._port = port

    def connect(self):
        return pymysql.connect(host="127.0.0.1", port=self._port, user="root")

    def new_database(self):
        """The SQLAlchemy URL of an empty database."""
        name = f"test_{uuid.uuid4().hex}"
        with self.connect() as connection:
            connection.query(f"create database {name} character set utf8mb4")
        return f"mysql+pymysql://root@127.0.0.1:{self._port}/{name}"


@contextmanager
def start_mariadb():
    program = shutil.which("mariadbd", path=f"{os.environ['PATH']}:/usr/sbin")
    if program is None:
        pytest.skip("needs MariaDB: apt-get install mariadb-server")
    port = free_port()
    with tempfile.TemporaryDirectory(prefix="mariadb-") as folder:
        log = Path(folder, "log")
        command = [
            program,
            "--no-defaults",
            f"--datadir={folder}",
            f"--socket={folder}/socket",
            f"--port={port}",
            "--bind-address=127.0.0.1",
            "--skip-grant-tables",
            "--innodb-log-file-size=8M",
            "--innodb-flush-log-at-trx-commit=0",
            *["--user=root"] * (os.geteuid() == 0),
        ]
        with log.open("w") as output:
            process = subprocess.Popen(command, stdout=output, stderr=output)
        try:
            server = MariaDB(port)
            wait_until_accepting(server, process, log, pymysql.OperationalError)
            yield server
        finally:
            process.kill()
            process.wait()
