"""Scenarios as tidy YAML: one line for each topic, member, producer and event."""

from collections.abc import Mapping
from typing import Any

import yaml

from simulator.scenario.document import Document
from simulator.scenario.resolve import VERSION
from simulator.scenario.resolved import Scenario
from simulator.scenario.source import NUMBER, KeyPath

_ORDER = [field.alias for field in Document.model_fields.values()]
_FEW = 6


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


# Quote text that YAML 1.2 would read as a number, though PyYAML's 1.1 would not.
_Dumper.add_implicit_resolver("tag:yaml.org,2002:number", NUMBER, list("-+.0123456789"))


def dump_scenario(scenario: Scenario | Mapping[str, Any], comment: str = "") -> str:
    """YAML that reads back as the same scenario, under an optional comment."""
    data = {
        "version": VERSION,
        **(scenario.written if isinstance(scenario, Scenario) else scenario),
    }
    ordered = {key: data[key] for key in _ORDER if key in data} | data
    root = _Dumper(None, sort_keys=False).represent_data(ordered)  # type: ignore[arg-type]
    _lay_out(root, ())
    lines = ("".join(filter(str.isprintable, line)) for line in comment.splitlines())
    heading = "".join(f"# {line}".rstrip() + "\n" for line in lines)
    return heading + str(yaml.serialize(root, Dumper=_Dumper, allow_unicode=True, width=2**30))


def _lay_out(node: yaml.Node, path: KeyPath) -> None:
    if not isinstance(node, yaml.CollectionNode):
        return
    node.flow_style = not _gets_own_lines(node, path)
    if not node.flow_style:
        for index, item in enumerate(node.value):
            key, child = (item[0].value, item[1]) if isinstance(item, tuple) else (index, item)
            _lay_out(child, (*path, key))


def _gets_own_lines(node: yaml.CollectionNode, path: KeyPath) -> bool:
    match path:
        case () | ("groups" | "producers" | "events",) | ("groups", _):
            return True
        case ("groups", _, "members" | "lag"):
            return isinstance(node, yaml.MappingNode)
        case ("topics" | "brokers",) if isinstance(node, yaml.MappingNode):
            nested = any(isinstance(value, yaml.CollectionNode) for _, value in node.value)
            return nested or len(node.value) > _FEW
        case ("producers", _) if isinstance(node, yaml.MappingNode):
            return any(key.value == "records" for key, _ in node.value)
        case ("producers", _, "records"):
            return True
    return False
