"""Writes the reference pages that come from docstrings and command options: `make reference`."""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path

import click
import griffe

from simulator.cli import COMMANDS, groupsim

ROOT = Path(__file__).parents[1]
FOLDER = ROOT / "docs" / "reference"
NOTICE = "<!-- Written by `make reference`. Change the source, not this page. -->"
LIBRARY = {
    "assignors": "It needs only kafka-python and crc32c.",
    "assignors.confluent": "See [confluent-kafka](../guides/confluent.md).",
    "assignors.sql": "See [effectively-once](delivery.md#effectively-once).",
    "assignors.otel": "See [traces and metrics](../guides/telemetry.md).",
    "assignors.aio": "See [aiokafka](../guides/aiokafka.md).",
}
SIMULATOR = {
    "simulator": "See [the simulator](simulator.md).",
    "simulator.testing": "See [testing a service](../guides/testing.md) and "
    "[checking an assignor](../guides/checking.md).",
}
# Methods without an underscore that only our own modules call.
INTERNAL = {"claim", "claim_async", "id_in_key", "of", "place", "scatter", "usable_count", "wait"}
WIDTH = 100


def pages() -> dict[Path, str]:
    """What each generated page should hold."""
    loader = griffe.GriffeLoader(search_paths=[ROOT], allow_inspection=False)
    for package in "assignors", "simulator":
        loader.load(package)
    modules = loader.modules_collection
    blocks = {
        "assignors-api.md": api("The library's API", LIBRARY, modules),
        "simulator-api.md": api("The simulator's API", SIMULATOR, modules),
        "commands.md": commands(),
    }
    return {
        FOLDER / name: "\n\n".join([NOTICE, *filter(None, each)]) + "\n"
        for name, each in blocks.items()
    }


def api(title: str, names: dict[str, str], modules: griffe.ModulesCollection) -> Iterator[str]:
    yield f"# {title}"
    for name, remark in names.items():
        module = modules[name]
        public = {str(each): exported(module, str(each)) for each in module.exports}
        yield f"## `{name}`"
        yield f"{prose(module)} {remark}"
        for label, item in public.items():
            if not item.docstring:
                raise ValueError(f"{item.path} is public, so it needs a docstring")
            yield f"### `{name}.{label}`"
            if item.is_class:
                yield from a_class(item, {each.path for each in public.values()})
            elif item.is_function:
                yield code(signature(label, item.parameters, item.returns))
                yield prose(item)
            else:
                yield prose(item)


def exported(module: griffe.Module, name: str) -> griffe.Object:
    item = module[name]
    while item.is_alias or item.is_module:  # `simulator.compare` is a folder and a function in it.
        item = item.final_target if item.is_alias else item[name]
    return item


def a_class(item: griffe.Class, public: set[str]) -> Iterator[str]:
    """With what it inherits from classes that have no entry of their own."""
    parents = item.mro()
    shown = next((parent for parent in parents if parent.path in public), None)
    known = [shown, *shown.mro()] if shown else []
    builder = next(
        (each["__init__"] for each in [item, *parents] if "__init__" in each.members), None
    )
    if builder and builder.lineno:  # A dataclass's has no line, and its fields are listed below.
        yield code(signature(item.name, builder.parameters))
    yield prose(item)
    bases = [f"`{shown.name}`"] if shown else foreign_bases([item, *parents])
    if bases:
        yield f"A subclass of {' and '.join(bases)}."

    members = {}
    for each in item, *(parent for parent in parents if parent not in known):
        for name, member in each.members.items():
            if is_api(member) and not (name in members and members[name].docstring):
                members[name] = member
    inherited = {name for each in known for name in each.members}
    fields = [
        (f"`{declaration(member)}`", one_line(prose(member)))
        for member in members.values()
        if member.is_attribute
    ]
    if any(meaning for _, meaning in fields):
        yield table(("Attribute", "Meaning"), fields)
    elif fields:
        yield f"Attributes: {', '.join(name for name, _ in fields)}."
    methods = [m for m in members.values() if m.is_function and m.name not in inherited]
    for method in methods:
        if method.docstring:
            waits = "async " * ("async" in method.labels)
            yield code(
                signature(f"{waits}{item.name}.{method.name}", method.parameters, method.returns)
            )
            yield prose(method)
    if plain := [f"`{method.name}`" for method in methods if not method.docstring]:
        yield f"Other methods: {', '.join(plain)}."


def foreign_bases(classes: list[griffe.Class]) -> list[str]:
    paths = (base.canonical_path for each in classes for base in each.bases)
    others = (
        path for path in paths if not path.startswith(("assignors", "simulator", "typing", "abc"))
    )
    return [f"`{path}`" for path in dict.fromkeys(others)]


def is_api(member: griffe.Object) -> bool:
    """Not private, and not an attribute that only a constructor sets without saying what it is."""
    if member.is_alias or member.name[0] == "_" or member.name.isupper() or member.name in INTERNAL:
        return False
    builder = member.parent.members.get("__init__")
    set_by_builder = (
        builder and builder.lineno and builder.lineno < member.lineno <= builder.endlineno
    )
    return bool(member.docstring or not set_by_builder)


def declaration(attribute: griffe.Attribute) -> str:
    text = attribute.name + (f": {attribute.annotation}" if attribute.annotation else "")
    value = str(attribute.value or "")
    return f"{text} = {value}" if value and "(" not in value else text


def signature(name: str, parameters: griffe.Parameters, returns: object = None) -> str:
    stars = {griffe.ParameterKind.var_positional: "*", griffe.ParameterKind.var_keyword: "**"}
    parts = []
    for each in parameters:
        if each.name == "self":
            continue
        starred = any(part.startswith("*") for part in parts)
        if each.kind is griffe.ParameterKind.keyword_only and not starred:
            parts.append("*")
        text = stars.get(each.kind, "") + each.name
        text += f": {each.annotation}" if each.annotation else ""
        parts.append(
            f"{text} = {each.default}" if each.default and each.kind not in stars else text
        )
    result = f" -> {returns}" if returns else ""
    line = f"{name}({', '.join(parts)}){result}"
    if len(line) <= WIDTH:
        return line
    return "\n".join([f"{name}(", *(f"    {part}," for part in parts), f"){result}"])


def prose(item: griffe.Object) -> str:
    """A docstring as Markdown: what stands indented under a heading such as `Args:` is a list."""
    text = item.docstring.value if item.docstring else ""
    text = re.sub(r"^(Args|Attributes|Raises|Returns):\n", r"\1:\n\n", text, flags=re.MULTILINE)
    text = re.sub(r"^    ([\w*, ]+): ", r"- `\1`: ", text, flags=re.MULTILINE)
    text = re.sub(r"^ {8}", "  ", text, flags=re.MULTILINE)
    return re.sub(r"docs/([\w/-]+\.md)", r"[docs/\1](../\1)", text)


def commands() -> Iterator[str]:
    yield "# Commands"
    yield inspect.cleandoc(groupsim.help)
    yield table(
        ("Command", "Job"),
        [(f"[`{name}`](#groupsim-{name})", summary) for name, (_, summary) in COMMANDS.items()],
    )
    yield (
        "Every command exits with 130 on Ctrl-C and 141 on a closed pipe. It writes a file\n"
        "whole or not at all, and never over one of its own inputs."
    )
    yield "`groupsim --version` prints the version, and every command takes `--help`."
    top = click.Context(groupsim, info_name="groupsim")
    for name in COMMANDS:
        command = groupsim.get_command(top, name)
        context = click.Context(command, top, name)
        yield f"## `groupsim {name}`"
        yield f"`{' '.join([context.command_path, *command.collect_usage_pieces(context)])}`"
        yield inspect.cleandoc(command.help)
        records = [
            o.get_help_record(context) for o in command.params if isinstance(o, click.Option)
        ]
        yield table(("Option", "Meaning"), [(f"`{o}`", one_line(text)) for o, text in records])
        if command.epilog:
            heading, *entries = filter(
                None, map(str.strip, command.epilog.strip("\b").splitlines())
            )
            yield f"{heading} {', '.join(f'`{entry}`' for entry in sorted(entries))}."


def code(text: str) -> str:
    return f"```py\n{text}\n```"  # The tests run what is marked "python".


def one_line(text: str) -> str:
    return " ".join(text.split())


def table(columns: tuple[str, str], rows: list[tuple[str, str]]) -> str:
    lines = (
        "|".join(cell.replace("|", r"\|") for cell in row) for row in [columns, ("---",) * 2, *rows]
    )
    return "\n".join(f"|{line}|" for line in lines) if rows else ""


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text)
