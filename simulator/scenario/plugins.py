"""The assignors and partitioners that a scenario may name. Reading one imports none of them."""

from typing import Literal, TypeAlias

from simulator.errors import InputError, quote, unknown

_THEIRS = "kafka.coordinator.assignors"
ASSIGNORS = {
    "range": "assignors:RangeAssignor",
    "roundrobin": "assignors:RoundRobinAssignor",
    "id-mod": "assignors:IdModAssignor",
    "cooperative-sticky": "assignors:CooperativeStickyAssignor",
    "sticky": "assignors:StickyAssignor",
    "weighted": "assignors:WeightedAssignor",
    "copartitioned": "assignors:CopartitionedAssignor",
    "kafka-python:range": f"{_THEIRS}.range:RangePartitionAssignor",
    "kafka-python:roundrobin": f"{_THEIRS}.roundrobin:RoundRobinPartitionAssignor",
    "kafka-python:sticky": f"{_THEIRS}.sticky.sticky_assignor:StickyPartitionAssignor",
    "kafka-python:cooperative-sticky": f"{_THEIRS}.cooperative_sticky:CooperativeStickyAssignor",
}
PARTITIONERS = {
    "id-mod": "assignors:IdModPartitioner",
    "key": "assignors:KeyPartitioner",
    "reserved": "assignors:ReservedPartitioner",
    "kafka-python:default": "kafka.partitioner:DefaultPartitioner",
    "kafka-python:sticky": "kafka.partitioner:StickyPartitioner",
}

PluginKind: TypeAlias = Literal["assignor", "partitioner"]
_TABLES: dict[PluginKind, dict[str, str]] = {"assignor": ASSIGNORS, "partitioner": PARTITIONERS}


def check_name(name: str, kind: PluginKind) -> None:
    """Refuse a name in a scenario that is not built in."""
    if names_code(name):
        raise InputError(
            f"{quote(name)} is not built in, and a scenario never loads code: "
            f"pass your own {kind} with --{kind} or through the Python API"
        )
    address_of(name, kind)


def names_code(name: str) -> bool:
    return ":" in name and not name.startswith("kafka-python:")


def address_of(name: str, kind: PluginKind | None) -> str:
    """`module:Class` for a built-in name. One that both kinds have means the assignor."""
    table = _TABLES[kind] if kind else PARTITIONERS | ASSIGNORS
    if name.endswith(".py"):
        raise InputError(f"say which class in {name}: write {name}:ClassName")
    if name in table:
        return table[name]
    kind = kind or "assignor"
    # People know a strategy by the class in their configuration, Python's or Java's.
    class_name = name.rpartition(".")[2]
    if known := [key for key, address in table.items() if address.endswith(f":{class_name}")]:
        raise InputError(f"unknown {kind} {quote(name)}; did you mean {quote(known[0])}?")
    if "." in name and class_name[:1].isupper():
        raise InputError(
            f"{quote(name)} is not built in: name your own as package.module:Class, or java:{name}"
        )
    raise InputError(unknown(kind, name, table))
