"""The database in which an effectively-once group leaves its work."""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import NamedTuple


class Effects(NamedTuple):
    path: Path

    def processed_records(self):
        # Only these few members pay for the import.
        import sqlalchemy

        from assignors.sql import ProcessedRecords

        self.serials()
        return ProcessedRecords(sqlalchemy.create_engine(f"sqlite:///{self.path}?timeout=60"))

    def write(self, connection, serial):
        connection.exec_driver_sql("insert into effects values (?)", (serial,))

    def serials(self):
        with closing(sqlite3.connect(self.path, timeout=60)) as database:
            database.execute("create table if not exists effects (serial)")
            return [serial for (serial,) in database.execute("select serial from effects")]
