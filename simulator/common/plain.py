"""Results as plain data, for JSON."""

from dataclasses import fields, is_dataclass
from typing import Any


def plain(record: Any) -> dict[str, Any]:
    """As `dataclasses.asdict`, without its copy of every partition number."""
    values = ((field.name, getattr(record, field.name)) for field in fields(record))
    return {name: plain(value) if is_dataclass(value) else value for name, value in values}
