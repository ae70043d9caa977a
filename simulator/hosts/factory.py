"""A plug-in as something that builds fresh objects, and as plain data."""

import copy
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

from simulator.errors import InputError, unknown
from simulator.hosts.broker_assignors import BROKER_ASSIGNORS
from simulator.hosts.calls import ForeignError
from simulator.hosts.importing import FILE_MODULE, cause_of
from simulator.hosts.java.assignors import JavaClass, unloadable
from simulator.hosts.partitioners import takes_three_arguments
from simulator.hosts.python import class_of, is_for_aiokafka, with_own_state
from simulator.scenario.plugins import PluginKind

Interface: TypeAlias = Literal["kafka-python", "aiokafka", "java", "broker"]
"""What calls an assignor: one of three clients, or the group coordinator."""

_METHODS: dict[PluginKind, tuple[str, ...]] = {
    "assignor": ("assign", "metadata", "on_assignment", "name"),
    "partitioner": ("partition",),
}


@dataclass(frozen=True)
class Factory:
    """Builds one object for each member or producer, as separate processes would."""

    label: str
    target: Callable[..., Any]
    arguments: Mapping[str, Any] = field(default_factory=dict)
    positional: tuple[Any, ...] = ()
    interface: Interface = "kafka-python"
    kind: PluginKind = "assignor"

    @property
    def parameters(self) -> tuple[str, ...]:
        """The names that its constructor takes, after those given by position."""
        return _parameters(self.target)[0][len(self.positional) :]

    def accepts(self, argument: str) -> bool:
        """Whether the constructor names this argument, or takes any."""
        return argument in self.parameters or _parameters(self.target)[1]

    def given(self, arguments: Mapping[str, Any]) -> "Factory":
        return replace(self, arguments={**self.arguments, **arguments})

    def build(self, **offered: Any) -> Any:
        """A fresh object. It gets those of `offered` that its constructor names and lacks."""
        extra = {key: offered[key] for key in self.parameters if offered.get(key) is not None}
        arguments, target = {**extra, **self.arguments}, self.target
        if self.interface == "aiokafka" and inspect.isclass(target):
            target = with_own_state(target)
            if inspect.ismethod(target.assign) and not (arguments or self.positional):  # type: ignore[attr-defined]
                return target
        return target(*self.positional, **arguments)

    __call__ = build


class PluginDescription(NamedTuple):
    """What advice and histories need to know of a plug-in, for a process that does not load it."""

    label: str
    kind: PluginKind
    interface: Interface
    parameters: tuple[str, ...]
    module: str | None
    """Where a program imports it from. None for Java, and for what cannot be imported."""
    name: str
    """Of the class or function."""
    is_class: bool
    positional: tuple[Any, ...]
    arguments: Mapping[str, Any]


def describe(factory: Factory) -> PluginDescription:
    target, module = factory.target, None
    name = target.name if isinstance(target, JavaClass) else getattr(target, "__qualname__", "")
    if name.isidentifier() and not isinstance(target, JavaClass):
        module = target.__module__
        if module.startswith("assignors."):
            module = "assignors"
        elif module.startswith(FILE_MODULE):
            module = Path(inspect.getfile(target)).stem
    what = factory.label, factory.kind, factory.interface, factory.parameters, module, name
    return PluginDescription(*what, inspect.isclass(target), factory.positional, factory.arguments)


def factory_of(plugin: Any, label: str | None = None) -> Factory:
    """A factory for a class, for a function that returns an object, or for copies of one."""
    if isinstance(plugin, Factory):
        return plugin
    label = label or getattr(plugin, "__name__", type(plugin).__name__)
    is_object = not inspect.isclass(plugin) and (kind_of(plugin) or not callable(plugin))
    target = partial(copy.deepcopy, plugin) if is_object else plugin
    return Factory(label, target, interface=_interface(plugin))


def kind_of(built: object) -> PluginKind | None:
    """What an object is, going by its main method."""
    if hasattr(built, "assign"):
        return "assignor"
    return "partitioner" if hasattr(built, "partition") or takes_three_arguments(built) else None


def _interface(plugin: Any) -> Interface:
    if isinstance(plugin, JavaClass):
        return "broker" if plugin.broker_side else "java"
    if class_of(plugin) in BROKER_ASSIGNORS.values():
        return "broker"
    return "aiokafka" if is_for_aiokafka(class_of(plugin)) else "kafka-python"


def tried_out(factory: Factory, kind: PluginKind | None) -> Factory:
    """The factory, knowing what it builds. Refuses one that cannot build an object of this kind."""
    try:
        built = factory.build()
    except InputError:
        raise
    except ForeignError as error:
        at = f" ({error.where})" if error.where else ""
        raise unloadable(factory.label.removeprefix("java:"), f"{error}{at}") from None
    except (Exception, SystemExit) as error:
        known = _parameters(factory.target)[0]
        strange = [key for key in factory.arguments if key not in known and key in str(error)]
        cause = unknown("argument", strange[0], known) if strange else cause_of(error)
        raise InputError(f"cannot build {factory.label}: {cause}") from error
    kind = kind or kind_of(built) or "assignor"
    if kind == "partitioner" and takes_three_arguments(built):
        return replace(factory, kind=kind)
    if kind == "assignor" and factory.interface in ("java", "broker"):
        return factory
    if missing := [method for method in _METHODS[kind] if not hasattr(built, method)]:
        raise InputError(f"{factory.label} is no {kind}: it lacks {', '.join(missing)}")
    return replace(factory, kind=kind, interface=_interface(built))


@lru_cache(maxsize=256)
def _parameters(target: Callable[..., Any]) -> tuple[tuple[str, ...], bool]:
    """The names that it takes, and whether it takes any other."""
    try:
        parameters = inspect.signature(target).parameters.values()
    except (TypeError, ValueError):
        return (), False
    named = (p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY))
    return tuple(named), any(p.kind is p.VAR_KEYWORD for p in parameters)
