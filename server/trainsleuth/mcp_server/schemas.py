"""Makes a tool's input schema as short as it can be: a model reads all of them in every conversation."""

from typing import Any


def compact_schema(schema: dict[str, Any]) -> dict[str, Any]:
    """Drops titles, and the mention that an optional argument can be null. Null is still accepted."""
    compact = {key: value for key, value in schema.items() if key != "title"}
    return compact | {"properties": {name: _compact_argument(each) for name, each in schema["properties"].items()}}


def _compact_argument(schema: dict[str, Any]) -> dict[str, Any]:
    choices = [choice for choice in schema.get("anyOf", ()) if choice != {"type": "null"}]
    merged = {**choices[0], **schema, "anyOf": None} if len(choices) == 1 else schema
    return {key: value for key, value in merged.items() if key != "title" and value is not None}
