"""pydantic's findings as one message that gives the place and the fix."""

from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from simulator.errors import InputError, quote, unknown
from simulator.scenario.document import Document
from simulator.scenario.events import VERBS
from simulator.scenario.source import KeyPath, ScenarioSource

_EXPECTED = {
    "model_type": "a mapping of `key: value`",
    "dict_type": "a mapping of `name: value`",
    "list_type": "a list",
    "tuple_type": "a list",
    "int_type": "a whole number",
    "int_parsing": "a whole number",
    "float_type": "a number",
    "string_type": "text",
    "bool_type": "true or false",
}


def complaint(failure: ValidationError, source: ScenarioSource) -> InputError:
    """The most telling finding: a misspelt key also makes the right one go missing."""
    errors = failure.errors(include_url=False)
    error = next((each for each in errors if each["type"] == "extra_forbidden"), errors[0])
    location = error["loc"]
    # Under `events`, pydantic puts the verb after the position.
    path = location[:2] + location[3:] if location[:1] == ("events",) else location
    return InputError(_message(error, path), source.place(*path))


def _message(error: ErrorDetails, path: KeyPath) -> str:
    kind, written = error["type"], error["input"]
    key = next((step for step in reversed(path) if isinstance(step, str) and step != "[key]"), "")
    if kind == "extra_forbidden":
        return _unknown_key(key, _keys_at(error["loc"][:-1]))
    if kind == "missing":
        return f"{quote(key)} is missing here: add it"
    if kind == "union_tag_not_found":
        return _no_single_verb(written)
    if kind == "value_error":
        return f"{key}: {error['ctx']['error']}"
    if kind == "too_short":
        return f"{key}: give at least one"
    if kind == "literal_error" and isinstance(written, str) and "'" in error["ctx"]["expected"]:
        choices = error["ctx"]["expected"].replace(" or ", ", ").split(", ")
        if key == "delivery" and written.lower().startswith("exactly"):
            return f"unknown delivery {quote(written)}; did you mean 'effectively-once'?"
        return unknown(key, written, (choice.strip("'") for choice in choices))
    wanted = f"should be {_EXPECTED[kind]}" if kind in _EXPECTED else error["msg"]
    found = "empty" if written is None else quote(written)
    return f"{key}: {wanted.removeprefix('Input ')}, not {found}"


def _unknown_key(key: str, known: list[str]) -> str:
    if ":" in key:
        return f"unknown key {quote(key)}: put a space after the colon"
    return unknown("key", key, known)


def _no_single_verb(event: object) -> str:
    if not isinstance(event, dict):
        return f"an event is a mapping like {{at: 30s, crash: a}}, not {quote(event)}"
    if verbs := [key for key in event if key in VERBS]:
        return f"this event has both {quote(verbs[0])} and {quote(verbs[1])}: make it two events"
    options = {key for model in VERBS.values() for key in _keys(model)}
    strange = next((str(key) for key in event if key not in options), None)
    if strange and (":" in strange or get_close_matches(strange[:80].lower(), VERBS)):
        return _unknown_key(strange, list(VERBS))
    instead = f" in place of {quote(strange)}" if strange else ""
    return f"this event needs a verb{instead}: one of {', '.join(VERBS)}"


def _keys(model: type[BaseModel]) -> dict[str, Any]:
    return {field.alias or name: field.annotation for name, field in model.model_fields.items()}


def _models(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models(argument)


def _keys_at(location: KeyPath) -> list[str]:
    """The keys that the section at `location` accepts."""
    if location[:1] == ("events",):
        return list(_keys(VERBS[str(location[2])]))
    model: type[BaseModel] = Document
    steps = iter(location)
    for step in steps:
        annotation = _keys(model)[str(step)]
        model = next(_models(annotation))
        if annotation is not model:
            next(steps, None)  # The name or position inside a collection of sections.
    return list(_keys(model))
