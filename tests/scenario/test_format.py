"""The stored format: version 1, its schema, its manual and the dumper."""

import json
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from simulator import limits
from simulator.scenario import (
    bundled,
    dump_scenario,
    format_duration,
    load_scenario,
    parse_duration,
    parse_scenario,
)
from simulator.scenario.schema import SHIPPED, json_schema
from simulator.scenario.source import parse_source

PINNED = Path(__file__).with_name("version_1.yaml")
MANUAL = Path(__file__).parents[2] / "docs" / "reference" / "scenarios.md"


def test_version_1_opens_whole():
    scenario = load_scenario(PINNED)
    assert (scenario.seed, scenario.until_ms, scenario.expect.forbid) == (7, 240_000, ("loss",))
    assert scenario.brokers == {1: "a", 2: "a", 3: "b"}
    assert [scenario.topics["orders"].replicas(p) for p in range(3)] == [(1, 3), (3, 2), (2, 1)]
    assert scenario.topics["audit"].replicas(1) == (3, 1)
    billing = scenario.groups["billing"]
    assert billing.assignment == {"a": {"orders": [0, 1, 3], "audit": [0]}, "b": {"orders": [2]}}
    assert scenario.groups["ads"].assignment == {"w-0": {"orders": [1]}, "w-1": {"orders": [0, 3]}}
    assert billing.lag == {"orders": [5, 0, 0, 7], "audit": [3, 3]}
    a = billing.members["a"]
    assert (a.topics, a.instance_id, a.settings.weight) == (("audit", "orders"), "pod-0", 2)
    assert (a.settings.heartbeat_interval_ms, a.settings.max_poll_interval_ms) == (1_500, 90_000)
    assert [(each.name, each.arguments) for each in a.settings.assignor] == [
        ("id-mod", {"slots": 3}),
        ("cooperative-sticky", {}),
    ]
    assert [m.instance_id for m in scenario.groups["ads"].members.values()] == ["w-0", "w-1"]
    assert scenario.producers["shop"].stop_ms == 120_000
    listed = scenario.producers["listed"].records
    assert [(at, record.value) for at, record in listed] == [(4_000, {"id": 1}), (4_500, "second")]
    assert " ".join(f"{e.at_ms // 1000}:{type(e).__name__}" for e in scenario.events) == (
        "10:Join 20:Crash 30:Crash 32:Join 40:Stall 41:SlowPoll 45:Cut 45:Cut 50:CreateTopic "
        "51:Subscribe 60:GrowTopic 61:DeleteTopic 70:Failover 80:Leave 81:Join 85:Leave 86:Join "
        "90:Join 91:Join 100:CrashBroker 110:StartBroker 120:CrashBroker 120:Crash "
        "125:StartBroker 125:Join 180:Leave"
    )


def test_the_shipped_schema_is_current():
    assert json.loads(SHIPPED.read_text()) == json_schema(), "run `make schema`"


def test_the_schema_accepts_what_the_loader_accepts_and_refuses_mistakes():
    validator = Draft202012Validator(json_schema())
    for path in (PINNED, *bundled().values()):
        validator.validate(load_scenario(path).written)
    validator.validate({"groups": {"g": None, "h": {"members": 3}, "i": {"members": ["a"]}}})
    for wrong in (
        {"topic": {}},
        {"until": 30},
        {"events": [{"at": "1s", "stall": "a"}]},
        {"groups": {"g": {"delivery": "twice"}}},
    ):
        assert not validator.is_valid({"groups": {"g": {}}} | wrong)


def test_the_manual_has_every_key_and_limit():
    schema, manual = json_schema(), MANUAL.read_text()
    keys = {
        key for part in (schema, *schema["$defs"].values()) for key in part.get("properties", ())
    }
    assert keys - set(re.findall(r"\w+", " ".join(re.findall(r"`[^`\n]+`", manual)))) == set()
    stated = [each for each in vars(limits).values() if isinstance(each, limits.Limit)]
    assert [each for each in stated if f"|{each.most:,}|{each.what}|" not in manual] == []


VARIANTS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "bom": lambda text: "\ufeff" + text,
    "blank lines": lambda text: text.replace("\n", "\n  \n"),
    "indented": lambda text: re.sub(r"(?m)^", "    ", text),
    "markers": lambda text: f"%YAML 1.2\n---\n{text}...\n",
    "trailing marker": lambda text: f"{text}---\n",
    "title": lambda text: f"Сценарий for billing, 3 May\n\n{text}",
    "prompt": lambda text: f"me@box:~$ cat billing.yaml\n{text}",
    "fenced": lambda text: f"```yaml\n{text}```\n",
    "json": lambda text: json.dumps(parse_scenario(text).written, indent="\t"),
    "dumped": lambda text: dump_scenario(parse_scenario(text), "two\nlines"),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_files_as_people_save_them(variant, tmp_path):
    file = tmp_path / "saved.yaml"
    file.write_bytes(VARIANTS[variant](PINNED.read_text()).encode())
    assert load_scenario(file).written == load_scenario(PINNED).written


def test_scalars_are_yaml_1_2():
    text = "{a: no, b: 1:30, c: 010, d: 0o10, e: 1e3, f: ~, g: TRUE, h: '1', 1.10: 2026-01-01}"
    assert parse_source(text, "f").data == {
        **dict(zip("abcdefgh", ["no", "1:30", 10, 8, 1000.0, None, True, "1"], strict=True)),
        "1.10": "2026-01-01",
    }


def test_blank_sections_and_capitals():
    groups = "groups:\n  g:\n    members:\n  h: {members: 1, delivery: At-Most-Once}\n"
    scenario = parse_scenario(groups + "events:\n")
    assert (scenario.groups["g"].members, scenario.events) == ({}, [])
    assert scenario.groups["h"].members["member-0"].settings.delivery == "at-most-once"


def test_anchors_and_merges():
    text = "groups:\n  a: &both {rate: 5, members: [x]}\n  b: {<<: *both, rate: 6}\n"
    groups = parse_scenario(text).groups.values()
    assert [group.members["x"].settings.rate for group in groups] == [5, 6]


TEXT = st.text() | st.sampled_from(
    ["no", "1e3", "0o7", "~", "", "<<", "1_0", "😀", "\\ud83d\\ude00"]
)
PLAIN = st.recursive(
    st.none() | st.booleans() | st.integers(-(10**20), 10**20) | st.floats(1e-9, 1e20) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=8,
)


@given(PLAIN)
def test_dumped_yaml_and_json_read_back(value):
    data = {"version": 1, "groups": {"g": {"members": {"a": value}}}, "events": [value]}
    assert parse_source(dump_scenario(data), "f").data == data
    assert parse_source(json.dumps(data), "f").data == data


def test_the_dump_is_tidy():
    data = {
        "events": [{"at": "1s", "crash": "a"}],
        "groups": {"g": {"members": {"a": {"topics": ("t",)}, "b": {}}}},
        "topics": {"t": 2},
    }
    assert dump_scenario(data, "why").splitlines() == [
        *("# why", "version: 1", "topics: {t: 2}", "groups:", "  g:", "    members:"),
        *("      a: {topics: [t]}", "      b: {}", "events:", "- {at: 1s, crash: a}"),
    ]


@given(st.integers(0, 366 * 86_400_000))
def test_durations_read_back(ms):
    assert parse_duration(format_duration(ms)) == ms


@pytest.mark.parametrize(
    ("text", "ms"), [("1m30s", 90_000), ("1.001s", 1_001), ("2 h", 7_200_000), ("5ms", 5), (0, 0)]
)
def test_durations(text, ms):
    assert parse_duration(text) == ms


def test_bundled_scenarios_load_by_name_unless_a_file_has_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = next(iter(bundled()))
    assert load_scenario(name).name == name
    Path(name).write_text("groups: {mine: {}}")
    assert list(load_scenario(name).groups) == ["mine"]
