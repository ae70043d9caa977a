"""From the name of an assignor or partitioner to a factory that builds fresh ones.

`load_*` take what a user typed on the command line, and may run that user's code.
`*_named` take an entry of a scenario file, and know only the names in the tables.
"""

import ast
import copy
import importlib
import importlib.util
import inspect
import re
import sys
import traceback
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any, Literal, Protocol, TypeAlias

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

_WORD = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|(?P<bare>[\w.-]++)(?!\s*=)""")

Kind: TypeAlias = Literal["assignor", "partitioner"]
_TABLES: dict[Kind, dict[str, str]] = {"assignor": ASSIGNORS, "partitioner": PARTITIONERS}
_METHODS: dict[Kind, tuple[str, ...]] = {
    "assignor": ("assign", "metadata", "on_assignment", "name"),
    "partitioner": ("partition",),
}


class Named(Protocol):
    """A scenario's entry for an assignor or a partitioner."""

    @property
    def name(self) -> str: ...
    @property
    def arguments(self) -> Mapping[str, Any]: ...


@dataclass(frozen=True)
class Factory:
    """Builds one object for each member or producer, as separate processes would."""

    label: str
    target: Callable[..., Any]
    arguments: Mapping[str, Any] = field(default_factory=dict)
    positional: tuple[Any, ...] = ()

    @property
    def parameters(self) -> tuple[str, ...]:
        """The names that its constructor takes, after those given by position."""
        return _parameters(self.target)[len(self.positional) :]

    def build(self, **offered: Any) -> Any:
        """A fresh object. It gets those of `offered` that its constructor names and lacks."""
        extra = {key: offered[key] for key in self.parameters if offered.get(key) is not None}
        return self.target(*self.positional, **(extra | dict(self.arguments)))

    __call__ = build

    def takes(self, argument: str) -> bool:
        """Whether the constructor names this argument."""
        return argument in _parameters(self.target)[len(self.positional) :]


def factory_of(plugin: Any, label: str | None = None) -> Factory:
    """A factory for a class, for a function that returns an object, or for copies of one."""
    if isinstance(plugin, Factory):
        return plugin
    label = label or getattr(plugin, "__name__", type(plugin).__name__)
    is_object = not inspect.isclass(plugin) and (kind_of(plugin) or not callable(plugin))
    return Factory(label, partial(copy.deepcopy, plugin) if is_object else plugin)


def kind_of(built: object) -> Kind | None:
    """What an object is, going by its main method."""
    return next((kind for kind, methods in _METHODS.items() if hasattr(built, methods[0])), None)


def load_assignor(spec: str) -> Factory:
    """Resolve `NAME`, `package.module:Class` or `file.py:Class`, with any `(arguments)`."""
    return _load(spec, "assignor")


def load_partitioner(spec: str) -> Factory:
    """As `load_assignor`, for a partitioner."""
    return _load(spec, "partitioner")


def load_plugin(spec: str) -> Factory:
    """Resolve either kind. A built-in name that both kinds have means the assignor."""
    return _load(spec, None)


def file_of(spec: str) -> str | None:
    """The file that `file.py:Class` names."""
    stem, found, _ = spec.strip().partition(".py:")
    return f"{stem}.py" if found else None


def assignor_named(entry: Named) -> Factory:
    return _named(entry, "assignor")


def partitioner_named(entry: Named) -> Factory:
    return _named(entry, "partitioner")


def check_named(entry: Named, kind: Kind) -> None:
    """Refuse a scenario's entry if its name is not built in, or its arguments are wrong."""
    if entry.name not in _TABLES[kind] and _names_code(entry.name):
        raise InputError(
            f"{quote(entry.name)} is not built in, and a scenario never loads code: "
            f"pass your own {kind} with --{kind} or through the Python API"
        )
    _address(entry.name, kind)
    if entry.arguments or kind == "partitioner":
        try_out(_named(entry, kind), kind)


def _named(entry: Named, kind: Kind) -> Factory:
    arguments = ", ".join(f"{key}={value!r}" for key, value in entry.arguments.items())
    label = f"{entry.name}({arguments})" if arguments else entry.name
    return Factory(label, _import(_address(entry.name, kind)), entry.arguments)


def _names_code(name: str) -> bool:
    return ":" in name and not name.startswith("kafka-python:")


def _address(name: str, kind: Kind | None) -> str:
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
        raise InputError(f"{quote(name)} is not built in: name your own as package.module:Class")
    raise InputError(unknown(kind, name, table))


def _load(spec: str, kind: Kind | None) -> Factory:
    spec = spec.strip()
    # A folder's name may hold brackets too, so look for them only after the file's name.
    start = spec.find("(", max(spec.find(".py:"), 0))
    name, call = (spec, "()") if start < 0 else (spec[:start].rstrip(), spec[start:])
    positional, arguments = _parse_arguments(call)
    found = factory_of(_import(name if _names_code(name) else _address(name, kind)))
    factory = Factory(spec, found.target, arguments, positional)
    try_out(factory, kind)
    return factory


def _parse_arguments(call: str) -> tuple[tuple[Any, ...], dict[str, Any]]:
    # Shells eat quotes, so a bare word such as us-east-1a is text.
    source = "f" + _WORD.sub(_quoted_if_bare, call)
    with suppress(SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        tree = ast.parse(source, mode="eval").body
        if isinstance(tree, ast.Call):
            named = {str(word.arg): ast.literal_eval(word.value) for word in tree.keywords}
            return tuple(map(ast.literal_eval, tree.args)), named
    raise InputError(f"cannot read the arguments {quote(call)}: write like (slots=3, rack='a')")


def _quoted_if_bare(word: re.Match[str]) -> str:
    if not word["bare"] or re.fullmatch(r"-?[0-9.]+(e-?[0-9]+)?", word[0]):
        return word[0]
    return word[0].title() if word[0].title() in ("True", "False", "None") else repr(word[0])


def _import(address: str) -> Any:
    where, _, name = address.rpartition(":")
    try:
        module = _import_file(Path(where)) if where.endswith(".py") else _import_module(where)
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(f"cannot import {where}: {_cause(error)}") from error
    found: Any = module
    for part in name.split("."):
        if not hasattr(found, part):
            classes = (key for key, value in vars(module).items() if inspect.isclass(value))
            raise InputError(f"{where}: {unknown('class', name, classes)}")
        found = getattr(found, part)
    return found


def _import_module(name: str) -> ModuleType:
    # An installed command does not search the working directory, as `python -m` does.
    if name.partition(".")[0] not in ("assignors", "kafka"):
        _search_also(Path.cwd())
    return importlib.import_module(name)


def _import_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise InputError(f"cannot import {path}: there is no such file")
    path = path.resolve()
    name = f"_groupsim_{zlib.crc32(bytes(path)):08x}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec and spec.loader
        _search_also(path.parent)
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _search_also(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


def try_out(factory: Factory, kind: Kind | None) -> None:
    """Refuse a factory that cannot build an object of this kind."""
    try:
        built = factory.build()
    except (Exception, SystemExit) as error:
        known = _parameters(factory.target)
        strange = [key for key in factory.arguments if key not in known and key in str(error)]
        cause = unknown("argument", strange[0], known) if strange else _cause(error)
        raise InputError(f"cannot build {factory.label}: {cause}") from error
    kind = kind or kind_of(built) or "assignor"
    if missing := [method for method in _METHODS[kind] if not hasattr(built, method)]:
        raise InputError(f"{factory.label} is no {kind}: it lacks {', '.join(missing)}")


@cache
def _parameters(target: Callable[..., Any]) -> tuple[str, ...]:
    try:
        parameters = inspect.signature(target).parameters.values()
    except (TypeError, ValueError):
        return ()
    return tuple(p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY))


def _cause(error: BaseException) -> str:
    """The error, and the last line of the user's own code that it passed through."""
    own = [
        frame
        for frame, _ in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__", "").partition(".")[0]
        not in ("simulator", "assignors", "kafka", *sys.stdlib_module_names)
    ]
    lines = dict(traceback.walk_tb(error.__traceback__))
    where = f" ({own[-1].f_code.co_filename}, line {lines[own[-1]]})" if own else ""
    return f"{type(error).__name__}: {error}{where}"
