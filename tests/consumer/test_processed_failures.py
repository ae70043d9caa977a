"""Transactions over several partitions, and whose fault it is when one fails."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
import sqlalchemy as sa
from kafka import TopicPartition
from sqlalchemy.ext.asyncio import create_async_engine

from assignors.delivery.errors import DatabaseBusyError, RecordFailedError
from assignors.delivery.records import PartitionRecords
from assignors.sql import ProcessedRecords, ProcessedRecordsError
from tests.consumer.test_processed import either_identity, record
from tests.support.broker import free_port

servers = pytest.mark.parametrize("database_url", ["postgres", "mariadb"], indirect=True)
mysql = pytest.mark.parametrize("database_url", ["mariadb"], indirect=True)


@pytest.fixture
def engine(database_url):
    waits = {"timeout": 60} if database_url.startswith("sqlite") else {}
    made = sa.create_engine(database_url, connect_args=waits)
    with made.begin() as connection:
        connection.exec_driver_sql("create table account (id integer primary key, n integer)")
        connection.exec_driver_sql("insert into account values (1, 0), (2, 0)")
    yield made
    made.dispose()


def part(number, *offsets, topic="orders"):
    found = [record(offset, partition=number, topic=topic) for offset in offsets]
    return PartitionRecords("billing", TopicPartition(topic, number), found)


def claim(processed, *parts, then=lambda connection: None):
    with processed.claim(parts or [part(0, 0)]) as (connection, unseen):
        then(connection)
    return [(each.partition, each.offset) for each in unseen]


def credit(connection, account):
    connection.exec_driver_sql(f"update account set n = n + 1 where id = {account}")


def balances(engine):
    with engine.connect() as connection:
        return connection.exec_driver_sql("select n from account order by id").scalars().all()


@either_identity
def test_several_partitions_are_marked_together_and_keep_their_order(engine, identity):
    processed = ProcessedRecords(engine, **identity)
    assert claim(processed, part(2, 0, 1), part(0, 5)) == [(2, 0), (2, 1), (0, 5)]
    parts = [part(2, 1, 2), part(1, 0, topic="other"), part(0, 5), part(2, 3)]
    with pytest.raises(ZeroDivisionError):
        claim(processed, *parts, then=lambda connection: 1 / 0)
    assert claim(processed, *parts) == [(2, 2), (1, 0), (2, 3)]
    assert claim(processed, *parts) == []
    assert claim(processed, part(7, *range(1500))) == [(7, n) for n in range(1500)]
    assert claim(processed, part(7, *range(1501))) == [(7, 1500)]


@either_identity
def test_two_members_with_the_same_partitions_in_opposite_order_do_not_deadlock(engine, identity):
    processed, together = ProcessedRecords(engine, **identity), threading.Barrier(2, timeout=60)

    def member(numbers):
        claimed = []
        for offset in range(8):
            together.wait()
            claimed += claim(processed, *[part(number, offset) for number in numbers])
        return claimed

    with ThreadPoolExecutor(2) as threads:
        one, other = threads.map(member, [range(6), range(5, -1, -1)])
    assert sorted(one + other) == [(number, n) for number in range(6) for n in range(8)]


def passes_on(connection, account):
    credit(connection, account)


def repeats(connection, account):
    try:
        credit(connection, account)
    except sa.exc.DBAPIError:
        credit(connection, account)


def swallows(connection, account):
    with suppress(sa.exc.DBAPIError):
        credit(connection, account)


def raises_its_own(connection, account):
    try:
        credit(connection, account)
    except sa.exc.DBAPIError:
        raise LookupError from None


every_reaction = pytest.mark.parametrize("react", [passes_on, repeats, swallows, raises_its_own])


@servers
@every_reaction
def test_a_deadlock_in_the_handler_is_no_fault_of_the_record(engine, react):
    processed, both_locked = ProcessedRecords(engine), threading.Barrier(2, timeout=60)
    claim(processed, part(1, 0), part(2, 0))

    def member(mine):
        def transfer(connection):
            if connection.dialect.name == "postgresql":
                connection.exec_driver_sql("set local deadlock_timeout = 50")
            credit(connection, mine)
            both_locked.wait()
            react(connection, 3 - mine)

        with suppress(DatabaseBusyError):
            return claim(processed, part(mine, 1), then=transfer)

    with ThreadPoolExecutor(2) as threads:
        outcomes = list(threads.map(member, [1, 2]))
    assert outcomes in ([[(1, 1)], None], [None, [(2, 1)]])
    assert balances(engine) == [1, 1]
    assert claim(processed, part(1, 1), part(2, 1)) == [(1 + outcomes.index(None), 1)]


def cut(engine, connection):
    ask, kill = {
        "postgresql": ("select pg_backend_pid()", "select pg_terminate_backend({}, 60000)"),
        "mysql": ("select connection_id()", "kill {}"),
    }[engine.dialect.name]
    with engine.connect() as other:
        other.exec_driver_sql(kill.format(connection.exec_driver_sql(ask).scalar()))


@servers
@pytest.mark.parametrize("react", [passes_on, repeats, swallows, raises_its_own, lambda *_: None])
def test_a_lost_connection_is_no_fault_of_the_record(engine, react):
    processed = ProcessedRecords(engine)
    with pytest.raises(DatabaseBusyError):
        claim(processed, then=lambda connection: (cut(engine, connection), react(connection, 1)))
    assert claim(processed) == [(0, 0)]


@servers
def test_a_database_that_has_gone_is_waited_for_but_a_wrong_address_is_an_error(engine):
    processed, closed = ProcessedRecords(engine), free_port()
    engine.dispose()
    sa.event.listen(engine, "do_connect", lambda _d, _r, _a, settings: settings.update(port=closed))
    with pytest.raises(DatabaseBusyError):
        claim(processed)
    with pytest.raises(sa.exc.OperationalError):
        ProcessedRecords(engine)


def test_a_full_pool_is_waited_for(tmp_path):
    limits = {"pool_size": 1, "max_overflow": 0, "pool_timeout": 0.01}
    engine = sa.create_engine(f"sqlite:///{tmp_path}/db", **limits)
    processed = ProcessedRecords(engine)
    with engine.connect(), pytest.raises(DatabaseBusyError):
        claim(processed)


def test_other_errors_of_the_handler_pass_unchanged(engine):
    def insert_again(connection):
        connection.exec_driver_sql("insert into account values (1, 0)")

    processed = ProcessedRecords(engine)
    with pytest.raises(sa.exc.IntegrityError):
        claim(processed, then=insert_again)
    assert claim(processed) == [(0, 0)]


@mysql
@pytest.mark.parametrize("statement", ["create table t (n int)", " TRUNCATE account"])
def test_a_statement_that_makes_mysql_commit_is_refused_before_it_does(engine, statement):
    processed = ProcessedRecords(engine)
    with pytest.raises(ProcessedRecordsError, match="MySQL commits before"):
        claim(processed, then=lambda connection: connection.exec_driver_sql(statement))
    harmless = "create temporary table t (n int)"
    assert claim(processed, then=lambda c: c.exec_driver_sql(harmless)) == [(0, 0)]


@mysql
@pytest.mark.parametrize("afterwards", [lambda: None, lambda: 1 / 0])
def test_a_commit_that_mysql_makes_unseen_is_noticed(engine, afterwards):
    def handle(connection):
        connection.exec_driver_sql("/* a comment */ create table t (n int)")
        afterwards()

    with pytest.raises(ProcessedRecordsError, match="neither commit nor roll back"):
        claim(ProcessedRecords(engine), then=handle)


def test_a_conflict_that_makes_sqlite_roll_back_is_noticed(tmp_path):
    def handle(connection):
        with suppress(sa.exc.IntegrityError):
            connection.exec_driver_sql("insert or rollback into t values (1), (1)")

    engine = sa.create_engine(f"sqlite:///{tmp_path}/db")
    with engine.begin() as connection:
        connection.exec_driver_sql("create table t (n integer primary key)")
    with pytest.raises(RecordFailedError) as raised:
        claim(ProcessedRecords(engine), then=handle)
    assert isinstance(raised.value.__cause__, sa.exc.IntegrityError)


@pytest.mark.parametrize("database_url", ["sqlite", "postgres"], indirect=True)
def test_a_deferred_constraint_is_the_fault_of_the_record(engine):
    if engine.dialect.name == "sqlite":
        engine.dispose()
        sa.event.listen(engine, "connect", lambda raw, _: raw.execute("pragma foreign_keys = on"))
    with engine.begin() as connection:
        connection.exec_driver_sql(
            "create table card (owner integer references account deferrable initially deferred)"
        )
    processed = ProcessedRecords(engine)
    with pytest.raises(RecordFailedError) as raised:
        claim(processed, then=lambda c: c.exec_driver_sql("insert into card values (9)"))
    assert isinstance(raised.value.__cause__, sa.exc.IntegrityError)
    assert claim(processed) == [(0, 0)]


def test_an_error_of_message_id_is_the_cause_and_names_its_record():
    processed = ProcessedRecords(sa.create_engine("sqlite://"), message_id=lambda r: 9 // r.offset)
    with pytest.raises(RecordFailedError) as raised:
        claim(processed, part(0, 1), part(3, 0))
    assert isinstance(raised.value.__cause__, ZeroDivisionError)
    assert raised.value.__cause__.record_position == ("orders", 3, 0)


@pytest.mark.parametrize("database_url", ["postgres"], indirect=True)
def test_an_async_engine_tells_the_same_faults_apart(engine):
    async def play():
        processed = ProcessedRecords(awaited := create_async_engine(engine.url))
        for statement, expected in [
            ("select pg_terminate_backend(pg_backend_pid())", DatabaseBusyError),
            ("select 1 / 0", sa.exc.DataError),
        ]:
            with pytest.raises(expected):
                async with processed.claim_async([part(0, 0)]) as (connection, _):
                    await connection.exec_driver_sql(statement)
        async with processed.claim_async([part(0, 0), part(1, 0)]) as (_, unseen):
            assert len(unseen) == 2
        await awaited.dispose()

    asyncio.run(play())
