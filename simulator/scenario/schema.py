"""The JSON Schema of scenario files. `make schema` rewrites the copy that is shipped."""

import json
from pathlib import Path
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, NoDefault

from simulator.scenario.document import Document

SHIPPED = Path(__file__).with_name("scenario.schema.json")


class _Untitled(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def get_default_value(self, schema: Any) -> Any:
        # A duration's default is in milliseconds, which is not how a file would write it.
        return NoDefault


def json_schema() -> dict[str, Any]:
    schema = Document.model_json_schema(schema_generator=_Untitled)
    return {"$schema": _Untitled.schema_dialect, **schema, "title": "groupsim scenario"}


if __name__ == "__main__":
    SHIPPED.write_text(json.dumps(json_schema(), indent=1) + "\n", encoding="utf-8")
