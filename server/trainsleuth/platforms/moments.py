"""Times as platforms write them."""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import Annotated

from pydantic import AfterValidator

CHINA = timezone(timedelta(hours=8))


def stamp(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"


def as_written(text: str) -> datetime | None:
    """ISO 8601, with or without a zone, or seconds or milliseconds since the epoch. None for anything else."""
    if not text:
        return None
    if text.isdecimal() and re.fullmatch(r"[1-9][0-9]{9}(?:[0-9]{3})?", text):
        return datetime.fromtimestamp(int(text[:10]), UTC)
    try:
        return _real(datetime.fromisoformat(text))
    except ValueError:
        return None


def moment(text: str, zone: tzinfo = UTC) -> datetime | None:
    """In UTC. `zone` is that of a time that names none."""
    time = as_written(text)
    return time and _in_utc(time, zone)


def _real(time: datetime) -> datetime:
    if not 2000 < time.year < 9000:
        raise ValueError("servers write a time that was never set as the year 1 or 1970")
    return time


def _in_utc(time: datetime, zone: tzinfo = UTC) -> datetime:
    return (time if time.tzinfo else time.replace(tzinfo=zone)).astimezone(UTC)


# A field of a `LenientWire`.
Time = Annotated[datetime, AfterValidator(lambda time: _in_utc(_real(time)))] | None
