"""What the other model types are built from."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, GetCoreSchemaHandler
from pydantic_core import CoreSchema, core_schema

Language = Literal["en", "zh"]
Scalar = str | int | float | bool | None


class Model(BaseModel):
    # Deferred, so that a command builds only the schemas it uses. Inputs stay out of errors: they can hold secrets.
    model_config = ConfigDict(extra="forbid", defer_build=True, hide_input_in_errors=True)


class Phrase:
    """A sentence in no language yet: a key in `prompts/phrases` and the values to fill in.

    It serialises as text, through the `say` function in the serialisation context.
    """

    def __init__(self, key: str, /, **values: object) -> None:
        self.key = key
        self.values = values

    def remedy(self) -> "Phrase":
        """What to do about the error that this phrase states."""
        return Phrase(self.key.replace("error.", "remedy.", 1), **self.values)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Phrase) and (self.key, self.values) == (other.key, other.values)

    def __repr__(self) -> str:
        return f"Phrase({self.key!r}, **{self.values!r})"

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.json_or_python_schema(
            json_schema=core_schema.str_schema(),
            # Text is accepted because a worded verdict is checked against the same model.
            python_schema=core_schema.is_instance_schema((cls, str)),
            serialization=core_schema.plain_serializer_function_ser_schema(
                _word, info_arg=True, return_schema=core_schema.str_schema(), when_used="json"
            ),
        )


def _word(phrase: Phrase | str, info: core_schema.SerializationInfo[Any]) -> str:
    if isinstance(phrase, str):
        return phrase
    return str(info.context["say"](phrase)) if info.context else phrase.key
