"""The ways to get a scenario: from a file, by bundled name, from text or from plain data."""

import re
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from simulator import limits
from simulator.common.files import STANDARD_INPUT, display_name, read_text
from simulator.errors import InputError, Place, unknown
from simulator.scenario.document import Document
from simulator.scenario.resolve import resolve
from simulator.scenario.resolved import Scenario
from simulator.scenario.source import ScenarioSource, parse_source

_BUNDLED = Path(__file__).parent.parent / "scenarios"
_KEYS = "|".join(name.removesuffix("_ms") for name in Document.model_fields)
_MISTYPED = rf"(?i:{_KEYS})(?:[ \t]*[:=]|[ \t]+\d\S*\s*\n)"
# Lines with no `key:` and no YAML punctuation in front; as YAML, they could only be an error.
_ABOVE = re.compile(
    rf"(?:[ \t]*+(?:#[^\n]*+|(?![{{\[%&?]|- |--- |{_MISTYPED})(?:[^:\n]|:(?=\S))*+)\n){{1,20}}"
)


def bundled() -> dict[str, Path]:
    """The scenarios that come with the package, by name."""
    return {path.stem: path for path in sorted(_BUNDLED.glob("*.yaml"))}


def load_scenario(path_or_name: str | PathLike[str]) -> Scenario:
    """Read a YAML or JSON file, `-` for standard input, or else a bundled scenario."""
    path = path_or_name
    is_word = isinstance(path, str) and path.replace("-", "").replace("_", "").isalnum()
    if is_word and path != STANDARD_INPUT and not _is_file(path):
        if path not in (known := bundled()):
            raise InputError(f"no such file, and {unknown('bundled scenario', str(path), known)}")
        path = known[str(path)]
    return parse_scenario(read_text(path, limits.FILE_BYTES), display_name(path))


def parse_scenario(text: str, file: str = "<text>") -> Scenario:
    """Read YAML or JSON text. `file` is the name that errors give."""
    limits.FILE_BYTES.check(len(text), Place(file))
    return resolve(parse_source(_unwrapped(text.removeprefix("\ufeff")), file))


def build_scenario(data: Mapping[str, Any]) -> Scenario:
    """Make a scenario of plain data, shaped as in a file."""
    return resolve(ScenarioSource(dict(data)))


def _unwrapped(text: str) -> str:
    """Blank out a code fence, and a title or prompt above the scenario. Line numbers stay."""
    above = _ABOVE.match(text)
    if above and above.end() < len(text):
        text = "\n" * above[0].count("\n") + text[above.end() :]
    body, _, last = text.rstrip().rpartition("\n")
    return body if last.strip() == "```" else text


def _is_file(path: str | PathLike[str]) -> bool:
    try:
        return Path(path).is_file()
    except OSError:  # Too long to be a file's name.
        return False
