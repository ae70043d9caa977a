"""Every layout of Kafka's tools, and everything that happens to output on its way to a file."""

import re
import textwrap

import pytest

from simulator.audit import audit
from simulator.errors import InputError
from simulator.importers import read_files, read_pastes
from tests.real_groups.support import (
    OWNS,
    SIZES,
    UUID,
    everything,
    member_id,
    members,
    offsets,
    owned,
    rpk,
    state,
    table,
    topics,
)

BUSY = {name: held for name, held in OWNS.items() if held}


def billing(text, **options):
    return read_pastes(text, **options).groups["billing"]


@pytest.mark.parametrize("without", [(), ("LEADER-EPOCH",), ("GROUP", "LEADER-EPOCH")])
def test_offsets_tables(without):
    snapshot = read_pastes(offsets(without=without), groups="billing")
    group = snapshot.groups["billing"]
    assert owned(group) == BUSY
    assert group.lag["orders"] == {p: p for p in range(11)}
    assert {name: topic.partitions for name, topic in snapshot.topics.items()} == SIZES
    assert any("highest partition" in note for note in snapshot.notes)
    assert any("idle members" in note for note in snapshot.notes)


@pytest.mark.parametrize("squeezed", [False, True])
@pytest.mark.parametrize("without", [(), ("GROUP",), ("GROUP-INSTANCE-ID",)])
@pytest.mark.parametrize("style", ["old", "4", "3.9", "plain"])
def test_members_tables(style, without, squeezed):
    text = members(style, without=without)
    if style in ("3.9", "plain"):
        text += offsets(without=without)
    if squeezed:
        text = re.sub(" +", " ", text).replace("), ", "),")
    group = billing(text, groups="billing")
    assert owned(group) == OWNS
    static = {name for name, member in group.members.items() if member.instance_id}
    assert static == (set() if "GROUP-INSTANCE-ID" in without else {"pod-0", "pod-1"})


@pytest.mark.parametrize(
    "summary",
    [
        "Topic:{}\tPartitionCount:{}\tReplicationFactor:2\tConfigs:",
        "Topic: {}\tPartitionCount: {}\tReplicationFactor: 2\tConfigs: k=v,k2=v2",
        "Topic: {}\tTopicId: AAAAAAAAAAAAAAAAAAAA-Q\tPartitionCount: {}\tReplicationFactor: 2\t"
        "Configs: \tMarkedForDeletion: true",
    ],
)
def test_topic_descriptions_give_true_counts(summary):
    described = topics({"orders": 14, "audit": 2, "other": 3}, summary)
    described = described.replace("\tElr:", "\tAdding Replicas: 7\tRemoving Replicas: 8\tElr:")
    snapshot = read_pastes({"group": offsets(), "topics": described.replace("r: 1", "r: none")})
    assert {name: t.partitions for name, t in snapshot.topics.items()} == {"audit": 2, "orders": 14}
    assert snapshot.topics["audit"].placement == [(0, 1), (1, 2)]
    assert snapshot.topics["audit"].replicas == 2


def test_filtered_topic_rows_give_no_count():
    snapshot = read_pastes(offsets() + "\tTopic: orders\tPartition: 3\tLeader: 1\tReplicas: 1,2\n")
    assert snapshot.topics["orders"].partitions == 11
    assert any("orders" in note and "highest" in note for note in snapshot.notes)


def each_line(change):
    return lambda text: "\n".join(map(change, text.split("\n")))


NOISE = """\
Defaulted container "kafka" out of: kafka, init
[2026-01-01 10:00:00,000] WARN [AdminClient clientId=1] Connection to node 1 failed (x.y.Z)
Note: This will not show information about old Zookeeper-based consumers.
"""
ODDITIES = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "bom": lambda text: "\ufeff" + text.lstrip(),
    "blank lines": lambda text: text.replace("\n", "\n \n"),
    "indented": lambda text: textwrap.indent(text, "    "),
    "commented": each_line(lambda line: f"# {line}"),
    "quoted": each_line(lambda line: f"> {line}"),
    "fenced": lambda text: f"```text\n{text}```\n",
    "title": lambda text: f"Группа billing, 障害 3 May 2026\n==========\n{text}",
    "prompt": lambda text: f"$ kafka-consumer-groups.sh --describe --group billing{text}me@box:~$ ",
    "noise": lambda text: NOISE + text.replace("\nbilling", f"\n{NOISE}billing"),
    "no trailing spaces": each_line(str.rstrip),
    "tabs lost": lambda text: text.replace("\t", " "),
    "tabs for spaces": lambda text: re.sub(" {2,}", "\t", text),
    "no-break spaces": lambda text: text.replace(" ", "\xa0"),
    "lower case": lambda text: re.sub(r"(?m)^GROUP.*", lambda m: m[0].lower(), text),
    "colour": lambda text: text.replace("billing", "\x1b[01;31m\x1b[Kbilling\x1b[m\x1b[K"),
    "twice": lambda text: text + text,
    "stuck prompt": lambda text: re.sub(
        r" *\n\nGROUP", "me@box:~$ tool --members\n\nGROUP", text, count=1
    ),
    "stuck topics": lambda _: members("old") + state() + offsets().rstrip() + topics(),
    "other order": lambda _: (
        topics() + state() + members("4") + offsets(dict(reversed(OWNS.items())))
    ),
}


@pytest.mark.parametrize("oddity", ODDITIES)
def test_oddities_change_nothing(oddity, tmp_path):
    file = tmp_path / "paste.txt"
    file.write_bytes(ODDITIES[oddity](everything()).encode())
    assert read_files([file]) == read_pastes(everything())


@pytest.mark.parametrize("name", ["my app", "计费", "</script><b>", "42"])
def test_odd_names_stay_whole(name):
    owns = {name: {"123": [0, 1]}, "pod-0": {"заказы": [0]}}
    text = offsets(owns, group=name) + members("old", owns, group=name)
    assert owned(read_pastes(text).groups[name]) == owns


def test_rows_without_commit_owner_or_partition():
    header = "TOPIC PARTITION CURRENT-OFFSET LOG-END-OFFSET LAG CONSUMER-ID HOST CLIENT-ID"
    rows = ["t 0 9 7 -2 a /h c", "t 1 - 7 - a /h c", "t 2 9 30 21 - - -", "- - - - - idle /h c"]
    text = "$ tool --group billing" + table(header.split(), [row.split() for row in rows])
    assert owned(billing(text)) == {"a": {"t": [0, 1]}, "idle": {}}
    assert billing(text).lag == {"t": {0: 0, 2: 21}}


def test_members_with_one_client_id_get_names_of_their_own():
    text = offsets({"a": {"t": [0]}, "b": {"t": [1]}}).replace("b-0a1b2c3d", "a-ffffffff")
    assert list(billing(text).members) == ["a-0a1b2c3d", "a-ffffffff"]


def test_several_groups_with_their_own_columns_and_notices():
    text = (
        "Warning: Consumer group 'ads' is rebalancing.\n"
        "Consumer group 'old' has no active members.\n"
        + offsets()
        + offsets({"x": {"clicks": [0]}}, "ads", without=())
        + offsets({"-": {"orders": [0]}}, "old")
    )
    states = {name: group.state for name, group in read_pastes(text).groups.items()}
    assert states == {"ads": "rebalancing", "billing": "stable", "old": "empty"}
    assert list(read_pastes(text, groups="ads").topics) == ["clicks"]


@pytest.mark.parametrize("blank", ["", "-"])
@pytest.mark.parametrize("squeezed", [False, True])
def test_a_state_table_without_a_strategy(blank, squeezed):
    text = offsets() + state("PreparingRebalance", blank)
    group = billing(re.sub(" +", " ", text) if squeezed else text)
    assert (group.state, group.strategy) == ("rebalancing", None)


def test_nameless_assignments_fit_the_one_described_topic():
    owns = {"a": {"t": [0, 2]}, "b": {"t": [1]}}
    assert owned(billing(members("3.9", owns) + topics({"t": 3}))) == owns


def test_a_wrong_partition_count_is_noted():
    snapshot = read_pastes(members("old").replace("orders(2,3,4,5)", "orders(2,3)"))
    assert snapshot.groups["billing"].members["pod-1"].owns == {"orders": [2, 3]}
    assert any("#PARTITIONS" in note and "pod-1" in note for note in snapshot.notes)


def test_subscriptions_are_inferred_and_said_to_be():
    def subscriptions(text, **options):
        snapshot = read_pastes(text, **options)
        assert any(note.startswith("inferred") for note in snapshot.notes)
        return {name: set(m.topics) for name, m in snapshot.groups["billing"].members.items()}

    text = offsets({"a": {"x": [0, 1], "z": [0]}, "b": {"y": [0, 1]}})
    assert subscriptions(text) == {"a": set("xyz"), "b": set("xyz")}
    assert subscriptions(text, subscriptions="owned") == {"a": set("xz"), "b": set("y")}
    assert subscriptions(text + state(strategy="range", size=2)) == {"a": set("xz"), "b": set("yz")}


SWAPPED = OWNS | {"pod-1": OWNS["web"], "web": OWNS["pod-1"]}
ROW = f"billing orders 3 40 43 3 {member_id('pod-1')}"
REFUSED = {
    "empty": ("", "found no output"),
    "no header": (offsets().split("\n", 2)[2], "header line"),
    "wrapped header": (offsets().replace("LAG ", "\nLAG "), "<text>:2: this header has no LAG"),
    "cut row": (offsets() + ROW[:30], "<text>:16: this row does not fit"),
    "cut at the owner": (offsets() + ROW[:-9], "<text>:16: this row does not fit"),
    "cut assignment": (members("old").replace("4,5)", "4"), "<text>:4: cannot read the assignment"),
    "no topic name": (offsets({"a": {"t   $": [0]}}), "<text>:3: 't   $' is no topic name"),
    "no topic name in a cell": (members("4", {"a": {"t$": [0]}}), "is no topic name"),
    "long name": (offsets({"a" * 1_000: {"t": [0]}}), "characters in a name"),
    "more columns than cells": (
        "GROUP CONSUMER-ID #PARTITIONS X Y ASSIGNMENT\ng /1 1 x",
        "does not fit",
    ),
    "columns reordered": ("GROUP #PARTITIONS CONSUMER-ID GROUP-INSTANCE-ID\ng 1", "tool's order"),
    "elided": (offsets() + "...\n", "rows were left out"),
    "only topics": (topics(), "found no consumer group"),
    "only state": (state(), "only the state"),
    "two moments": (offsets() + offsets(SWAPPED), "<text>:17: this table and an earlier one"),
    "two members tables": (members("old") + members("old", SWAPPED), "another assignment"),
    "tables disagree": (offsets() + members("4", SWAPPED), "different moments"),
    "nameless tables disagree": (offsets() + members("3.9", SWAPPED), "different moments"),
    "stranger": (offsets() + members("old", {"pod-0": OWNS["pod-0"]}), "is no member"),
    "topic too small": (offsets() + topics({"orders": 4}), "describe the topic again"),
    "topic changed": (topics({"orders": 4}) + topics(), "keep the newer"),
    "which group": (offsets() + members("old", without=["GROUP"]) + offsets(group="b"), "no GROUP"),
    "no such group": ("\nError: Consumer group 'g' does not exist.", "group 'g' does not exist"),
    "tool failed": (
        "Error: Executing consumer group command failed due to Timed out\n\tat a.B(B.java:1)",
        "the tool failed: 'Timed out'",
    ),
    "huge partition": (offsets({"a": {"t": [10**9]}}), "over the limit"),
    "huge assignment": (members("old", {"a": {"t": [10**9]}}), "over the limit"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_what_is_ambiguous_or_damaged_is_refused_with_its_cause(case):
    text, cause = REFUSED[case]
    with pytest.raises(InputError, match=re.escape(cause)):
        read_pastes(text)


def test_a_misspelt_group_gets_a_suggestion():
    with pytest.raises(InputError, match="did you mean 'billing'"):
        read_pastes(everything(), groups="biling")


@pytest.mark.parametrize(
    "prefix",
    [
        "2026-10-01T10:00:00.123456789Z ",
        "[2026-10-01T10:00:00.123+02:00] ",
        "kafka-1  | ",
        "\x1b[36mkafka-1  | \x1b[0m2026-10-01T10:00:00Z ",
        "[pod/kafka-0/kafka] ",
    ],
)
@pytest.mark.parametrize("text", [everything(), members("old"), offsets()])
def test_output_taken_from_a_log(prefix, text):
    assert read_pastes(textwrap.indent(text, prefix, lambda line: True)) == read_pastes(text)


def test_a_long_member_id_that_touches_its_host():
    for text in offsets(), members("old", without=["GROUP-INSTANCE-ID"]):
        assert billing(re.sub(" +/192", "/192", text)) == billing(text)


@pytest.mark.parametrize("oddity", [name for name in ODDITIES if "stuck" not in name][:-1])
@pytest.mark.parametrize("static", [False, True])
def test_rpk(oddity, static):
    owns = BUSY | {"-": {"old": [0]}}
    text = re.sub(r"(?m)^(?=TOPIC)", "\n", rpk(owns, static))
    group = billing(ODDITIES[oddity](text))
    assert (owned(group), group.strategy, group.state) == (BUSY, "range", "stable")
    assert group.lag == billing(offsets(owns)).lag
    assert group.members["pod-0"].instance_id == ("pod-0" if static else None)


def test_what_only_rpk_shows():
    header = "TOPIC PARTITION CURRENT-OFFSET LOG-START-OFFSET LOG-END-OFFSET LAG MEMBER-ID "
    rows = [
        "CLIENT-ID HOST ERROR",
        "t 0 - 10 40 30 a c 192.0.2.1",
        "t 1 5 20 40 35 a c 192.0.2.1",
        "t 2 5 -1 -1 -1 a c 192.0.2.1 LEADER_NOT_AVAILABLE: There is no leader.",
    ]
    snapshot = read_pastes("$ rpk group describe -c billing\n" + header + "\n".join(rows))
    findings = audit(snapshot).violations + audit(snapshot).hazards
    assert [(f.group, f.rule, f.records) for f in findings] == [
        ("billing", "no-leader", 0),
        ("billing", "uncommitted", 30),
        ("billing", "expired", 15),
    ]
    with pytest.raises(InputError, match="'g' does not exist"):
        read_pastes("GROUP g\nCOORDINATOR 0\nSTATE Dead\nBALANCER\nMEMBERS 0\n")


@pytest.mark.parametrize(
    ("text", "protocol", "assumed"),
    [
        (offsets(), "classic", False),
        (offsets().replace(member_id("web"), "yakpJxbDQMS7cmk9+SEzYQ"), "consumer", True),
        (offsets().replace(member_id("web"), "web"), "classic", True),
        (offsets().replace(UUID, "1") + state(strategy="uniform"), "consumer", False),
        (members("4").replace(UUID, "1"), "classic", False),
    ],
)
def test_the_protocol_is_read_or_said_to_be_assumed(text, protocol, assumed):
    snapshot = read_pastes(text)
    assert snapshot.groups["billing"].protocol == protocol
    assert any(f"assumed the {protocol} protocol" in note for note in snapshot.notes) == assumed


OTHER_INPUT = {
    "TOPIC PARTITION NEWEST_OFFSET OLDEST_OFFSET CONSUMER_OFFSET LEAD LAG\nt 0 9 0 4 4 5\n\n"
    "CLIENT_HOST CLIENT_ID TOPIC ASSIGNED_PARTITIONS\n/192.0.2.1 a t 0": "kafkactl.*rpk group",
    "topics:\n- name: t\n  partitions:\n  - partition: 0\n    consumerOffset: 4": "kafkactl",
    "[2026-03-01 10:00:00,120] INFO [GroupCoordinator 1]: Stabilized group g generation 4 "
    "(__consumer_offsets-3) with 2 members (kafka.coordinator.group.GroupCoordinator)": "explain",
    "[2026-03-01 10:00:00,120] INFO [GroupCoordinator id=1] [GroupId g] Bumped epoch": "explain",
    "10:00:00 INFO [Consumer clientId=c, groupId=g] (Re-)joining group": "groupsim explain",
    "%4|1772359200.120|MAXPOLL|rdkafka#consumer-1| [thrd:main]: leaving group\n"
    "handled topic: orders partition: 3": "groupsim explain",
    "INFO:kafka.coordinator:Successfully joined group g": "groupsim explain",
}


@pytest.mark.parametrize(("text", "advice"), OTHER_INPUT.items())
def test_a_log_or_another_tools_output_is_told_which_command_to_use(text, advice):
    with pytest.raises(InputError, match=advice):
        read_pastes(text)
    assert read_pastes(f"{text}\n{everything()}").groups == read_pastes(everything()).groups
