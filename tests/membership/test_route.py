"""Finding the coordinator, in a cluster whose brokers disagree."""

import pytest
from kafka import errors

from assignors.network.messages import FindCoordinator, Heartbeat, Join
from tests.membership.support import BOOTSTRAP, COORDINATOR, Script

FORMER_COORDINATOR = ("former", 3)


@pytest.mark.parametrize("stale", [FORMER_COORDINATOR, errors.CoordinatorNotAvailableError()])
def test_a_broker_with_stale_metadata_is_not_asked_for_ever(stale):
    """One that has lost its controller still answers, with what it knew last."""
    script = Script()
    script.rebalance(0)
    script.answers[FindCoordinator] = lambda ask: stale if ask.to == BOOTSTRAP else COORDINATOR
    script.advance(1)
    script.answer(Heartbeat, errors.NotCoordinatorError())
    script.answers[Heartbeat] = lambda request: (
        None if request.to == COORDINATOR else errors.NotCoordinatorError()
    )
    script.advance(30)
    assert script.member.route.unreachable_since is None
    assert script.member.session_ends > script.now + 40 and script.count(Join) == 1
