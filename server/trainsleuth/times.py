"""Times as people type them."""

import re
from datetime import UTC, datetime, timedelta

from trainsleuth.errors import TrainsleuthError

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_TERM = r"(\d{1,9}(?:\.\d+)?) ?([smhdw])"
_FIRST_YEAR, _LAST_YEAR = 1970, 9000


def parse_time(text: str, now: datetime) -> datetime:
    """A span before now, such as `7d` or `1h30m`, or an ISO 8601 time, which is in UTC unless it has a zone."""
    typed = text.strip().lower()
    try:
        if re.fullmatch(rf"(?:{_TERM} ?)+", typed):
            time = now - timedelta(seconds=sum(float(n) * _SECONDS[unit] for n, unit in re.findall(_TERM, typed)))
        else:
            time = datetime.fromisoformat(typed.upper().removesuffix(" UTC"))
    except (ValueError, OverflowError):
        time = None
    if time is None or not _FIRST_YEAR <= time.year < _LAST_YEAR:
        raise TrainsleuthError("bad_time", value=text)
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
