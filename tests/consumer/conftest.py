import pytest
import sqlalchemy as sa

from assignors.sql import ProcessedRecords
from tests.consumer.support import CLIENTS, Rig
from tests.support.mariadb import start_mariadb


@pytest.fixture
def outlived_by_proxy(request):
    """So that consumers still have their network when they are closed."""
    if "proxy" in request.fixturenames:
        request.getfixturevalue("proxy")


@pytest.fixture
def rig(broker, outlived_by_proxy):
    with Rig(broker) as made:
        yield made


@pytest.fixture(params=CLIENTS)
def group(broker, request, outlived_by_proxy):
    """A `Rig` for each client in turn."""
    with Rig(broker, client=request.param) as made:
        yield made


@pytest.fixture
def how(delivery, tmp_path):
    """The arguments of `run` for a test's `delivery`."""
    if delivery != "effectively-once":
        return {"delivery": delivery}
    engine = sa.create_engine(f"sqlite:///{tmp_path}/test.db")
    return {"delivery": delivery, "processed": ProcessedRecords(engine)}


@pytest.fixture(scope="session")
def mariadb():
    with start_mariadb() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgres", "mariadb"])
def database_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/test.db"
    return request.getfixturevalue(request.param).new_database()
