"""Every rule about ownership is tripped by a broken assignor, and says what happened."""

import signal
import sys
import time

import pytest
from kafka.protocol.consumer.metadata import ConsumerProtocolSubscription

import simulator
from simulator.analysis.rules import ownership
from simulator.trace import AssignorFailed, Held
from tests.engine.support import Dealer, HastyDealer, broken, events, hazards, play, written

JOIN = [{"at": "10s", "join": "b"}]


def dealing(change):
    """A dealer that passes its plan, as a list of shares, through `change`."""

    class Crooked(Dealer):
        def deal(self, cluster, members):
            plan = dict(sorted(super().deal(cluster, members).items()))
            change(list(plan.values()))
            return plan

    return Crooked


def test_single_owner_in_a_plan():
    result = play("ab", using=dealing(lambda shares: shares[1]["t"].append(0)))
    [found] = result.violations
    assert (found.rule, found.at_ms, found.generation) == ("single-owner", 2_000, 1)
    assert (found.partitions, found.members) == ((("t", 0),), ("a", "b"))


def test_single_owner_at_an_instant():
    def held(at_ms, member, *numbers):
        return Held(at_ms, "g", member, member, 1, frozenset(("t", n) for n in numbers), "assigned")

    assert not list(ownership.check([held(1, "a", 0, 1), held(2, "a", 1), held(2, "b", 0)]))
    [found] = ownership.check([held(1, "a", 0, 1), held(2, "b", 0), held(2, "a", 1)])
    assert (found.rule, found.message) == ("single-owner", "a and b hold t[0] at the same time")


@pytest.mark.parametrize("client", ["kafka-python", "incremental"])
def test_handover(client):
    found = play("a", JOIN, using=HastyDealer, client=client).violations[0]
    assert (found.rule, found.generation, found.members) == ("handover", 2, ("a", "b"))
    assert "gives t[1,3] to b before a can revoke it" in found.message


def test_coverage_is_judged_whenever_the_group_settles():
    forgets_when_alone = dealing(lambda shares: len(shares) == 1 and shares[0]["t"].pop())
    [found] = play("a", JOIN, using=forgets_when_alone).violations
    assert (found.rule, found.at_ms, found.partitions) == ("coverage", 1_000, (("t", 3),))


@pytest.mark.parametrize(
    ("extra", "why"),
    [
        ({"t": [0, 1, 2, 3, 4]}, "t[4], which does not exist"),
        ({"t": [-1, 0, 1, 2, 3]}, "t[-1], which does not exist"),
        ({"u": [0]}, "u[0], which it does not subscribe to"),
    ],
)
def test_subscribed(extra, why):
    crooked = dealing(lambda shares: shares[0].update(extra))
    found = play({"a": {"topics": "t"}}, topics={"t": 4, "u": 1}, using=crooked).violations[0]
    assert (found.rule, found.message) == ("subscribed", f"generation 1 gives a {why}")


class Rotating(HastyDealer):
    """Once a second member has joined, it takes something away in every round."""

    rounds = 0

    def deal(self, cluster, members):
        self.rounds += 1
        plan = super().deal(cluster, members)
        if len(members) > 1:
            plan = {member_id: {} for member_id in plan} | {min(plan): {"t": [self.rounds % 4]}}
        return plan


class Restless(Dealer):
    def attach(self, client):
        self.client = client

    def on_assignment(self, assignment, generation):
        self.client.request_rejoin()


class RestlessFollower(Restless):
    leads = False

    def deal(self, cluster, members):
        self.leads = True
        return super().deal(cluster, members)

    def on_assignment(self, assignment, generation):
        if not self.leads:
            self.client.request_rejoin()


@pytest.mark.parametrize("assignor", [Rotating, Restless, RestlessFollower])
def test_convergence(assignor):
    assert broken(play("a", JOIN, using=assignor)) == {"convergence"}


def test_many_rounds_that_events_cause_are_no_divergence():
    restarts = [{"at": f"{n}m", "restart": "a"} for n in range(1, 150)]
    assert play("ab", restarts).ok


def test_nor_are_those_that_many_slow_members_cause_long_after_the_last_event():
    slow = [{"at": f"{10 + 4 * n}s", "slow_poll": f"member-{n}", "for": "1h"} for n in range(105)]
    assert play(106, slow, max_poll_interval="10m").ok


def fail(*_):
    raise KeyError("oops")


def spin(*_):
    while True:
        try:  # noqa: SIM105
            time.sleep(60)
        except Exception:
            pass


CALLS = ["__init__", "supported_protocols", "attach", "metadata", "assign", "on_assignment"]


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize(
    ("body", "problem"),
    [
        (fail, "raised KeyError: 'oops'"),
        (lambda *_: sys.exit(3), "raised SystemExit: 3"),
        (spin, "did not return within 0.25s"),
    ],
)
def test_assignor_error_in_any_call(call, body, problem):
    result = simulator.run(written("a"), type("Bad", (Dealer,), {call: body}), time_limit=0.25)
    [found] = result.violations
    assert found.rule == "assignor-error"
    assert found.message.startswith(f"{call}() on a {problem} (test_rules.py:")
    assert events(result, AssignorFailed)[0].exception.__traceback__


@pytest.mark.parametrize(
    ("methods", "problem"),
    [
        ({"assign": lambda *_: {}}, "left out a-"),
        ({"assign": lambda _, c, members: {members[0].member_id: b""}}, "left out a-"),
        ({"assign": lambda *_: None}, "returned None"),
        ({"assign": lambda _, c, members: {members[0].member_id: [0]}}, "is neither bytes nor"),
        ({"assign": lambda _, c, members: {members[0].member_id: b"\0"}}, "raised"),
        ({"metadata": lambda *_: None}, "is neither bytes nor"),
        ({"metadata": lambda *_: b"\0\0\xff"}, "raised"),
        ({"name": None}, "must be a string"),
    ],
)
def test_assignor_error_for_an_unusable_result(methods, problem):
    [found] = play("a", using=type("Bad", (Dealer,), methods)).violations
    assert found.rule == "assignor-error"
    assert problem in found.message


def test_an_assignor_may_speak_in_bytes():
    class Encoding(Dealer):
        def metadata(self, topics):
            return ConsumerProtocolSubscription(0, list(topics), b"").encode()

        def assign(self, cluster, members):
            return {key: value.encode() for key, value in super().assign(cluster, members).items()}

    assert play("ab", using=Encoding).groups["g"].final == {"a": {"t": [0, 2]}, "b": {"t": [1, 3]}}


def test_a_failing_assignor_halts_only_its_own_group():
    class NotInPairs(Dealer):
        def deal(self, cluster, members):
            assert len(members) != 2
            return super().deal(cluster, members)

    scenario = written("ab", [{"at": "1m", "group": "h", "join": ["b", "c"]}])
    scenario["groups"]["h"] = {"members": ["a"]}
    result = simulator.run(scenario, NotInPairs)
    assert [found.group for found in result.violations] == ["g"]
    assert len(result.groups["h"].final) == 3


def test_the_watchdog_puts_another_timer_back():
    handler, (due, _) = signal.getsignal(signal.SIGALRM), signal.getitimer(signal.ITIMER_REAL)
    play("a")
    assert signal.getsignal(signal.SIGALRM) is handler
    assert signal.getitimer(signal.ITIMER_REAL)[0] == pytest.approx(due, abs=30)


def test_a_hazard_fails_a_run_only_if_it_is_forbidden():
    stall = [{"at": "10s", "stall": "a", "for": "2m"}]
    permitted = play("ab", stall)
    assert (permitted.ok, hazards(permitted)) == (True, {"overlap"})
    assert broken(play("ab", stall, top={"expect": {"forbid": "overlap"}})) == {"overlap"}


def test_no_assignor_is_blamed_for_a_gap_in_the_starting_assignment():
    result = play({"a": {"owns": {"t": "0-1"}}, "b": {"owns": {"t": 2}}})
    assert (broken(result), result.hazards[0].partitions) == (set(), (("t", 3),))
