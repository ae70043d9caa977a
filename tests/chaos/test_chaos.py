import threading

import pytest
from confluent_kafka import Producer

from tests.chaos import director
from tests.chaos.director import GRACEFUL, Storm, our_modes
from tests.chaos.evidence import Topic, judge
from tests.support.broker import unique

pytestmark = pytest.mark.timeout(600)


def removals_in(storm, broker, modes, folder):
    """CI plays one fault of each kind on some of the modes. `make chaos` plays 200 on all."""
    modes = director.under_each_protocol(modes) if broker.is_at_least("4.0") else modes
    *_, outcomes = director.run_chaos(broker, modes, folder, storm)
    broken = {m.name: director.broken_promises(m, outcomes[m.name], storm.kinds) for m in modes}
    assert not any(broken.values()), broken
    return sum(outcome.removals for outcome in outcomes.values())


def test_graceful_changes_lose_and_repeat_nothing(broker, postgres, tmp_path):
    modes = our_modes(tmp_path, postgres)[::2]
    assert removals_in(Storm(GRACEFUL, gap=1.2), broker, modes, tmp_path) == 0


@pytest.mark.java
def test_every_guarantee_holds_when_members_and_brokers_fail(postgres, tmp_path):
    storm = director.TRANSACTIONS._replace(gap=1.2)
    with storm.cluster() as cluster:
        modes = our_modes(tmp_path, postgres)[1::2] + director.exactly_once_modes(cluster)[1:2]
        assert removals_in(storm, cluster, modes, tmp_path) > 0


def test_the_judge_counts_each_kind_of_harm():
    log = [(7, 0), (7, 1), (7, 2)]
    assert judge([(7, 0), (7, 1), (8, 2)], [(7, 0), (8, 2), (7, 1)]) == (0, 0, 0)
    assert judge(log, [(7, 0), (7, 2)]) == (1, 0, 0)
    assert judge(log, [(7, 0), (7, 1), (7, 0), (7, 2)]) == (0, 1, 0)
    assert judge(log, [(7, 2), (7, 0), (7, 1)]) == (0, 0, 2)


def test_the_judge_asks_only_for_what_the_brokers_still_hold():
    log = [(7, 0), (7, 3)]
    assert judge(log, [(7, 0), (7, 1), (7, 3)]) == (0, 0, 0)
    assert judge(log, [(7, 0), (7, 1), (7, 2)]) == (1, 0, 0)


@pytest.mark.java
def test_the_judge_reads_past_a_transaction_that_was_left_open(broker):
    topic = broker.create_topic(1)

    def transaction(value):
        config = {"bootstrap.servers": broker.bootstrap, "transactional.id": unique("judged")}
        producer = Producer(config)
        producer.init_transactions(60)
        producer.begin_transaction()
        producer.produce(topic, value)
        assert producer.flush(60) == 0
        return producer

    left_open = transaction(b'{"id": 7, "number": 0}')
    transaction(b'{"id": 7, "number": 1}').commit_transaction(60)
    timing_out = threading.Timer(3, left_open.abort_transaction, [60])
    timing_out.start()
    assert Topic(broker.bootstrap, topic).entries() == [(7, 1)]
    timing_out.join()
