"""Scenarios as tidy YAML: one line for each topic, member, producer and event."""

import io
import json
from collections.abc import Mapping
from typing import Any

import yaml

from simulator.scenario.document import Document
from simulator.scenario.resolve import VERSION
from simulator.scenario.resolved import Scenario
from simulator.scenario.source import NUMBER, KeyPath

_ORDER = [field.alias or name for name, field in Document.model_fields.items()]
_FEW = 6
_YAML_1_1: Any = yaml.resolver.Resolver()


def dump_scenario(scenario: Scenario | Mapping[str, Any], comment: str = "") -> str:
    """YAML that reads back as the same scenario, under an optional comment."""
    written = scenario.written if isinstance(scenario, Scenario) else scenario
    data = {"version": VERSION, **written}
    text = io.StringIO()
    for line in comment.splitlines():
        text.write(f"# {''.join(filter(str.isprintable, line))}".rstrip() + "\n")
    events: list[yaml.Event] = [yaml.StreamStartEvent(), yaml.DocumentStartEvent()]
    _add({key: data[key] for key in _ORDER if key in data} | data, (), events)
    events += [yaml.DocumentEndEvent(), yaml.StreamEndEvent()]
    yaml.emit(events, text, Dumper=yaml.CSafeDumper, allow_unicode=True, width=2**30)
    return text.getvalue()


def _add(value: Any, path: KeyPath | None, events: list[yaml.Event]) -> None:
    """Append the events of `value`. `path` is None inside what is written on one line."""
    if not isinstance(value, dict | list | tuple):
        events.append(_scalar(value))
        return
    if path is not None and not _gets_own_lines(value, path):
        path = None
    if isinstance(value, dict):
        events.append(yaml.MappingStartEvent(None, None, True, flow_style=path is None))
        for key, item in value.items():
            events.append(_scalar(key))
            _add(item, None if path is None else (*path, key), events)
        events.append(yaml.MappingEndEvent())
    else:
        events.append(yaml.SequenceStartEvent(None, None, True, flow_style=path is None))
        for index, item in enumerate(value):
            _add(item, None if path is None else (*path, index), events)
        events.append(yaml.SequenceEndEvent())


def _scalar(value: object) -> yaml.ScalarEvent:
    if not isinstance(value, str):
        return yaml.ScalarEvent(None, None, (True, False), json.dumps(value))
    # Quote what either version of YAML would read as something else, for other tools' sake.
    tag = _YAML_1_1.resolve(yaml.ScalarNode, value, (True, False))
    is_plain = tag == _YAML_1_1.DEFAULT_SCALAR_TAG and not NUMBER.match(value)
    return yaml.ScalarEvent(None, None, (is_plain, True), value)


def _gets_own_lines(value: Any, path: KeyPath) -> bool:
    match path:
        case (
            () | ("groups" | "producers" | "events",) | ("groups", _) | ("producers", _, "records")
        ):
            return True
        case ("groups", _, "members" | "owners" | "lag"):
            return isinstance(value, dict)
        case ("topics" | "brokers",) if isinstance(value, dict):
            return len(value) > _FEW or any(isinstance(item, dict) for item in value.values())
        case ("producers", _):
            return "records" in value
    return False
