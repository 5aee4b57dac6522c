"""Ids, times and quantities as PAI writes them. What cannot be read is None."""

import re
from datetime import UTC, datetime
from functools import lru_cache

from trainsleuth.model.job import Resources

JOB_ID = r"dlc[a-z0-9-]{3,60}"

_GIB = 2**30
_MULTIPLES = {"": 1, "m": 1e-3, "k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9, "T": 1e12, "P": 1e15} | {
    unit: 1024**power for power, unit in enumerate(("Ki", "Mi", "Gi", "Ti", "Pi"), start=1)
}


def is_id(text: str | None) -> bool:
    """Some display names have this form too."""
    return re.fullmatch(JOB_ID, text or "") is not None


def stamp(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"


def moment(text: str) -> datetime | None:
    """ISO 8601, in UTC unless it says otherwise, or seconds or milliseconds since the epoch."""
    if not text:
        return None
    if text.isdecimal() and re.fullmatch(r"[1-9][0-9]{9}(?:[0-9]{3})?", text):
        return datetime.fromtimestamp(int(text[:10]), UTC)
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        return None
    # A server's zero time, in year 1 or 1970, means unset.
    if not 2000 < time.year < 9000:
        return None
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)


def resources(gpu: str, cpu: str, memory: str) -> Resources:
    size = _quantity(memory)
    # A small figure without a unit is GiB already: no pod or quota has under a mebibyte.
    in_gib = size if size is None or (size < 2**20 and memory.strip()[-1].isdigit()) else size / _GIB
    return Resources(gpu=_quantity(gpu), cpu=_quantity(cpu), memory_gib=in_gib)


@lru_cache(maxsize=1024)
def _quantity(text: str) -> float | None:
    found = re.fullmatch(r"([0-9]{1,20}(?:\.[0-9]{1,20})?) ?([A-Za-z]{0,2}?)B?", text.strip())
    return float(found[1]) * _MULTIPLES[found[2]] if found and found[2] in _MULTIPLES else None
