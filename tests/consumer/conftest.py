import pytest

from tests.consumer.support import Rig


@pytest.fixture
def rig(broker):
    with Rig(broker) as made:
        yield made


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/test.db"
    return request.getfixturevalue("postgres").new_database()
