"""The files of docs/guides/frameworks.md, each under its real server."""

import re
import signal
from contextlib import closing, suppress
from http.client import HTTPConnection
from pathlib import Path

import psycopg
import pytest
from sqlalchemy import make_url

from tests.examples.support import Program
from tests.support.broker import free_port

GUIDE = Path(__file__).parents[2] / "docs" / "guides" / "frameworks.md"
FILES = dict(re.findall(r"^```py\n# (\S+)\n(.*?)^```$", GUIDE.read_text(), re.M | re.S))
ORDER = b'{"id": 7, "amount": 20}'


@pytest.fixture
def write(rig, tmp_path):
    """Saves a file, by default the guide's, with the rig's broker, topic and group."""

    def write(name, text=None, edit=("", "")):
        text = text or FILES[name]
        assert edit[0] in text
        text = text.replace(*edit).replace("localhost:9092", rig.broker.bootstrap)
        text = text.replace('"orders"', repr(rig.topic))
        text = text.replace('group_id="shop"', f"group_id={rig.group!r}")
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    return write


@pytest.fixture
def start(rig, tmp_path):
    return lambda *arguments: Program(rig, tmp_path / "log", "-m", *arguments)


def answer(port, path):
    with suppress(ConnectionError), closing(HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", path)
        return connection.getresponse().status


def assert_has_committed_and_left(rig):
    assert sum(rig.committed().values()) == len(rig.sent)
    assert rig.describe()["members"] == []


def test_fastapi_serves_and_consumes_until_sigterm(rig, write, start):
    write("api.py")
    rig.send(value=ORDER)
    server = start("uvicorn", "api:app", "--port", port := free_port())
    server.wait_for("order 7", times=4)
    server.wait(lambda: answer(port, "/alive") == 200)
    assert server.terminate() == -signal.SIGTERM  # uvicorn raises it again.
    assert "Application shutdown complete" in server.output()
    assert_has_committed_and_left(rig)


def test_fastapi_shows_a_failure_in_its_log_and_its_probe(rig, write, start):
    write("api.py")
    server = start("uvicorn", "api:app", "--port", port := free_port())
    server.wait(lambda: answer(port, "/alive") == 200)
    rig.send(partitions=rig.partitions[:1], value=b"{not json")
    server.wait_for("JSONDecodeError: Expecting")
    assert f"has failed at offset 0 of partition 0 of topic {rig.topic}" in server.output()
    assert "CancelledError" not in server.output()
    assert answer(port, "/alive") == 503
    assert rig.describe()["members"] == []


def test_fastapi_does_not_start_with_a_refused_argument(write, start):
    write("api.py", edit=("concurrency=100", "concurrency=0"))
    server = start("uvicorn", "api:app", "--port", free_port())
    assert server.status() > 0
    assert "concurrency must be" in server.output()
    assert "Application startup failed" in server.output()


SETTINGS = """
INSTALLED_APPS = ["shop"]
DATABASES = {{"default": {{
    "ENGINE": "django.db.backends.postgresql", "CONN_MAX_AGE": 600, "CONN_HEALTH_CHECKS": True,
    "HOST": "{0.host}", "PORT": {0.port}, "USER": "{0.username}", "NAME": "{0.database}",
}}}}
"""
MODELS = """
from django.db import models

class Order(models.Model):
    id = models.IntegerField(primary_key=True)
    amount = models.IntegerField()
"""


def test_django_outlives_its_database_connections(rig, write, start, postgres):
    url = make_url(postgres.new_database()).set(drivername="postgresql")
    database = rig.enter_context(psycopg.connect(str(url), autocommit=True))
    database.execute("create table shop_order (id integer primary key, amount integer)")
    write("settings.py", SETTINGS.format(url))
    write("shop/models.py", MODELS)
    write("shop/management/commands/consume.py")
    command = start("django", "consume", "--settings", "settings")

    def save_orders(numbers):
        for number in numbers:
            value = b'{"id": %d, "amount": 20}' % number
            rig.send(partitions=[rig.partitions[number % 4]], value=value, key=b"%d" % number)
        count = "select count(*) from shop_order"
        command.wait(lambda: database.execute(count).fetchone() == (numbers.stop,))

    save_orders(range(20))
    ended = database.execute(
        "select pg_terminate_backend(pid) from pg_stat_activity"
        " where datname = current_database() and pid <> pg_backend_pid()"
        " and backend_type = 'client backend'"
    )
    assert 1 <= ended.rowcount <= 8
    save_orders(range(20, 40))
    assert command.terminate() == 143
    assert_has_committed_and_left(rig)


WSGI = """
def app(environ, start_response):
    start_response("200 OK", [])
    return []
"""


@pytest.fixture
def gunicorn(write, start):
    def gunicorn(*arguments):
        write("wsgi.py", WSGI)
        address = f"127.0.0.1:{free_port()}"
        return start("gunicorn", "--preload", "--no-control-socket", "-b", address, *arguments)

    return gunicorn


def test_each_gunicorn_worker_is_a_member_until_sigterm(rig, write, gunicorn):
    write("gunicorn.conf.py")
    server = gunicorn("--workers", 2, "wsgi:app")

    def both_workers_read():
        rig.send()
        return len(set(re.findall(r"worker (\d+) got", server.output()))) == 2

    server.wait(both_workers_read)
    server.wait_for(" got ", times=len(rig.sent))
    assert server.terminate() == 0
    assert "Traceback" not in server.output()
    assert_has_committed_and_left(rig)


def test_gunicorn_replaces_a_worker_whose_consumer_has_failed(rig, write, gunicorn):
    write("gunicorn.conf.py", edit=("record.value", "1 / 0"))
    server = gunicorn("wsgi:app")
    rig.send()
    server.wait_for("Booting worker", times=2)
    assert "ZeroDivisionError" in server.output()


def test_fastapi_needs_no_change_for_gunicorn(rig, write, gunicorn):
    write("api.py")
    rig.send(value=ORDER)
    server = gunicorn("--worker-class", "uvicorn.workers.UvicornWorker", "api:app")
    server.wait_for("order 7", times=4)
    assert server.terminate() == 0
    assert_has_committed_and_left(rig)


PRELOADED = """
from assignors import GroupConsumer

consumer = GroupConsumer("orders", bootstrap_servers="localhost:9092", group_id="shop")

def post_worker_init(worker):
    consumer.run(print)
"""


def test_a_consumer_from_before_the_fork_is_refused(write, gunicorn):
    write("gunicorn.conf.py", PRELOADED)
    server = gunicorn("wsgi:app")
    assert server.status() > 0
    assert "RuntimeError: this consumer was made before fork()" in server.output()
