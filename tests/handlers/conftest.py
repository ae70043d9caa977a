import pytest

from tests.consumer.conftest import group, outlived_by_proxy, rig  # noqa: F401
from tests.handlers.shop import Shop


@pytest.fixture(params=["threads", "tasks"])
def shop(request, tmp_path):
    with Shop(request.param, tmp_path) as made:
        yield made
