"""Naming an assignor or a partitioner."""

import re
import sys

import pytest

from assignors import IdModAssignor, KeyPartitioner, RangeAssignor
from simulator import run
from simulator.errors import InputError
from simulator.hosts.factory import factory_of, kind_of
from simulator.hosts.plugins import (
    load_assignor,
    load_plugin,
)
from simulator.scenario import parse_scenario
from simulator.scenario.plugins import ASSIGNORS, PARTITIONERS

MINE = """
from assignors import RangeAssignor

class Mine(RangeAssignor):
    def __init__(self, size=1, rack=None, tags=()):
        super().__init__()
        self.given = size, rack, tags
        1 / size

ready = Mine(9)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "a (copy)").mkdir()
    for name in ("mine.py", "a (copy)/mine.py", "own_assignors.py"):
        (tmp_path / name).write_text(MINE)
    (tmp_path / "exits.py").write_text("import sys\nsys.exit(3)")
    (tmp_path / "typo.py").write_text("class:")


@pytest.mark.parametrize("name", ASSIGNORS)
def test_built_in_assignors_go_by_their_names_on_the_wire(name):
    assert load_assignor(name).build().name == name.removeprefix("kafka-python:")


@pytest.mark.parametrize("name", PARTITIONERS)
def test_built_in_partitioners(name):
    spec = "reserved(audit)" if name == "reserved" else name
    assert kind_of(load_plugin(spec, "partitioner").build()) == "partitioner"


def test_either_kind():
    assert isinstance(load_plugin("id-mod(slots=3)").build(), IdModAssignor)
    assert isinstance(load_plugin("key(hash=crc32)").build(), KeyPartitioner)


@pytest.mark.parametrize(
    ("spec", "given"),
    [
        ("mine.py:Mine", (1, "offered", ())),
        ("a (copy)/mine.py:Mine(2, 'a')", (2, "a", ())),
        (
            "own_assignors:Mine(rack=us-east-1a, tags=[x, 2, true])",
            (1, "us-east-1a", ["x", 2, True]),
        ),
        ("mine.py:ready", (9, None, ())),
    ],
)
def test_users_code_with_arguments(spec, given):
    factory = load_assignor(spec)
    first, second = (factory.build(rack="offered", slot=4) for _ in range(2))
    assert first.given == given
    assert first is not second


def test_factories_of_objects():
    for plugin in (RangeAssignor, RangeAssignor(), lambda: RangeAssignor()):
        assert factory_of(plugin).build(slot=1).name == "range"


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("round-robin", "did you mean 'roundrobin'?"),
        ("kafka-python:stiky", "did you mean 'kafka-python:sticky'?"),
        ("assignors.IdModAssignor", "did you mean 'id-mod'?"),
        ("mine.Mine", "package.module:Class"),
        ("mine.py", "write mine.py:ClassName"),
        ("gone.py:Mine", "no such file"),
        ("no_such_package:Mine", "No module named"),
        ("mine.py:Mime", "did you mean 'Mine'?"),
        ("mine.py:Mine(0)", "mine.py, line 8)"),
        ("mine.py:Mine(sise=2)", "did you mean 'size'?"),
        ("mine.py:Mine(2", "cannot read the arguments"),
        ("exits.py:X", "SystemExit: 3"),
        ("typo.py:X", "SyntaxError"),
        ("collections:Counter", "is no assignor: it lacks assign"),
        ("assignors:KeyPartitioner", "is no assignor"),
    ],
)
def test_what_cannot_be_loaded_says_why(spec, cause):
    with pytest.raises(InputError, match=re.escape(cause)):
        load_assignor(spec)


def test_reading_a_scenario_builds_no_plug_in(monkeypatch):
    monkeypatch.setattr(IdModAssignor, "__init__", lambda self, slots: 1 / 0)
    text = "topics: {t: 1}\ngroups:\n  g:\n    assignor: {name: id-mod, slots: 3}\n"
    scenario = parse_scenario(text, "f.yaml")
    with pytest.raises(InputError, match=r"^f\.yaml:4: cannot build id-mod"):
        run(scenario)
