"""Planted problems, from what real brokers and clients logged of them."""

import re

import pytest

import simulator
from simulator.diagnosis.replay import replay
from simulator.scenario import dump_scenario, parse_scenario
from tests.explain.support import RECORDINGS, explained, found, members_only, recorded

PLANTED = {
    "calm": [],
    "deploy": [],
    "slow_batch": [("poll-timeout", "slow")],
    "kill": [("crash", "b")],
    "freeze": [("timeout", "b")],
    "restarts": [("restart-loop", "b")],
    "hold_up": [("slow-rebalance", "b")],
    "resubscribe": [("resubscribing", "b")],
    # No log tells of these two.
    "hang": [],
    "overload": [],
}


def by_coordinator(recording, story):
    """What the coordinator's log alone can tell. `ID` stands for a bare member id."""
    version, client = recording.split("-", 1)
    # GroupConsumer's run() ends at a slow batch, and it never keeps the others from their work.
    if (client, story) in [("group-consumer-kip-848", "slow_batch"), ("group-consumer", "hold_up")]:
        return []
    if "kip-848" in client:
        return {
            "slow_batch": [("poll-timeout", "ID")],
            "kill": [("timeout", "ID")],
            "freeze": [("timeout", "ID")],
            "restarts": [("churn", "ID")],
            "resubscribe": [("rejoin-loop",)],
        }.get(story, [])
    if story == "hold_up":
        return [("slow-rebalance",)]
    if version == "2.8" or not client.startswith(("java", "group-consumer")):  # No reasons.
        return {"slow_batch": [], "resubscribe": [("rejoin-loop", "b")]}.get(story, PLANTED[story])
    return PLANTED[story]


def plainly(findings):
    def name(member):
        return "ID" if len(member) == 22 else re.sub(r"-[0-9a-f]{8}$", "", member)

    return [(rule, *dict.fromkeys(map(name, members))) for rule, *members in findings]


@pytest.mark.parametrize("recording", RECORDINGS)
def test_the_coordinator_s_log_alone(recording, tmp_path):
    stories = recorded(recording)
    told = {
        story: plainly(found(explained(tmp_path, {"server.log": stories[story]["server.log"]})))
        for story in PLANTED
    }
    assert told == {story: by_coordinator(recording, story) for story in PLANTED}


@pytest.mark.parametrize("choose", [members_only, dict], ids=["members", "all"])
@pytest.mark.parametrize("recording", RECORDINGS)
def test_the_members_logs_name_the_member_and_the_cause(recording, choose, tmp_path):
    stories = recorded(recording)
    told = {story: explained(tmp_path, choose(stories[story])) for story in PLANTED}
    assert {story: found(each) for story, each in told.items()} == PLANTED
    for story, diagnosis in told.items():
        for finding in diagnosis.findings:
            logged = "".join(stories[story].values())
            assert finding.lines and all(each.line in logged for each in finding.lines)
    assert [told[story].findings[0].stated for story in ("slow_batch", "kill")] == [True, False]
    assert (told["restarts"].status, told["freeze"].status) == ("broken", "warning")


@pytest.mark.parametrize("recording", RECORDINGS)
def test_static_members(recording, tmp_path):
    expected = {"static_restarts": "restart-loop", "same_instance_id": "fenced"}
    if "group-consumer" in recording:
        del expected["same_instance_id"]  # test_our_consumer.py has this one.
    for story, logs in recorded(recording).items():
        for chosen in (logs, members_only(logs)) if story in expected else ():
            ((rule, member),) = found(explained(tmp_path, chosen))
            assert rule == expected[story] and member in ("pod-c", "c", "d")


@pytest.mark.parametrize("recording", [each for each in RECORDINGS if "librdkafka" in each])
def test_librdkafka_s_warnings_give_the_coordinator_s_log_its_missing_reason(recording, tmp_path):
    logs = {
        name: "".join(line for line in text.splitlines(True) if " DEBUG " not in line)
        for name, text in recorded(recording)["slow_batch"].items()
    }
    alone, together = explained(tmp_path, members_only(logs)), explained(tmp_path, logs)
    assert found(alone) == found(together) == [("poll-timeout", "slow")]
    assert alone.group == "(unnamed)" and any("debug=cgrp" in note for note in alone.notes)
    assert len(together.findings[0].lines) == 2


@pytest.mark.parametrize("choose", [members_only, dict], ids=["members", "all"])
@pytest.mark.parametrize("story", ["slow_batch", "kill", "restarts", "hold_up", "deploy"])
def test_members_with_the_default_client_id_are_named_after_their_logs(story, choose, tmp_path):
    own_id = re.compile(r"\b(?:[a-d]|slow)(?=#consumer|-[0-9a-f]{8}-)")
    logs = choose(recorded("4.4-librdkafka")[story])
    alike = {name: own_id.sub("rdkafka", text) for name, text in logs.items()}
    assert found(explained(tmp_path, alike)) == PLANTED[story]


def test_a_member_s_own_log_shows_that_it_holds_the_group_up(tmp_path):
    log = recorded("4.4-java")["hold_up"]["b.log"]
    until_it_wakes = log[: log.rindex("group is already rebalancing")].rpartition("\n")[0]
    done, stuck = (explained(tmp_path, {"b.log": text}) for text in (log, until_it_wakes))
    assert found(done) == found(stuck) == [("slow-rebalance", "b")]
    assert (done.status, stuck.status) == ("warning", "broken")


@pytest.mark.parametrize("recording", ["3.6-java", "4.4-librdkafka-kip-848"])
@pytest.mark.parametrize("files", ["server", "all"])
def test_each_story_has_a_page_and_a_scenario_with_as_many_members(recording, files, tmp_path):
    for story, logs in recorded(recording).items():
        chosen = logs if files == "all" else {"server.log": logs["server.log"]}
        diagnosis = explained(tmp_path, chosen)
        assert diagnosis.group in simulator.to_html(diagnosis)
        scenario = parse_scenario(dump_scenario(replay(diagnosis)[0]))
        (metrics,) = simulator.run(scenario).groups.values()
        staying = [each for each in diagnosis.history.memberships if not each.removal]
        assert len(metrics.final) == len(staying), story
