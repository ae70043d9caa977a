"""The age of unread records, the time to catch up, and the warning about retention."""

import json
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kafka import TopicPartition

from simulator.audit import audit
from simulator.importers import read_live, read_pastes
from simulator.importers.ages import add_ages
from simulator.importers.snapshot import Retention, Sample, SeenGroup, Snapshot
from tests.real_groups.by_hand import commit, write_aged
from tests.real_groups.support import invoke, table

NOW_S, HOUR = 1_800_000_000, 3_600
AGES = st.lists(st.integers(2, 10**8) | st.integers(2, 100), max_size=8)


@settings(max_examples=60)
@given(st.lists(AGES, min_size=1, max_size=5), st.integers(10, 10**8), st.data())
def test_the_search_finds_what_reading_the_records_would(ages, retention_s, data):
    logs = [sorted(each, reverse=True) for each in ages]

    def offsets(questions):
        def first_since(log, moment_ms):
            newer = (n for n, age in enumerate(log) if 1_000 * (NOW_S - age) >= moment_ms)
            return next(newer, -1)

        return {(p, moment): first_since(logs[p.partition], moment) for p, moment in questions}

    groups = {}
    for name in "ab":
        commits = {n: data.draw(st.integers(0, len(log))) for n, log in enumerate(logs)}
        sample = Sample({"t": commits}, {"t": dict(enumerate(map(len, logs)))})
        groups[name] = SeenGroup(name, "empty", {}, ["t"], sample.lag(), latest=sample)
    cluster = SimpleNamespace(
        admin=SimpleNamespace(offsets=offsets),
        retention=lambda topics: {"t": Retention(1_000 * retention_s, False)},
    )
    with pytest.MonkeyPatch.context() as patched:
        patched.setattr("simulator.importers.ages.time", SimpleNamespace(time=lambda: NOW_S))
        add_ages(Snapshot(groups, {}), cluster)

    for group in groups.values():
        unread = {n: logs[n][at:] for n, at in group.latest.committed["t"].items()}
        unread = {n: each for n, each in unread.items() if len(each) > 1}
        oldest = max((each[0] for each in unread.values()), default=0)
        assert (group.oldest.age_s if group.oldest else 0) == pytest.approx(oldest, rel=0.051)
        near = {n: sum(5 * age > 4 * retention_s for age in each) for n, each in unread.items()}
        assert group.expiring.get("t", {}) == {n: count for n, count in near.items() if count}


@pytest.mark.parametrize("fixture", ["broker", "old_broker"])
@pytest.mark.java
def test_a_real_broker_tells_the_age_and_what_retention_will_take(fixture, request):
    broker = request.getfixturevalue(fixture)
    topic = broker.create_topic(3, configs={"retention.ms": str(10 * HOUR * 1_000)})
    hours = [[9.5, 9, 8.5, 1], [2, 1, 0.5, 0.2, 0.1, 0.1], [9.9]]
    write_aged(broker, topic, [[HOUR * each for each in ages] for ages in hours])
    late, prompt = f"{topic}-late", f"{topic}-prompt"
    commit(broker, late, topic, [1, 0, 0])
    commit(broker, prompt, topic, [4, 2, 1])

    groups = audit(read_live(broker.bootstrap, [late, prompt], timeout=120, sample=0)).groups
    assert groups[late].oldest == (topic, 0, pytest.approx(9 * HOUR, rel=0.06))
    assert groups[prompt].oldest == (topic, 1, pytest.approx(0.5 * HOUR, rel=0.1))
    assert [(f.rule, f.records) for f in groups[late].hazards] == [("retention", 2)]
    assert groups[late].hazards[0].partitions == (TopicPartition(topic, 0),)
    assert not groups[prompt].hazards
    options = "--bootstrap-server", broker.bootstrap, "--timeout=2m", "--group", late
    for command in ["audit", "--sample=0s"], ["watch", "--for=100ms"]:
        said = " ".join(invoke(*command, *options).stdout.split())
        assert "The oldest unread record is about " in said
        assert "within 2h, by their timestamps and the topic's retention.ms of 10h" in said
    assert f"{topic}: [3, 6, 1]" in invoke("import", "--sample=0s", *options).stdout


def rpk_sample(committed, end, start=0):
    header = "TOPIC PARTITION CURRENT-OFFSET LOG-START-OFFSET LOG-END-OFFSET LAG MEMBER-ID HOST"
    row = ["t", 0, committed, start, end, end - committed, "a", "h"]
    return "GROUP g\nSTATE Stable" + table(header.split(), [row])


@pytest.mark.parametrize(
    ("handled", "catching_up", "seconds", "said"),
    [
        (300, True, 240, "it catches up in about 4m."),
        (50, False, None, "the group will not catch up."),
    ],
)
def test_two_samples_give_the_age_and_the_time_to_catch_up(handled, catching_up, seconds, said):
    text = rpk_sample(0, 50_000) + rpk_sample(10 * handled, 51_000)
    group = json.loads(invoke("audit", "--json", "--sample=10s", stdin=text).stdout)["groups"]["g"]
    assert (group["catching_up"], group["catch_up_s"]) == (catching_up, seconds)
    assert group["oldest_unread"]["age_s"] == (51_000 - 10 * handled) / 100
    assert said in invoke("audit", "--sample=10s", stdin=text).stdout


def test_there_is_no_time_to_catch_up_while_a_partition_has_no_commit():
    no_commit = "t 1 - 0 90000 90000 a h\n"
    text = rpk_sample(0, 50_000) + no_commit + rpk_sample(3_000, 51_000) + no_commit
    group = audit(read_pastes(text, sample=10)).groups["g"]
    assert (group.uncommitted, group.catch_up_s) == (90_000, None)


def test_a_group_that_keeps_up_has_nothing_to_catch_up():
    text = rpk_sample(600, 1_000) + rpk_sample(1_550, 2_000)
    assert audit(read_pastes(text, sample=10)).groups["g"].catch_up_s is None


@pytest.mark.parametrize(
    ("start", "committed", "warned"),
    [(50_000, 51_000, True), (50_000, 70_000, False), (0, 1_000, False), (50_000, 50_000, False)],
)
def test_without_configs_a_commit_near_a_moving_start_is_a_warning(start, committed, warned):
    hazards = audit(read_pastes(rpk_sample(committed, 100_000, start))).hazards
    assert ["estimate" in f.message for f in hazards if f.rule == "retention"] == [True] * warned
