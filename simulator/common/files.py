"""Reading the files that users give us, and writing the ones that they ask for."""

import os
import shutil
import sys
from os import PathLike
from pathlib import Path

from simulator.errors import InputError, Place
from simulator.limits import Limit

STANDARD_INPUT = "-"


def display_name(path: str | PathLike[str]) -> str:
    return "<stdin>" if path == STANDARD_INPUT else str(path)


def read_text(path: str | PathLike[str], limit: Limit) -> str:
    """The UTF-8 text of a file, or of standard input for `-`."""
    name = display_name(path)
    try:
        if path == STANDARD_INPUT:
            data = sys.stdin.buffer.read(limit.most + 1)
        else:
            with Path(path).open("rb") as file:
                data = file.read(limit.most + 1)
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}", Place(name)) from None
    limit.check(len(data), Place(name))
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        place = Place(name, data.count(b"\n", 0, error.start) + 1)
        raise InputError("this is not UTF-8 text: save the file as UTF-8", place) from None


def check_destination(path: str | Path | None, *inputs: str | None) -> None:
    """Refuse, before the long work, a path that cannot be written or is one of the inputs."""
    if not path:
        return
    if str(path) == "-":
        raise InputError("cannot write to -: the report goes to standard output, so name a file")
    target = Path(path)
    if target.is_dir():
        raise InputError(f"cannot write {path}: it is a folder")
    if not target.parent.is_dir():
        raise InputError(f"cannot write {path}: there is no folder {target.parent}")
    files = [read for read in inputs if read and Path(read).is_file()]
    if target.is_file() and any(map(target.samefile, files)):
        raise InputError(f"cannot write {path}: it is also an input, so choose another name")


def write_file(path: str | PathLike[str], text: str) -> None:
    """Replace a file with `text` in one step, so that a failure leaves it as it was."""
    data = text.encode(errors="backslashreplace")
    try:
        if Path(path).exists() and not Path(path).is_file():
            Path(path).write_bytes(data)  # A device or a pipe has no contents to protect.
        else:
            _replace(Path(os.path.realpath(path)), data)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def _replace(target: Path, data: bytes) -> None:
    draft = target.with_name(f".groupsim-{os.urandom(6).hex()}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                target.open("ab").close()  # Renaming would overwrite a read-only file.
                shutil.copymode(target, draft)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
