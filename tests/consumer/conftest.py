import pytest

from tests.consumer.support import Rig
from tests.support.postgres import start_postgres


@pytest.fixture
def rig(broker):
    with Rig(broker) as made:
        yield made


@pytest.fixture(scope="session")
def postgres():
    with start_postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/test.db"
    return request.getfixturevalue("postgres").new_database()
