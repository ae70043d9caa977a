"""The processed-records tables, on SQLite, PostgreSQL and MariaDB."""

import subprocess
import sys
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pytest
import sqlalchemy as sa
from kafka import TopicPartition

from assignors import sql
from assignors.delivery.errors import DatabaseBusyError, RecordFailedError
from assignors.delivery.records import PartitionRecords
from assignors.sql import ProcessedRecords, ProcessedRecordsError
from tests.support.released import released_source

PLACES = count()
V1 = Path(__file__).with_name("processed_v1.sql").read_text(encoding="utf-8").split(";")[:-1]
BY_ID = {"message_id": lambda record: record.value}
either_identity = pytest.mark.parametrize("identity", [{}, BY_ID], ids=["position", "message-id"])


@pytest.fixture
def engine(database_url):
    waits = {"timeout": 60} if database_url.startswith("sqlite") else {}
    made = sa.create_engine(database_url, connect_args=waits)
    with made.begin() as connection:
        connection.exec_driver_sql("create table applied (place integer, at integer)")
    yield made
    made.dispose()


def record(offset, value=None, *, partition=0, topic="orders", timestamp=None):
    value = f"id-{partition}-{offset}" if value is None else value
    timestamp = timestamp or 1000 + offset
    return SimpleNamespace(**locals())


def records(*offsets):
    return [record(offset) for offset in offsets]


def apply(processed, batch, group="billing", then=lambda connection: None, topic_id=None, now=None):
    partition = TopicPartition(batch[0].topic, batch[0].partition)
    for _ in range(50):
        with suppress(DatabaseBusyError):
            part = PartitionRecords(group, partition, batch, topic_id=topic_id)
            with processed.claim([part], now) as claimed:
                connection, unseen = claimed
                for each in unseen:
                    insert = f"insert into applied values ({next(PLACES)}, {each.offset})"
                    connection.exec_driver_sql(insert)
                then(connection)
            return [each.offset for each in unseen]
    raise AssertionError("the database stayed busy")


def applied(engine):
    with engine.connect() as connection:
        return connection.exec_driver_sql("select at from applied order by place").scalars().all()


def rows(engine, table):
    with engine.connect() as connection:
        return connection.scalar(sa.select(sa.func.count()).select_from(table))


@either_identity
def test_a_record_is_applied_once_however_batches_overlap(engine, identity):
    processed = ProcessedRecords(engine, **identity)
    for offsets in ([0, 1], [0], [1, 2, 5], [0, 1, 2, 5], [6]):
        apply(processed, records(*offsets))
    assert applied(engine) == [0, 1, 2, 5, 6]
    assert apply(processed, records(0), group="another") == [0]
    assert apply(processed, [record(0, topic="another")]) == [0]
    assert apply(processed, [record(0, partition=1)]) == [0]


@either_identity
def test_a_failure_undoes_the_writes_and_the_mark_together(engine, identity):
    processed = ProcessedRecords(engine, **identity)
    for offset in (0, 1):
        with pytest.raises(ZeroDivisionError):
            apply(processed, records(offset), then=lambda connection: 1 / 0)
        apply(processed, records(offset))
    assert applied(engine) == [0, 1]


@either_identity
def test_consumers_that_race_over_the_same_records_apply_each_once_in_order(engine, identity):
    together = threading.Barrier(3)

    def consume(size):
        together.wait()
        processed = ProcessedRecords(engine, **identity)
        together.wait(60)
        for first in range(0, 30, size):
            apply(processed, records(*range(first, first + size)))

    with ThreadPoolExecutor(3) as threads:
        list(threads.map(consume, [1, 2, 5]))
    assert applied(engine) == list(range(30))


def test_a_message_id_catches_what_was_sent_twice_and_a_position_does_not(engine):
    twice = [record(0, "a"), record(1, "a"), record(2, "A")]
    by_id = ProcessedRecords(engine, **BY_ID)
    assert apply(by_id, twice) == [0, 2]
    assert apply(by_id, [record(9, "a", partition=3)]) == []
    assert apply(ProcessedRecords(engine), twice) == [0, 1, 2]


def test_the_tables_stay_bounded(engine):
    by_position = ProcessedRecords(engine)
    by_id = ProcessedRecords(engine, **BY_ID, keep=timedelta(hours=1))
    for step in range(10):
        apply(by_position, records(step))
        apply(by_id, records(step), now=step * 25 * 60)
    assert (rows(engine, sql.POSITIONS), rows(engine, sql.MESSAGES)) == (1, 3)


def test_a_topic_made_again_is_not_mistaken_for_a_replay(engine):
    processed = ProcessedRecords(engine)
    out_of_order_clocks = [record(0, timestamp=5000), record(1, timestamp=10)]
    for each in out_of_order_clocks:
        apply(processed, [each])
    assert apply(processed, out_of_order_clocks) == []
    with pytest.raises(ProcessedRecordsError, match=r"forget\('billing', 'orders'\)"):
        apply(processed, [record(0, timestamp=9000)])
    processed.forget("billing", "orders")
    assert apply(processed, [record(0, timestamp=9000)]) == [0]


def test_a_topic_with_another_id_is_noticed_whatever_its_timestamps(engine):
    """A backfill into a topic that was made again, or a second cluster on the same database."""
    processed, old, new = ProcessedRecords(engine), uuid.uuid4(), uuid.uuid4()
    apply(processed, records(0))  # From a broker without topic ids, or before an upgrade.
    apply(processed, records(1, 2), topic_id=old)
    for other in (record(0, timestamp=1), record(9), record(0, partition=1)):
        with pytest.raises(ProcessedRecordsError, match=r"topic id.*forget"):
            apply(processed, [other], topic_id=new)
    assert apply(processed, records(2, 3), topic_id=old) == [3]
    processed.forget("billing", "orders")
    assert apply(processed, records(0), topic_id=new) == [0]


@either_identity
def test_names_that_differ_only_in_letter_case_are_kept_apart(engine, identity):
    processed = ProcessedRecords(engine, **identity)
    for group in ("billing", "Billing"):
        for topic in ("orders", "Orders"):
            assert apply(processed, [record(0, topic=topic)], group) == [0]


@either_identity
def test_an_older_mysql_table_that_ignores_letter_case_is_named_with_its_cure(mariadb, identity):
    engine = sa.create_engine(mariadb.new_database(), poolclass=sa.NullPool)
    with engine.begin() as connection:
        for statement in [*V1, "create table applied (place integer, at integer)"]:
            connection.exec_driver_sql(statement)
    processed = ProcessedRecords(engine, **identity)
    apply(processed, records(7), "shop")
    with pytest.raises(ProcessedRecordsError, match="ALTER TABLE") as refused:
        apply(processed, records(7), "Shop")
    with engine.begin() as connection:
        connection.exec_driver_sql(str(refused.value).partition("Run: ")[2])
    assert [apply(processed, records(7), group) for group in ("shop", "Shop")] == [[], [7]]


@either_identity
def test_members_that_first_mark_different_partitions_at_once_do_not_deadlock(engine, identity):
    processed, together = ProcessedRecords(engine, **identity), threading.Barrier(4)

    def mark_first_records(number):
        for topic in "abcdefghij":
            together.wait(60)
            batch = PartitionRecords(
                "billing", TopicPartition(topic, number), [record(0, partition=number)]
            )
            with processed.claim([batch]) as (_, unseen):
                assert unseen

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(mark_first_records, range(4)))


def test_starting_reads_no_whole_table(tmp_path):
    engine, plans = sa.create_engine(f"sqlite:///{tmp_path}/test.db"), []
    ProcessedRecords(engine, **BY_ID)

    @sa.event.listens_for(engine, "before_cursor_execute")
    def explain(connection, cursor, statement, parameters, context, many):
        if "WHERE" in statement:
            plans.extend(
                row[-1] for row in cursor.execute(f"explain query plan {statement}", parameters)
            )

    part = PartitionRecords("g", TopicPartition("t", 0), records(0))
    with ProcessedRecords(engine, **BY_ID).claim([part]):
        pass
    assert plans
    assert all(plan.startswith("SEARCH") for plan in plans), plans


@pytest.mark.parametrize("by_id", [False, True])
def test_the_last_release_and_this_one_take_turns_on_one_database(engine, database_url, by_id):
    def released(action):
        program = f"""
import sqlalchemy as sa, types
from assignors.sql import ProcessedRecords
by_id = (lambda record: record.value) if {by_id} else None
processed = ProcessedRecords(sa.create_engine({database_url!r}), message_id=by_id)
def record(n):
    fields = dict(topic="orders", partition=0, offset=n, timestamp=1000 + n, value=f"id-0-{{n}}")
    return types.SimpleNamespace(**fields)
def mark(*offsets):
    with processed.claim("billing", [record(n) for n in offsets]) as (_, unseen):
        print(*[each.offset for each in unseen])
{action}
"""
        printed = subprocess.check_output([sys.executable, "-c", program], cwd=released_source())
        return [int(offset) for offset in printed.split()]

    assert released("mark(0, 1)") == [0, 1]
    ours, topic_id = ProcessedRecords(engine, **BY_ID if by_id else {}), uuid.uuid4()
    assert apply(ours, records(1, 2), topic_id=topic_id) == [2]
    assert released("mark(2, 3); processed.forget('billing', 'orders')") == [3]
    assert apply(ours, records(0), topic_id=uuid.uuid4()) == [0]


def test_the_tables_of_release_0_1_are_read_and_still_written(engine):
    def layout(table):
        inspector = sa.inspect(engine)
        columns = [
            (c["name"], str(c["type"]).split()[0], c["nullable"])
            for c in inspector.get_columns(table)
        ]
        return columns, inspector.get_pk_constraint(table), inspector.get_indexes(table)

    with engine.begin() as connection:
        for statement in V1:
            connection.exec_driver_sql(statement)
    assert apply(ProcessedRecords(engine), records(1, 2, 3)) == [3]
    ids = [42, "42", b"42", "café", uuid.UUID("12345678-1234-5678-1234-567812345678"), 43]
    by_id = ProcessedRecords(engine, **BY_ID, keep=None)
    assert apply(by_id, [record(*entry) for entry in enumerate(ids)]) == [5]

    pinned = {table.name: layout(table.name) for table in (sql.POSITIONS, sql.MESSAGES)}
    sql.METADATA.drop_all(engine)
    sql.METADATA.create_all(engine)
    assert {table: layout(table) for table in pinned} == pinned


@pytest.mark.parametrize("end", [sa.Connection.commit, sa.Connection.rollback])
def test_a_handler_that_ends_the_transaction_is_told(engine, end):
    with pytest.raises(ProcessedRecordsError, match="neither commit nor roll back"):
        apply(ProcessedRecords(engine), records(0), then=end)


def test_an_error_that_the_handler_swallows_loses_no_record(engine):
    def swallow(connection):
        with suppress(sa.exc.DBAPIError):
            connection.exec_driver_sql("select * from missing")

    processed = ProcessedRecords(engine)
    try:
        apply(processed, records(0), then=swallow)
    except RecordFailedError:  # PostgreSQL has abandoned the transaction.
        apply(processed, records(0))
    assert applied(engine) == [0]


@either_identity
def test_an_engine_without_transactions_is_refused(engine, identity):
    with pytest.raises(ProcessedRecordsError, match="AUTOCOMMIT"):
        ProcessedRecords(engine.execution_options(isolation_level="AUTOCOMMIT"), **identity)


@pytest.mark.parametrize("found", [None, "", b"", True, 1.5, {"id": 1}])
def test_a_bad_message_id_names_its_record(found):
    processed = ProcessedRecords(sa.create_engine("sqlite://"), message_id=lambda record: found)
    with pytest.raises(RecordFailedError, match="offset 7 of partition 0 of topic orders"):
        apply(processed, records(7))


def test_bad_arguments():
    with pytest.raises(TypeError, match="create_engine") as raised:
        ProcessedRecords("postgresql://me:secret@db/shop")
    assert "secret" not in str(raised.value)
    for name, value in [("message_id", "id"), ("keep", 7), ("records_per_transaction", 0)]:
        with pytest.raises((TypeError, ValueError), match=name):
            ProcessedRecords(sa.create_engine("sqlite://"), **{name: value})
