"""`order_by: key`: several handlers share a partition, as far as its keys allow."""

import pytest

import simulator
from tests.engine import generated
from tests.engine.support import play
from tests.engine.test_counted import records, steady

BY_KEY = {"topics": {"t": 1}, "rate": 10, "concurrency": 8, "order_by": "key"}
CLIENTS = ["kafka-python", "group-consumer"]


def seconds_to_drain(result):
    """The member is assigned its partition after one second."""
    return records(result).delay_ms["max"] / 1_000 - 1


def burst(**producer):
    """4,000 records, which are all there before the member is."""
    return {"producers": {"p": {"topic": "t", "rate": 8_000, "until": "500ms", **producer}}}


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize(
    ("producer", "handlers"),
    [
        ({"keys": 1_000}, 8),
        ({"keys": 3}, 3),
        ({"keys": {"count": 1_000, "distribution": "hot", "share": 0.7}}, 1 / 0.7),
        ({"keys": 1}, 1),
        ({"keys": 1_000, "keyed": False}, 1),
    ],
)
def test_a_partition_has_as_many_handlers_as_its_keys_keep_busy(client, producer, handlers):
    result = play("a", top=burst(**producer), client=client, **BY_KEY)
    assert (result.ok, records(result).processed, records(result).reordered) == (True, 4_000, 0)
    assert seconds_to_drain(result) == pytest.approx(400 / handlers, rel=0.08)
    assert result.to_json()["guesses"] == []


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize("lag", [4_000, 4 * 10**9])
@pytest.mark.parametrize(("share", "handlers"), [(None, 8), (0.05, 8), (0.4, 2.5), (1, 1)])
def test_a_counted_backlog_goes_by_its_hot_key_share(client, lag, share, handlers):
    top = {} if share is None else steady(0, "1s", hot_key_share=share)
    result = play("a", top=top, lag={"t": lag}, client=client, **BY_KEY)
    assert records(result).processed == lag
    assert seconds_to_drain(result) == pytest.approx(lag / 10 / handlers, abs=0.3)
    assumed = [each for each in result.to_json()["guesses"] if "none of them hot" in each]
    assert len(assumed) == (share is None)


def test_handlers_that_a_hot_key_leaves_idle_work_on_other_partitions():
    top = steady(0, "1s", hot_key_share=[1, 0])
    settings = BY_KEY | {"topics": {"t": 2}, "lag": {"t": [10**6, 7 * 10**6]}}
    assert seconds_to_drain(play("a", top=top, **settings)) == pytest.approx(10**5, rel=0.001)


@pytest.mark.parametrize(
    ("traffic", "can_handle"),
    [
        (steady(70), None),
        (steady(90), "can handle 80"),
        (steady(30, hot_key_share=0.5), "can handle 20, since a hot key's"),
        ({"producers": {"p": {"topic": "t", "rate": 70, "keys": 1_000}}}, None),
        ({"producers": {"p": {"topic": "t", "rate": 70, "keys": 2}}}, "since a hot key's"),
    ],
)
def test_overload_is_found_where_the_lag_grows(traffic, can_handle):
    result = play("a", top=traffic | {"until": "3m"}, client="group-consumer", **BY_KEY)
    assert (records(result).peak_lag > 1_000) == bool(can_handle)
    assert [can_handle in each.message for each in result.hazards] == [True] * bool(can_handle)


@pytest.mark.parametrize("seed", range(12))
def test_every_rule_holds_through_faults(seed):
    scenario = generated.scenario(seed, records=True, topic_changes=False)
    scenario["groups"]["g"] |= {"order_by": "key", "concurrency": 4, "lag": {"y": 30_000}}
    result = simulator.run(scenario, optimum=False)
    assert result.ok, result.violations


@pytest.mark.parametrize(
    ("top", "problem"),
    [
        (steady(1, hot_key_share=20), "from 0 to 1"),
        (steady(1, hot_key_share="nan"), "from 0 to 1"),
        (steady(1, hot_key_share="20%"), "is not a share"),
        (steady(1, hot_key_share=[0, 1]), "one share for all of 't' or 4, not 2"),
        ({"producers": {"p": {"topic": "t", "hot_key_share": 0.2}}}, "distribution: hot"),
    ],
)
def test_unusable_shares_are_refused(top, problem):
    with pytest.raises(simulator.InputError, match=problem):
        play("a", top=top)
