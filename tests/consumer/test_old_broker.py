"""A few of the other tests again, on Kafka 3.6. `make brokers` runs all of them on each release."""

# ruff: noqa: F401
import pytest

from tests.consumer.test_concurrency import (
    start,
    test_a_key_stuck_in_retries_holds_up_only_itself_and_a_hand_over_repeats_nothing,
)
from tests.consumer.test_guarantees import (
    test_commits_pass_the_markers_of_transactions,
    test_members_come_and_go_under_a_backlog_without_a_duplicate,
    test_run_handles_everything_in_order_and_commits,
)
from tests.consumer.test_membership import test_a_fenced_static_member_stops_with_an_error
from tests.consumer.test_own_transactions import test_a_poll_loop_may_commit_in_transactions
from tests.consumer.test_topics import (
    test_a_position_that_retention_has_overtaken,
    test_a_topic_that_is_made_again_under_an_idle_consumer,
    test_latest_skips_history_but_nothing_in_a_new_partition,
)


@pytest.fixture
def broker(old_broker):
    return old_broker
