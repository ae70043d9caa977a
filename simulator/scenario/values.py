"""The kinds of value that scenario files are made of."""

import re
from collections.abc import Callable
from typing import Annotated, Any, Literal, TypeAlias, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
)

from simulator import limits
from simulator.errors import InputError, quote
from simulator.scenario import durations

T = TypeVar("T")

TOPIC_NAME = re.compile(r"[\w.-]{1,249}")


class Section(BaseModel):
    """A mapping in the file. A field named `x_ms` is written `x`, with a unit."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        alias_generator=lambda field: field.removesuffix("_ms"),
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
        defer_build=True,
    )


def short_for(key: str, written_as: Any) -> BeforeValidator:
    """Let a bare value stand for a mapping with only `key`."""
    return BeforeValidator(
        lambda value: value if isinstance(value, dict) else {key: value},
        json_schema_input_type=written_as,
    )


def one_or_many(item: Any) -> BeforeValidator:
    """Let a single item stand for a list of one."""
    return BeforeValidator(
        lambda value: value if isinstance(value, list | tuple) else [value],
        json_schema_input_type=item | list[item],
    )


def _require(holds: Callable[[T], object], otherwise: str) -> AfterValidator:
    def check(value: T) -> T:
        if not holds(value):
            raise InputError(otherwise.format(quote(value)))
        return value

    return AfterValidator(check)


ANY_CASE = BeforeValidator(lambda word: word.lower() if isinstance(word, str) else word)

Duration: TypeAlias = Annotated[
    int,
    BeforeValidator(
        durations.parse_duration,
        json_schema_input_type=Annotated[str, Field(pattern=durations.PATTERN)] | Literal[0],
    ),
]
Interval: TypeAlias = Annotated[Duration, _require(bool, "this duration must be 1ms or more")]
Natural: TypeAlias = Annotated[int, Field(strict=True, ge=0, lt=2**63)]
Count: TypeAlias = Annotated[int, Field(strict=True, ge=1, lt=2**31)]
Positive: TypeAlias = Annotated[float, Field(strict=True, ge=1e-6, le=1e12)]
Flag: TypeAlias = Annotated[bool, Field(strict=True)]
Name: TypeAlias = Annotated[
    str, StringConstraints(min_length=1, max_length=limits.NAME_LENGTH.most)
]
Names: TypeAlias = Annotated[tuple[Name, ...], one_or_many(Name)]
TopicName: TypeAlias = Annotated[
    str,
    _require(
        TOPIC_NAME.fullmatch, "{} is no topic name: use up to 249 letters, digits, '.', '_', '-'"
    ),
]


def _comma_separated(written: object) -> object:
    if isinstance(written, list | tuple):
        return ",".join("-" if item is None else str(item) for item in written)
    return written


Numbers: TypeAlias = Annotated[
    str, BeforeValidator(_comma_separated, json_schema_input_type=float | str | list[float | str])
]
"""Kept as text until the topic's size is known, so that too long a list costs nothing."""
