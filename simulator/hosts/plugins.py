"""From the name of an assignor or partitioner to a factory that builds fresh ones.

`load_*` take what a user typed on the command line, and may run that user's code.
`*_named` take an entry of a scenario file, and know only the built-in names.
"""

import ast
import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from typing import Any, TypeAlias, TypeVar

from simulator.engine.interfaces import CallFailed
from simulator.errors import InputError, quote
from simulator.hosts.broker_assignors import BROKER_ASSIGNORS
from simulator.hosts.calls import Calls
from simulator.hosts.factory import Factory, factory_of, tried_out
from simulator.hosts.importing import imported
from simulator.hosts.java.assignors import java_class
from simulator.hosts.java.build import ClassPath, class_path
from simulator.scenario.plugins import ASSIGNORS, PluginKind, address_of, names_code
from simulator.scenario.resolved import Scenario
from simulator.scenario.settings import Plugin

T = TypeVar("T")
PluginLike: TypeAlias = str | Callable[..., Any] | object

JAVA = "java:"
LOADING_S = 30.0

_BROKER_SIDE = {f"broker:{name}": each for name, each in BROKER_ASSIGNORS.items()}
_BROKER_SIDE["uniform"] = BROKER_ASSIGNORS["uniform"]
_WORD = re.compile(
    r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|(?P<key>[\w.-]++)(?=\s*=)|(?P<bare>[\w.-]++)"""
)


def load_assignor(spec: str, classpath: ClassPath = ()) -> Factory:
    """Resolve `NAME`, `package.module:Class`, `file.py:Class` or `java:Class`.

    Any of them may be followed by `(arguments)`.
    """
    return load_plugin(spec, "assignor", classpath)


def load_plugin(
    plugin: PluginLike,
    kind: PluginKind | None = None,
    classpath: ClassPath = (),
    sample: Mapping[str, Any] | None = None,
) -> Factory:
    """Resolve a name or take an object, and build one to see that it is of this kind, or either.

    That one also gets the arguments in `sample`, which a member would add.
    """
    if isinstance(plugin, str):
        factory = _resolved(plugin.strip(), kind, classpath)
    else:
        factory = factory_of(plugin)
    taken = {key: value for key, value in (sample or {}).items() if factory.accepts(key)}
    return replace(tried_out(factory.given(taken), kind), arguments=factory.arguments)


def _resolved(spec: str, kind: PluginKind | None, classpath: ClassPath) -> Factory:
    # A folder's name may hold brackets too, so look for them only after the file's name.
    start = spec.find("(", max(spec.find(".py:"), 0))
    name, call = (spec, "()") if start < 0 else (spec[:start].rstrip(), spec[start:])
    positional, arguments = parse_arguments(call)
    target: Any
    if kind != "partitioner" and name in _BROKER_SIDE:
        target = _BROKER_SIDE[name]
    elif not name.startswith(JAVA):
        target = imported(name if names_code(name) else address_of(name, kind))
    elif kind == "partitioner":
        raise InputError(f"{name}: only assignors can be written in Java")
    elif positional:
        raise InputError(f"{name} takes properties: write like {name}(acme.tier=gold)")
    else:
        classpath = classpath or class_path(os.environ.get("CLASSPATH"))
        target = java_class(name.removeprefix(JAVA), classpath)
    return replace(factory_of(target, spec), arguments=arguments, positional=positional)


def guarded(calls: Calls, what: object, function: Callable[[], T]) -> T:
    """Import or construct a plug-in. If that hangs or ends the process, it is bad input."""
    try:
        return calls.run("load", function)
    except CallFailed as failure:
        where = f" ({failure.where})" if failure.where else ""
        raise InputError(f"cannot build {what}: it {failure.problem}{where}") from None


def load_guarded(
    calls: Calls,
    plugin: PluginLike,
    kind: PluginKind | None = None,
    classpath: ClassPath = (),
    sample: Mapping[str, Any] | None = None,
) -> Factory:
    """`load_plugin` as one of `calls`."""
    with calls.limited_to(LOADING_S):
        return guarded(calls, plugin, partial(load_plugin, plugin, kind, classpath, sample))


def is_built_in(spec: str) -> bool:
    return spec.partition("(")[0].strip() in ASSIGNORS


def file_of(spec: str) -> str | None:
    """The file that `file.py:Class` names."""
    stem, found, _ = spec.strip().partition(".py:")
    return f"{stem}.py" if found else None


def assignor_named(entry: Plugin) -> Factory:
    return _named(entry, "assignor")


def partitioner_named(entry: Plugin) -> Factory:
    return _named(entry, "partitioner")


def try_arguments(scenario: Scenario) -> None:
    """Refuse a scenario that gives a built-in plug-in the wrong arguments, and name the line."""
    for kind, entry, place in scenario.plugins:
        try:
            tried_out(_named(entry, kind), kind)
        except InputError as error:
            raise InputError(error.message, place) from None


def _named(entry: Plugin, kind: PluginKind) -> Factory:
    factory = _built_in(entry.name, kind)
    if not entry.arguments:
        return factory
    arguments = ", ".join(f"{key}={value!r}" for key, value in entry.arguments.items())
    return replace(factory, label=f"{entry.name}({arguments})", arguments=entry.arguments)


@cache
def _built_in(name: str, kind: PluginKind) -> Factory:
    return Factory(name, imported(address_of(name, kind)), kind=kind)


def parse_arguments(call: str) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Read `(3, rack=us-east-1a, acme.tier='gold')`. Shells eat quotes, so a bare word is text."""
    keys: list[str] = []

    def as_python(word: re.Match[str]) -> str:
        if word["key"]:
            keys.append(word[0])
            return f"_{len(keys)}"
        if not word["bare"] or re.fullmatch(r"-?[0-9]*\.?[0-9]+\.?(e-?[0-9]+)?", word[0]):
            return word[0]
        return word[0].title() if word[0].title() in ("True", "False", "None") else repr(word[0])

    with suppress(SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        tree = ast.parse("f" + _WORD.sub(as_python, call), mode="eval").body
        if isinstance(tree, ast.Call) and len(set(keys)) == len(keys):
            values = [ast.literal_eval(word.value) for word in tree.keywords]
            return tuple(map(ast.literal_eval, tree.args)), dict(zip(keys, values, strict=True))
    raise InputError(f"cannot read the arguments {quote(call)}: write like (slots=3, rack='a')")
