"""Answers that a broker cannot be made to give."""

from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from kafka import errors

from simulator.importers.cluster import LiveCluster


@pytest.mark.parametrize("error", [errors.UnknownError, errors.NotLeaderForPartitionError])
def test_an_error_on_one_partition_is_not_taken_for_its_offset(error):
    answers = [
        SimpleNamespace(partition_index=0, error_code=0, offset=40),
        SimpleNamespace(partition_index=1, error_code=error.errno, offset=-1),
    ]
    rows = [{"partition_index": n, "leader_id": 1, "replica_nodes": [1]} for n in range(2)]
    admin = Mock()
    admin.describe_topics.return_value = [{"name": "t", "error_code": 0, "partitions": rows}]
    admin._manager.run.return_value = [
        SimpleNamespace(topics=[SimpleNamespace(name="t", partitions=answers)])
    ]
    cluster = LiveCluster(admin, retry_s=0)
    cluster.topics(["t"])
    with pytest.raises(error):
        cluster.ends()
