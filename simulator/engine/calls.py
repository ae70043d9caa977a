"""The one door through which the engine calls other people's code."""

import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import kafka

from simulator.errors import InputError

T = TypeVar("T")

_SIMULATOR = str(Path(__file__).parent.parent)
_LIBRARIES = (str(Path(kafka.__file__).parent), str(Path(traceback.__file__).parent))


class Overdue(BaseException):
    """Raised into a call that takes too long. `except Exception` does not swallow it."""


class CallFailed(Exception):
    def __init__(self, call: str, problem: str, error: BaseException | None = None) -> None:
        super().__init__(call, problem)
        self.call = call
        self.problem = problem
        self.error = error
        self.where = _innermost_line(error) if error else None


class Calls:
    """Turns whatever a plug-in raises into `CallFailed`, and shows a watchdog what is running."""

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
        except (KeyboardInterrupt, InputError, CallFailed):
            raise
        except Overdue as error:
            self.running = False  # It may have struck just before the line above.
            raise CallFailed(call, str(error), error) from error
        except (Exception, SystemExit) as error:
            said = traceback.format_exception_only(error)[-1].strip()
            raise CallFailed(call, f"raised {said}", error) from error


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
