"""Redacts a result and cuts it down, a step at a time, until it fits."""

from collections.abc import Iterator
from typing import Any, TypeVar

from pydantic import BaseModel

from trainsleuth.logs.quoting import cut
from trainsleuth.redaction import redact, redact_data

ResultT = TypeVar("ResultT", bound=BaseModel)

# Characters in a string, and items in a list. No step cuts an id or a link.
_STEPS = ((2000, 100), (700, 100), (400, 100), (200, 100), (200, 50), (200, 20), (200, 8), (200, 4), (160, 2), (160, 1))
_NEWEST_LAST = ("lines", "events", "checks", "records")
_NEVER_CUT = ("dimensions", "demand", "next_steps")


def shorter_and_shorter(result: ResultT) -> Iterator[ResultT]:
    redacted = _rebuilt(result, None)
    for limits in _STEPS:
        shortened = _rebuilt(redacted, limits)
        yield shortened if shortened == redacted else shortened.model_copy(update={"shortened": True})


def _rebuilt(value: Any, limits: tuple[int, int] | None, name: str = "") -> Any:
    """Without limits it only redacts, which must come first: half of a secret is not recognised."""
    if isinstance(value, BaseModel):
        return value.model_copy(update={field: _rebuilt(item, limits, field) for field, item in value})
    if isinstance(value, str):
        return redact(value) if limits is None else cut(value, limits[0])
    if not isinstance(value, list):
        return value
    if limits is None and all(isinstance(item, str) for item in value):
        return redact_data(value)
    if limits is not None and name not in _NEVER_CUT:
        value = value[-limits[1] :] if name in _NEWEST_LAST else value[: limits[1]]
    return [_rebuilt(item, limits) for item in value]
