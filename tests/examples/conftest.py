import pytest

from tests.consumer.support import Rig


@pytest.fixture
def rig(broker):
    with Rig(broker) as made:
        yield made
