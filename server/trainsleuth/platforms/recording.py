"""A diagnosis's redacted traffic and its clock, kept in one JSON file and played back without a network."""

import json
from collections import Counter, defaultdict
from datetime import UTC, datetime
from functools import cached_property
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AwareDatetime, Field, ValidationError

from trainsleuth import bounded
from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.base import Model
from trainsleuth.platforms.wire import Reply, Request, echo
from trainsleuth.redaction import redact_data

FORMAT_VERSION = 1
RECORDING_BYTES = 256 * 2**20


class ResolvedTarget(Model):
    platform: str
    job_id: str | None = None
    region: str | None = None
    workspace: str | None = None
    cluster: str | None = None
    user: str | None = None


class Exchange(Model):
    request: Request
    reply: Reply


class Recording(Model):
    format_version: Literal[1]
    note: str | None = None
    now: Annotated[AwareDatetime, Field(gt=datetime(2000, 1, 1, tzinfo=UTC), lt=datetime(9000, 1, 1, tzinfo=UTC))]
    target: ResolvedTarget
    # What the live run found out about the API. Which request found it out depends on timing, so it is not redone.
    learned: dict[str, str] = {}
    exchanges: list[Exchange]

    @property
    def job_id(self) -> str | None:
        """The job that was chosen, where the target has only its name or nothing."""
        return self.learned.get("job", self.target.job_id)

    @cached_property
    def replies(self) -> dict[object, list[Reply]]:
        replies: defaultdict[object, list[Reply]] = defaultdict(list)
        for exchange in self.exchanges:
            replies[exchange.request.key].append(exchange.reply)
        return dict(replies)

    @classmethod
    def load(cls, path: Path | Traversable) -> "Recording":
        """Redacts the file again: it can have been edited, or made by a version that knew fewer secrets."""
        name = echo(str(path), 200)
        try:
            document = redact_data(json.loads(_read(path, name)))
        except (ValueError, RecursionError):
            raise TrainsleuthError("recording_not_json", path=name) from None
        version = document.get("format_version") if isinstance(document, dict) else None
        if not isinstance(version, int):
            raise TrainsleuthError("recording_foreign", path=name)
        if version > FORMAT_VERSION:
            raise TrainsleuthError("recording_newer", path=name, version=version, supported=FORMAT_VERSION)
        try:
            return cls.model_validate(document)
        except ValidationError as error:
            field = ".".join(map(str, error.errors()[0]["loc"]))
            raise TrainsleuthError("recording_damaged", path=name, field=echo(field)) from None


def _read(path: Path | Traversable, name: str) -> str:
    try:
        with path.open("rb") as file:
            return bounded.read_text(file, name, RECORDING_BYTES, "recording_too_big")
    except FileNotFoundError:
        raise TrainsleuthError("recording_missing", path=name) from None
    except OSError as error:
        raise TrainsleuthError("recording_unreadable", path=name, reason=error.strerror) from None


class Recorder:
    """Collects what passes the gate during one `connect`."""

    def __init__(self) -> None:
        self._opened: tuple[ResolvedTarget, datetime] | None = None
        self.exchanges: list[Exchange] = []
        self.learned: dict[str, str] = {}

    def begin(self, target: ResolvedTarget, now: datetime) -> None:
        self._opened = target, now
        self.exchanges, self.learned = [], {}

    def save(self, path: Path, note: str | None = None) -> None:
        name = echo(str(path), 200)
        if self._opened is None or not self.exchanges:
            raise TrainsleuthError("recording_empty", path=name)
        target, now = self._opened
        # Sorted, so that two recordings of one job differ only where the job does.
        exchanges = sorted(self.exchanges, key=lambda exchange: exchange.request.key)
        recording = Recording(
            format_version=1, note=redact_data(note), now=now, target=target, learned=self.learned, exchanges=exchanges
        )
        try:
            path.write_text(recording.model_dump_json(indent=1, exclude_defaults=True) + "\n", encoding="utf-8")
        except OSError as error:
            raise TrainsleuthError("recording_unwritable", path=name, reason=error.strerror) from None


class Playback:
    """One pass over a recording. A request that was made twice gets its replies in turn, then the last again."""

    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        self._asked: Counter[object] = Counter()

    def answer(self, request: Request) -> Reply:
        replies = self.recording.replies.get(request.key)
        if not replies:
            raise TrainsleuthError("not_recorded", action=request.action, path=request.path)
        self._asked[request.key] += 1
        return replies[min(self._asked[request.key], len(replies)) - 1]

    def covering_limit(self, request: Request, parameter: str) -> int:
        """The lowest value of a numeric parameter, from the request's own up, with which it was recorded."""
        wanted = int(request.query[parameter])
        if request.key in self.recording.replies:
            return wanted
        limits = [
            int(limit)
            for other in (exchange.request for exchange in self.recording.exchanges)
            if (other.action, other.path) == (request.action, request.path)
            and (limit := other.query.get(parameter, "")[:9]).isdecimal()
            and other.query == {**request.query, parameter: limit}
        ]
        return min((limit for limit in limits if limit > wanted), default=wanted)
