"""How SiFlow answers and refuses."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from typing import TypeVar

from httpx import codes

from trainsleuth.errors import PlatformError
from trainsleuth.model.base import Phrase
from trainsleuth.platforms import moments
from trainsleuth.platforms.gate import USER_AGENT, Gate, malformed
from trainsleuth.platforms.recording import ResolvedTarget
from trainsleuth.platforms.siflow import routes
from trainsleuth.platforms.siflow.replies import Envelope, Page, Rows, RowT, TaskReply, TaskRow
from trainsleuth.platforms.wire import Reply, Request, Route, Wire, echo

EnvelopeT = TypeVar("EnvelopeT", bound=Envelope)

_CLOCK_ERROR = timedelta(minutes=10)

_KINDS_BY_STATUS = {
    401: "siflow_key_rejected",
    403: "siflow_denied",
    404: "siflow_not_found",
    410: "siflow_cluster_gone",
    429: "throttled",
}
_KINDS_BY_WORDS = (
    ("siflow_key_rejected", r"signature|appid|access.?key|timestamp|unauthenticated|签名"),
    ("siflow_denied", r"permission|forbidden|unauthorized|not authorized|权限"),
    ("siflow_not_found", r"not found|not exist|不存在"),
)


@dataclass(frozen=True)
class SiFlowDialect:
    target: ResolvedTarget

    routes = routes.ROUTES
    user_agent = USER_AGENT

    def error_body(self, content: bytes) -> Envelope | None:
        fields = json.loads(content)
        return Envelope.model_validate(fields) if isinstance(fields, dict) else None

    def retry_after(self, reply: Reply, headers: Mapping[str, str]) -> float | None:
        seconds = headers.get("retry-after", "")
        return None if reply.status != 429 else int(seconds) if re.fullmatch(r"[0-9]{1,6}", seconds) else 0

    def explain(self, route: Route[Wire], request: Request, reply: Reply) -> PlatformError:
        return refusal(self.target, route, reply.status or 0, Envelope.model_validate(reply.body).msg)


def refusal(target: ResolvedTarget, route: Route[Wire], status: int, message: str) -> PlatformError:
    worded = next((kind for kind, words in _KINDS_BY_WORDS if re.search(words, message, re.IGNORECASE)), None)
    kind = _KINDS_BY_STATUS.get(status) or worded or ("server_error" if status >= 500 else "siflow_refused")
    if kind == "siflow_not_found" and route is routes.GET_TASK:
        kind = "siflow_task_not_found"
    return PlatformError(
        kind,
        http_status=status,
        message=echo(message or (codes.get_reason_phrase(status) if status >= 400 else ""), 300),
        action=route.action,
        region=target.region,
        cluster=target.cluster,
    )


@dataclass
class Api:
    gate: Gate
    target: ResolvedTarget
    now: datetime
    # For times that state no zone. None when the user has not said.
    zone: tzinfo | None = None
    _assumed_zone: tzinfo = UTC

    async def get(self, route: Route[EnvelopeT], /, **arguments: str | int | None) -> EnvelopeT:
        reply = await self.gate.get(route, **arguments)
        if reply.status is False:
            raise refusal(self.target, route, 200, reply.msg)
        if self.zone is None and isinstance(reply, Page | TaskReply):
            self._check_zone((reply.rows or []) if isinstance(reply, Page) else [reply.data])
        return reply

    def _check_zone(self, rows: Iterable[object]) -> None:
        """A time that would lie in the future in UTC is in that of the vendor's home."""
        times = (time for row in rows if isinstance(row, TaskRow) for time in (row.createTime, row.updateTime))
        newest = _written(max(times, default=""))
        if newest and not newest.tzinfo and newest.replace(tzinfo=UTC) > self.now + _CLOCK_ERROR:
            self._assumed_zone = moments.CHINA

    async def rows(self, route: Route[Rows[RowT]], /, **arguments: str | None) -> list[RowT]:
        if (rows := (await self.get(route, **arguments)).data) is None:
            raise malformed(route)
        return rows

    def moment(self, text: str) -> datetime | None:
        return moments.moment(_as_iso(text), self.zone or self._assumed_zone)

    def notes_on_times(self, tasks: Iterable[TaskRow]) -> list[Phrase]:
        time = next(filter(None, (_written(task.createTime) for task in tasks)), None)
        is_assumed = time and not time.tzinfo and not self.zone
        return [Phrase("note.siflow_no_zone", as_utc=self._assumed_zone is UTC)] if is_assumed else []


def _written(text: str) -> datetime | None:
    return moments.as_written(_as_iso(text))


def _as_iso(text: str) -> str:
    """Go's own forms have slashes in the date, or the zone's name after its offset."""
    return (text.rpartition(" ")[0] if text.count(" ") == 3 else text).replace("/", "-")
