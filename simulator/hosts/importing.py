"""Imports what `package.module:Name` or `file.py:Name` stands for, or says why it cannot."""

import importlib
import importlib.util
import inspect
import sys
import traceback
import zlib
from pathlib import Path
from types import ModuleType
from typing import Any

from simulator.errors import InputError, unknown

FILE_MODULE = "_groupsim_"
"""How the module name of a file that was given by its path begins."""

_ONLY_IN_KAFKA_PYTHON_2 = ("kafka.coordinator.protocol", "kafka.vendor")
_HOW_TO_PORT = """it is written for kafka-python 2, and kafka-python 3 is installed. To port it:
  - import ConsumerProtocolSubscription and ConsumerProtocolAssignment from
    kafka.protocol.consumer.metadata, in place of ConsumerProtocolMemberMetadata and
    ConsumerProtocolMemberAssignment
  - in assign(), `members` is a list: read each one's member_id and metadata.topics
  - on_assignment() takes (assignment, generation)
  - the methods are called on an object, so keep their state on self"""


def imported(address: str) -> Any:
    where, _, name = address.rpartition(":")
    try:
        module = _import_file(Path(where)) if where.endswith(".py") else _import_module(where)
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        if isinstance(error, ImportError) and str(error.name).startswith(_ONLY_IN_KAFKA_PYTHON_2):
            raise InputError(f"cannot import {where}: {_HOW_TO_PORT}") from error
        raise InputError(f"cannot import {where}: {cause_of(error)}") from error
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
    name = f"{FILE_MODULE}{zlib.crc32(bytes(path)):08x}"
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


def cause_of(error: BaseException) -> str:
    """The error, and the last line of the user's own code that it passed through."""
    not_theirs = ("simulator", "assignors", "kafka", *sys.stdlib_module_names)
    where = ""
    for frame, line in traceback.walk_tb(error.__traceback__):
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package not in not_theirs:
            where = f" ({frame.f_code.co_filename}, line {line})"
    return f"{type(error).__name__}: {error}{where}"
