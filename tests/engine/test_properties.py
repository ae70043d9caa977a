"""What holds under any faults. `HISTORIES=20000 pytest tests/engine/test_properties.py` digs on."""

import os
from collections import Counter

import pytest

import simulator
from simulator.analysis.settling import marked
from simulator.trace import GroupConverted, GroupLoaded, Settled
from tests.engine import generated
from tests.engine.support import Dealer, HastyDealer, broken, events, hazards

HISTORIES = int(os.environ.get("HISTORIES", "200"))
pytestmark = pytest.mark.timeout(max(HISTORIES, 300))


either_protocol = pytest.mark.parametrize(
    "protocols", [("classic",), ("consumer",), ("classic", "consumer")], ids="-and-".join
)


def runs(assignor=None, **kind):
    for seed in range(HISTORIES // (2 if "consumer" in kind.get("protocols", ()) else 1)):
        scenario = generated.scenario(seed, **kind)
        yield scenario, simulator.run(scenario, assignor, optimum=False)


@pytest.mark.parametrize("assignor", [None, Dealer, "kafka-python:range"])
def test_a_correct_assignor_is_never_blamed_and_its_group_settles(assignor):
    for scenario, result in runs(assignor):
        assert result.ok, (scenario, result.violations)
        if result.groups["g"].final:
            end_ms = result.trace.end_ms
            assert marked(result.trace.events, end_ms)[-1] == Settled(end_ms, "g", True), scenario
        times = [event.at_ms for event in result.trace.events]
        assert times == sorted(times)


@pytest.mark.parametrize("protocols", [("consumer",), ("classic", "consumer")], ids="-and-".join)
def test_the_consumer_protocol_and_a_migration_break_no_rule(protocols):
    for scenario, result in runs(protocols=protocols):
        assert result.ok, (scenario, result.violations)
        # Kafka lets a group stop short if it may not turn classic, or forgets a rebalance then.
        may_stop = (
            scenario["cluster"]["migration_policy"] == "upgrade"
            or "unread" in hazards(result)
            or (events(result, GroupConverted, protocol="classic") and events(result, GroupLoaded))
        )
        if result.groups["g"].final and not (may_stop and "classic" in protocols):
            end_ms = result.trace.end_ms
            assert marked(result.trace.events, end_ms)[-1] == Settled(end_ms, "g", True), scenario


def test_the_same_histories_do_catch_a_broken_one():
    caught = sum("handover" in broken(result) for _, result in runs(HastyDealer))
    assert caught > HISTORIES / 4


@either_protocol
@pytest.mark.parametrize("broker_faults", [False, True])
def test_records_are_conserved_and_each_mode_keeps_its_promise(broker_faults, protocols):
    harmed = Counter()
    kind = {"broker_faults": broker_faults, "topic_changes": False, "protocols": protocols}
    for scenario, result in runs(records=True, **kind):
        assert result.ok, (scenario, result.violations)
        sent, handled = result.trace.sent, result.trace.handled["g"]
        records, mode = result.groups["g"].records, scenario["groups"]["g"]["delivery"]
        producer = result.scenario.producers["p"].settings

        # Counted here from the raw columns, apart from the rules' own bookkeeping.
        times_handled = Counter(handled.record)
        waiting = {
            record
            for topic, logs in result.trace.logs.items()
            for number, log in enumerate(logs)
            for record in log[handled.committed.get((topic, number), 0) :]
        }
        owed = set(range(len(sent.key))) - set(sent.failed) - set(times_handled)
        assert records.processed == len(times_handled)
        assert records.duplicated == times_handled.total() - len(times_handled)
        if records.lost or records.unread or records.processed:
            assert (records.unread, records.lost) == (len(owed & waiting), len(owed - waiting))

        durable = producer.acks == "all" and not scenario["topics"]["x"]["unclean_election"]
        if mode != "at-most-once" and durable:
            assert not records.lost, scenario
        if mode != "at-least-once" and (producer.idempotent or producer.acks != "all"):
            assert not records.duplicated, scenario
        if mode != "at-most-once" and producer.idempotent:
            assert not records.reordered, scenario
        harmed.update(lost=records.lost, duplicated=records.duplicated)
    assert harmed["lost"]
    assert harmed["duplicated"]


@either_protocol
def test_topics_that_come_grow_and_go_break_at_most_the_order(protocols):
    for scenario, result in runs(records=True, broker_faults=True, protocols=protocols):
        assert broken(result) <= {"order"}, (scenario, result.violations)
