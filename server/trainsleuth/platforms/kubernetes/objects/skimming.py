"""Parses only those parts of a long reply that its type keeps. Most of an object is managed fields and environment."""

import json
from dataclasses import dataclass
from functools import cache, reduce
from typing import Any, TypedDict, get_args, get_origin

import msgspec
from pydantic import AliasChoices, AliasPath, BaseModel, BeforeValidator
from pydantic.fields import FieldInfo

# What to parse of a value: its keys, or under 0 what to parse of each of its items. None is all of it.
_Outline = dict[str | int, "_Outline"] | None


@dataclass(frozen=True)
class Reads:
    """Marks a field whose validator needs no more of the raw value than this type keeps."""

    shape: Any


def skim(text: str, wire: type[BaseModel]) -> Any:
    try:
        return _decoder(wire).decode(text)
    except msgspec.DecodeError:
        # A value of another shape counts as unset, which is for the type to decide.
        return json.loads(text)


@cache
def _decoder(wire: type[BaseModel]) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(_as_type(_outline(wire)))


def _outline(annotation: Any) -> _Outline:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        places: list[_Outline] = [{}, *(each for field in annotation.model_fields.items() for each in _places(*field))]
        return reduce(_merged, places)
    given = [each for each in get_args(annotation) if each is not type(None)]
    if get_origin(annotation) is list:
        return {0: _outline(given[0])}
    return _outline(given[0]) if len(given) == 1 and type(None) in get_args(annotation) else None


def _places(name: str, field: FieldInfo) -> list[_Outline]:
    is_reduced = any(isinstance(each, BeforeValidator) for each in field.metadata)
    shapes = (each.shape for each in field.metadata if isinstance(each, Reads))
    inner, alias = _outline(next(shapes, Any if is_reduced else field.annotation)), field.validation_alias
    places = []
    for choice in alias.choices if isinstance(alias, AliasChoices) else [alias or name]:
        place = inner
        for step in reversed(choice.path if isinstance(choice, AliasPath) else [choice]):
            place = {step if isinstance(step, str) else 0: place}
        places.append(place)
    return places


def _merged(one: _Outline, other: _Outline) -> _Outline:
    if one is None or other is None:
        return None
    return one | other | {key: _merged(one[key], other[key]) for key in one.keys() & other.keys()}


def _as_type(outline: _Outline) -> Any:
    if outline is None:
        return Any
    if 0 in outline:
        return list[_as_type(outline[0])] | None  # type: ignore[misc]
    fields = {key: _as_type(each) for key, each in outline.items()}
    return TypedDict("Part", fields, total=False) | None  # type: ignore[operator]
