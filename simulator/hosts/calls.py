"""Every call into a plug-in goes through `Calls`, which turns what goes wrong into `CallFailed`."""

import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import kafka

from simulator.engine.interfaces import CallFailed
from simulator.errors import InputError

T = TypeVar("T")

_SIMULATOR = str(Path(__file__).parent.parent)
_LIBRARIES = (str(Path(kafka.__file__).parent), str(Path(traceback.__file__).parent))


class Overdue(BaseException):
    """Raised into a call that takes too long. `except Exception` does not swallow it."""


class Calls:
    """Also shows a watchdog what is running."""

    def __init__(self) -> None:
        self.started = 0
        self.running = False

    def run(self, call: str, function: Callable[..., T], *arguments: Any) -> T:
        self.started += 1
        try:
            try:
                self.running = True
                return function(*arguments)
            finally:
                self.running = False
        # Memory may have run out for the simulator's sake, so that is not the plug-in's fault.
        except (KeyboardInterrupt, MemoryError, InputError, CallFailed):
            raise
        except Overdue as error:
            self.running = False  # It may have struck just before the line above.
            raise CallFailed(call, str(error), error, _innermost_line(error)) from error
        except (Exception, SystemExit) as error:
            said = traceback.format_exception_only(error)[-1].strip()
            raise CallFailed(call, f"raised {said}", error, _innermost_line(error)) from error


def _innermost_line(error: BaseException) -> str | None:
    """The last line that ran of the plug-in's own code, or else of a library's."""
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith(_SIMULATOR)
    ]
    if not frames:
        return None
    own = [f for f in frames if f.filename == frames[0].filename or not _in_library(f.filename)]
    frame = own[-1]
    return f"{Path(frame.filename).name}:{frame.lineno} in {frame.name}: {frame.line}"


def _in_library(filename: str) -> bool:
    return filename.startswith(_LIBRARIES) or filename.startswith("<")
