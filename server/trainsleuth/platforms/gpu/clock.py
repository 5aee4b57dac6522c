"""Times as a node's logs and tools write them."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from trainsleuth.errors import TrainsleuthError
from trainsleuth.platforms.wire import echo

_TIME = r"\d\d:\d\d:\d\d"
_ISO = re.compile(r"\d{4}[-/]\d\d[-/]\d\d[T ]\d\d:\d\d(?::\d\d(?:[.,]\d+)?)?(?:Z|[+-]\d\d:?\d\d)?")
_FORMS = [
    (re.compile(pattern), form)
    for pattern, form in (
        (rf"[A-Z][a-z]{{2}} +\d\d? {_TIME} \d{{4}}", "%b %d %H:%M:%S %Y"),
        (rf"[A-Z][a-z]{{2}} \d\d \d{{4}} {_TIME}", "%b %d %Y %H:%M:%S"),
        (rf"\d\d [A-Z][a-z]{{2}} \d{{4}} {_TIME} [+-]\d{{4}}", "%d %b %Y %H:%M:%S %z"),
        (rf"^[A-Z][a-z]{{2}} +\d\d? {_TIME}", "%b %d %H:%M:%S"),
        # A Chinese locale.
        (rf"\d\d?月 +\d\d? {_TIME} \d{{4}}", "%m月 %d %H:%M:%S %Y"),
        (rf"^\d\d?月 +\d\d? {_TIME}", "%m月 %d %H:%M:%S"),
        (rf"(?<=^[IWEF])\d{{4}} {_TIME}", "%m%d %H:%M:%S"),
    )
]
_PREFIX_CHARS = 70


@dataclass(frozen=True)
class Clock:
    now: datetime
    # That of the node, for times that state none.
    zone: tzinfo | None = None

    def read(self, text: object) -> datetime | None:
        """The time near the start of the text. One with no year is taken to be within the last twelve months."""
        time = self._parse(str(text or "").lstrip()[:_PREFIX_CHARS])
        if time is None or not 2000 < time.year < 9000:
            return None
        return time.replace(microsecond=0, tzinfo=time.tzinfo or self.zone)

    def _parse(self, text: str) -> datetime | None:
        with suppress(ValueError):
            for pattern, form in _FORMS:
                if found := pattern.search(text):
                    return datetime.strptime(found[0], form) if "%Y" in form else self._latest(found[0], form)
            if found := _ISO.search(text):
                return datetime.fromisoformat(found[0].replace("/", "-"))
        return None

    def _latest(self, stamp: str, form: str) -> datetime:
        time = datetime.strptime(f"{self.now.year} {stamp}", f"%Y {form}")
        is_ahead = time > self.now.replace(tzinfo=None) + timedelta(days=1)
        return time.replace(year=time.year - 1) if is_ahead else time


def parse_zone(name: str | None) -> tzinfo | None:
    """A name such as Asia/Shanghai, or an offset such as +08:00."""
    if not name or not name.strip():
        return None
    try:
        if offset := re.fullmatch(r"(?:UTC|GMT)?([+-])([0-9]{1,2}):?([0-9]{2})?", name.strip()):
            return datetime.strptime(f"{offset[1]}{offset[2]:0>2}{offset[3] or '00'}", "%z").tzinfo
        return ZoneInfo(name.strip())
    except (ValueError, OSError, ZoneInfoNotFoundError):
        raise TrainsleuthError("gpu_bad_timezone", value=echo(name)) from None
