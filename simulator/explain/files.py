"""Finds the lines about groups in a log of any size, without decoding or splitting the rest."""

import codecs
import gzip
import json
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from io import BufferedReader, TextIOWrapper
from os import PathLike
from pathlib import Path
from typing import IO, cast

from simulator import limits
from simulator.common.files import STANDARD_INPUT, display_name
from simulator.errors import InputError, Place

_CHUNK_BYTES = 2**18
_GZIP = b"\x1f\x8b"
_UTF_16 = codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE  # As PowerShell's > writes it.
_JSON_ARRAY = re.compile(rb'(?:\xef\xbb\xbf)?\[\s*\{\s*"')
_ARCHIVES = b"PK\x03\x04", b"\xfd7zXZ", b"BZh9", b"\x28\xb5\x2f\xfd"

# Each of these matches to the end of a line. A search for one word is several times as fast.
_ABOUT_GROUPS = re.compile(rb"roup[^\n]*")
_WITH_KAFKA_PYTHON = re.compile(rb"(?:roup|subscribed|expired|member_id)[^\n]*")


def lines_about_groups(
    path: str | PathLike[str], has_kafka_python: Callable[[], bool]
) -> Iterator[str]:
    """Some of kafka-python's lines lack the word "group", so it gets a slower search."""
    place = Place(display_name(path))
    try:
        for number, chunk in enumerate(_chunks(path, place)):
            quick = number > 0 and not has_kafka_python()
            yield from _lines(chunk, _ABOUT_GROUPS if quick else _WITH_KAFKA_PYTHON)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        message = f"this gzip file is damaged ({error}): pipe in what `zcat` can read of it"
        raise InputError(message, place) from None
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}", place) from None


def _lines(chunk: bytes, pattern: re.Pattern[bytes]) -> Iterator[str]:
    for match in pattern.finditer(chunk):
        start = chunk.rfind(b"\n", 0, match.start()) + 1
        line = chunk[start : match.end()].decode(errors="replace")
        yield line.replace("\N{NO-BREAK SPACE}", " ").strip("\ufeff\r\t ")


def _chunks(path: str | PathLike[str], place: Place) -> Iterator[bytes]:
    """Whole lines, in UTF-8. One of over a chunk's length is cut into several."""
    with ExitStack() as stack:
        raw = sys.stdin.buffer if path == STANDARD_INPUT else Path(path).open("rb")  # noqa: SIM115
        file: IO[bytes] = stack.enter_context(BufferedReader(raw))  # type: ignore[type-var]
        if _peek(file).startswith(_GZIP):
            file = cast("IO[bytes]", stack.enter_context(gzip.open(file)))
        if _peek(file).startswith(_ARCHIVES):
            raise InputError("only gzip is unpacked here: unpack this file first", place)
        if _JSON_ARRAY.match(_peek(file)):
            yield _json_lines(file, place)
        elif _peek(file).startswith(_UTF_16):
            text = stack.enter_context(TextIOWrapper(file, "utf-16", errors="replace"))
            while lines := text.read(_CHUNK_BYTES) + text.readline(_CHUNK_BYTES):
                yield lines.encode(errors="replace")
        else:
            while chunk := file.read(_CHUNK_BYTES) + file.readline(_CHUNK_BYTES):
                yield chunk if b"\n" in chunk else chunk.replace(b"\r", b"\n")


def _json_lines(file: IO[bytes], place: Place) -> bytes:
    """Log viewers export one array, which has to be read whole."""
    data = file.read(limits.PASTE_BYTES.most + 1)
    limits.PASTE_BYTES.check(len(data), place)
    try:
        return "\n".join(map(json.dumps, json.loads(data))).encode()
    except (ValueError, RecursionError) as error:
        raise InputError(f"this array of JSON is damaged: {error}", place) from None


def _peek(file: IO[bytes]) -> bytes:
    return cast("BufferedReader", file).peek(8)
